"""`coordinator`: a run whose devices are on other machines."""

import logging
import secrets
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from splitsense.data.holders import Holder, OwnFolder
from splitsense.data.labels import natural_order
from splitsense.errors import InputError, Malformed, suggest
from splitsense.experiments.folder import NETWORK, RunFolder
from splitsense.experiments.job import Job, make_job
from splitsense.experiments.reading import read_dataset, warn_of
from splitsense.experiments.runs.trained import Run
from splitsense.network import require_libraries
from splitsense.progress import Progress, silent
from splitsense.settings.files import read_values, update, without_implied
from splitsense.settings.hardware import PRESETS
from splitsense.settings.options import Options, PathName, option_values
from splitsense.settings.recipes import Values, is_on_device
from splitsense.settings.schema import Experiment
from splitsense.storage import write_bytes

if TYPE_CHECKING:
    from splitsense.network.hub import Hub

log = logging.getLogger("splitsense")
WAIT_S = 120.0
FAREWELL_S = 20.0
"""How long, at most, a finished run waits for a device that has not heard so."""


def run_id(folder: RunFolder) -> str:
    """Sets a run apart from others with the same keys."""
    if not (path := folder.path / NETWORK / "run").exists():
        write_bytes(path, secrets.token_hex(16).encode())
    return path.read_text()


def coordinator(
    keys: PathName,
    listen: str,
    out: PathName,
    *,
    data: PathName | None = None,
    experiment: PathName | None = None,
    reveal_labels: bool = False,
    wait_s: float = WAIT_S,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Run:
    """Train with the devices that dial in, test, and write a run folder. The same call resumes.

    `data` is the folder of a sensor of the coordinator's own. A lost device is waited for `wait_s`.
    """
    require_libraries("The coordinator")
    from splitsense.network.hub import Hub
    from splitsense.network.keys import Keys
    from splitsense.network.server import Server

    own, folder = Keys.read(Path(keys).expanduser(), coordinator=True), RunFolder(Path(out).expanduser())
    values = (
        without_implied(read_values(Path(experiment).expanduser())) if experiment else {}
    ) | option_values(options)
    job = _job(values, data, own.folder, reveal_labels)
    local = {
        name: OwnFolder(name, Path(data).expanduser())
        for name in [job.experiment.coordinator]
        if name and data
    }
    members = sorted(own.members().keys() - local.keys(), key=natural_order)
    if folder.interrupted:
        # A device that has been added or revoked since does not change who the run is made of.
        members = (folder.path / NETWORK / "devices").read_text("utf-8").splitlines()
    for name in job.experiment.data.devices or ():
        if name not in (*members, *local):
            raise InputError(f"--devices: {own.folder} knows no device '{name}'. {suggest(name, members)}")
    if not (wanted := [name for name in members if name in (job.experiment.data.devices or members)]):
        raise InputError("No device is left to dial in. On one machine, use `splitsense run`.")
    if not 0 <= wait_s < 1e9:
        raise InputError(f"--wait {wait_s:g}: give seconds, from 0 on.")
    folder.require_free(overwrite=(folder.path / NETWORK).exists())
    with closing(Server(own, listen, run_id(folder), wanted.__contains__, None)) as server:
        hub = Hub(server, wanted, wait_s, folder.path / NETWORK, lambda: folder.interrupted)
        if not folder.finished:
            write_bytes(folder.path / NETWORK / "devices", "\n".join(wanted).encode())
            log.info("Listening on %s.", listen)
            _train(replace(job, name=folder.path.resolve().name), local, hub, folder, progress)
        elif not hub.undismissed():
            log.info("%s holds a finished run. For a new one, choose another --out.", folder.path)
        hub.dismiss(min(wait_s, FAREWELL_S))
    return Run(folder.path.resolve(), job.parts)


def _job(values: Values, data: PathName | None, keys: Path, reveal_labels: bool) -> Job:
    """Whatever can be refused before any device has come, is."""
    values = {key: value for key, value in values.items() if key != "data.folder"}
    held_here = bool(values.get("data.labels") or values.get("windows.forecast"))
    defaults: Values = {
        "recipe": "label-free" if held_here else "lean",
        "threads": 1,
        "privacy.secret": keys / "label-secret",
    }
    if data and not values.get("windows.forecast"):
        defaults["coordinator"] = Path(data).expanduser().resolve().name
    job = make_job([], {"settings": defaults | values})
    experiment = job.experiment
    _require_networked(experiment)
    if bool(experiment.coordinator) != bool(data):
        raise InputError(
            f"'{experiment.coordinator}' is the coordinator's own sensor. Give its folder as --data."
        )
    if held_here and not experiment.private and not reveal_labels:
        raise InputError(
            f"Under the recipe {experiment.recipe} the devices can work out the labels from their gradients. "
            "Use label-free or label-dp, or pass --reveal-labels."
        )
    return job


def _require_networked(experiment: Experiment) -> None:
    if (
        experiment.training.scheme == "average"
        or any(experiment.on(name, experiment.model).split == 0 for name in ("", *experiment.devices))
        or is_on_device(experiment.recipe)
    ):
        raise InputError(
            f"The recipe {experiment.recipe} is a baseline that moves raw data, labels or the whole network. "
            "It runs only on one machine, with `splitsense run`."
        )
    unused = {
        "start_from": experiment.start_from,
        "data.pattern": experiment.data.pattern,
        "data.reader": experiment.data.reader,
        "scene.kind": experiment.scene.kind,
        "link.kind": not experiment.link_kinds <= {"memory", *PRESETS},
    }
    for key in filter(unused.__getitem__, unused):
        raise InputError(f"Setting {key} is for runs on one machine.")


def _train(job: Job, local: dict[str, OwnFolder], hub: "Hub", folder: RunFolder, progress: Progress) -> None:
    from splitsense.experiments.deployment.surveying import RemoteFolder
    from splitsense.experiments.runs.training import train
    from splitsense.network.hub import NetworkLink, Rejoined

    holders: dict[str, Holder] = {**local, **{name: RemoteFolder(name, hub) for name in hub.names}}
    devices = job.experiment.data.devices
    job = replace(
        job,
        records=None,
        holders=holders,
        link=NetworkLink(hub, job.experiment, job.experiment.threads or 1),
        experiment=update(job.experiment, {"data.devices": devices and list(holders)}),
    )
    warned = False
    while True:
        try:
            hub.gather()
            decided, dataset = read_dataset(job, progress)
            if not warned:
                warn_of(dataset.left_out, dataset.notes)
                warned = True
            return warn_of([], train(decided, dataset, folder, progress, report=True))
        except Malformed as fault:
            hub.fault(fault.party, fault.cause)
        except Rejoined:
            log.info("Going back to the last checkpoint.")
