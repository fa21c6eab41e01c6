"""Putting the devices, a link and the coordinator together in one process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch

from splitsense.data.store import Store
from splitsense.errors import InputError, Malformed
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.job import Job
from splitsense.experiments.runs.placing import connect
from splitsense.learning.checkpoints import Shelf, read_state
from splitsense.learning.coordinator import Coordinator, stored_model
from splitsense.learning.device import Device
from splitsense.learning.objective import Objective
from splitsense.learning.session import Roster, Session
from splitsense.learning.switchboard import Switchboard
from splitsense.settings.schema import Experiment

MOST_THREADS = 8
"""Beyond this, small networks lose more to coordination than they gain."""


def default_threads() -> int:
    return min(torch.get_num_threads(), MOST_THREADS)


def choose_accelerator(setting: str) -> torch.device:
    if setting == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    chosen = torch.device(setting)
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(f"Setting accelerator = '{setting}': PyTorch sees {torch.cuda.device_count()} GPUs.")
    return chosen


@contextmanager
def torch_settings(experiment: Experiment) -> Iterator[None]:
    """Make PyTorch repeatable, and leave its threads and random state as the caller had them."""
    threads = torch.get_num_threads()
    on_gpu = choose_accelerator(experiment.accelerator).type == "cuda"
    torch.set_num_threads(experiment.threads or default_threads())
    try:
        with (
            torch.random.fork_rng(range(torch.cuda.device_count()) if on_gpu else ()),
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        ):
            yield
    finally:
        torch.set_num_threads(threads)


def assemble(
    job: Job,
    stores: Mapping[str, Store],
    roster: Roster,
    objective: Objective,
    folder: RunFolder,
    trained: RunFolder | None,
) -> tuple[Coordinator, dict[str, Device]]:
    """The parties, set up and ready. `trained` holds the weights that they start from."""
    experiment = job.experiment
    accelerator = choose_accelerator(experiment.accelerator)
    state = read_state(trained.party()[0]) if trained else None
    known = stored_model(state)[1] if state else {}
    devices = {}
    for name, store in stores.items():
        if job.link and name != experiment.coordinator:
            continue
        weights = read_state(trained.party(name)[0]) if trained and name in known else None
        devices[name] = Device(store, job.parts, accelerator, Shelf(*folder.party(name)), weights)
    remote = {name: device.handle for name, device in devices.items()}
    own = {name: remote.pop(name) for name in devices if name == experiment.coordinator}
    link = job.link or connect(job, stores, remote)
    switchboard = Switchboard(link, list(stores), own, experiment.seed)
    try:
        session = Session(experiment, roster, objective, switchboard, job.parts, accelerator, known)
    except Malformed as fault:
        if job.link:
            raise
        raise InputError(f"The encoder of '{fault.party}' cannot be used: {fault.cause}.") from fault
    return Coordinator(session, Shelf(*folder.party()), state), devices
