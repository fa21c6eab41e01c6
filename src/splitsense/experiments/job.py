"""From a source and options to an experiment, and where its data is."""

import os
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from splitsense.data.holders import Holder
from splitsense.data.records import Record
from splitsense.data.samples import Form
from splitsense.data.tables import lists_events
from splitsense.errors import InputError, suggest
from splitsense.experiments.folder import NETWORK, RunFolder
from splitsense.experiments.scenes.simulated import SimulatedFolder, room_values
from splitsense.experiments.sources import source_values
from splitsense.experiments.workers import Workers
from splitsense.progress import Progress
from splitsense.protocol.link import Link
from splitsense.settings.files import build, update, values_of
from splitsense.settings.options import Options, PathName, option_values
from splitsense.settings.parts import Factory, Parts
from splitsense.settings.recipes import Values
from splitsense.settings.scene import EXAMPLES
from splitsense.settings.schema import Experiment
from splitsense.storage import write_bytes

if TYPE_CHECKING:
    from splitsense.experiments.runs.trained import Run

RUNS = Path("runs")
_FIXED_BY_TRAINING = (
    "recipe",
    "model.",
    "training.scheme",
    "data.task",
    "data.max_pixels",
    "data.picture_size",
    "windows.forecast",
    "windows.look_back_s",
    "windows.horizon_s",
    "windows.gap_s",
    "windows.max_frames",
)
_SHAPING = (".encoder", ".width", ".split", ".code_length")
_INHERITED = (*_FIXED_BY_TRAINING, "devices.", "codec.", "data.pattern", "data.reader", "windows.", "clocks.")


@dataclass(frozen=True)
class Job:
    name: str
    experiment: Experiment
    parts: Parts
    folder: Path | None
    """Where the samples are. A scene has none until it is `supplied`."""
    records: Sequence[Record] | None = None
    """Samples in memory, in place of a folder."""
    label_type: str = "str"
    forms: Mapping[str, Form] = field(default_factory=dict)
    """How a trained model's devices read their samples."""
    holders: Mapping[str, Holder] = field(default_factory=dict)
    """In a networked run, each device's folder."""
    link: Link | None = None
    """In a networked run, what reaches all devices but the coordinator's own."""
    stand_in: Factory | None = None
    """Makes one link for all devices, in place of the experiment's."""
    predicting: bool = False
    code: str = ""
    """A fingerprint of the user's own parts."""
    outranked: Mapping[str, Set[str]] = field(default_factory=dict)
    """For an option's setting, the devices that the source gives a value of their own."""


def make_job(source: PathName | Sequence[Record], options: Options) -> Job:
    values, parts, records, name = option_values(options), Parts(), None, "arrays"
    given = dict(values)
    if isinstance(source, Sequence) and not isinstance(source, str):
        records = list(map(_anchored, source))
    else:
        path = Path(source).expanduser()
        # Every run and plan has a file of this name.
        name = (
            path.resolve().parent if path.name == "experiment.toml" else path.resolve()
        ).name.removesuffix(".toml")
        values = source_values(os.fspath(source), values)
        if path.is_file():
            parts.folders.append(path.resolve().parent)
    earlier: PathName | Run | None = values.get("start_from")
    parts.given |= getattr(getattr(earlier, "parts", None), "given", {})
    experiment = build(values := parts.adopt(values))
    job = Job(name, experiment, parts, experiment.data.folder, records)
    if experiment.start_from:
        job = _continuing(job, RunFolder(experiment.start_from), values)
    job = replace(job, code=parts.fingerprint(values_of(job.experiment)), outranked=_outranked(given, values))
    if job.experiment.model.network == "radar-cnn" and not job.experiment.data.picture_size:
        job = replace(job, experiment=update(job.experiment, {"data.picture_size": (42, 42)}))
    if (labels := job.experiment.data.labels) and lists_events(labels):
        if job.experiment.data.task not in (None, "events"):
            raise InputError(f"{labels} lists events, which is no table for {job.experiment.data.task}.")
        job = replace(job, experiment=update(job.experiment, {"data.task": "events"}))
    return job


def _outranked(options: Values, values: Values) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for key in options:
        section, _, leaf = key.partition(".")
        if section in ("model", "codec", "link", "processor", "energy"):
            ending = ".link" if key == "link.kind" else f".{leaf}"
            own = (other for other in values.keys() - options.keys() if values[other] is not None)
            names = {
                o.removeprefix("devices.").removesuffix(ending)
                for o in own
                if o.startswith("devices.") and o.endswith(ending)
            }
            found |= {key: names} if names else {}
    return found


def _anchored(record: Record) -> Record:
    """A worker has another working folder."""
    if isinstance(source := getattr(record, "source", None), str | os.PathLike):
        return record._replace(source=Path(source).absolute())
    return record


def supplied(job: Job, progress: Progress, workers: Workers | None = None) -> Job:
    """The job with its samples on disk: a scene is simulated, as far as it has not been."""
    experiment = job.experiment
    if job.records is not None or not experiment.scene.kind:
        return job
    for name in (*(experiment.data.devices or ()), *filter(None, [experiment.coordinator])):
        if name not in experiment.sensors:
            raise InputError(f"The room has no device '{name}'. {suggest(name, experiment.sensors)}")
    # A finished folder is data like any other: it needs neither its motion files nor today's physics.
    if (
        job.folder
        and (stored := SimulatedFolder(job.folder)).is_complete(experiment)
        and stored.values == room_values(experiment)
    ):
        return job
    from splitsense.experiments.scenes.writing import write_samples

    return replace(
        job, folder=write_samples(experiment, job.folder, RUNS, workers or Workers(), progress).resolve()
    )


def copy_examples(job: Job, folder: Path) -> None:
    """Let a report show the scene that its data came from, if that was simulated."""
    if job.experiment.scene.kind and job.folder and (job.folder / EXAMPLES).exists():
        write_bytes(folder / EXAMPLES, (job.folder / EXAMPLES).read_bytes())


def _continuing(job: Job, earlier: RunFolder, values: Values) -> Job:
    earlier.require_finished()
    inherited = {key: v for key, v in values_of(earlier.experiment()).items() if key.startswith(_INHERITED)}
    experiment, forms = build(inherited | values), trained_forms(earlier)
    shaping = {f"devices.{name}{leaf}" for name in forms for leaf in _SHAPING}
    for key, value in values_of(experiment).items():
        if (key.startswith(_FIXED_BY_TRAINING) or key in shaping) and value != (was := inherited.get(key)):
            raise InputError(f"Setting {key} = {value!r}: the run in {earlier.path} has {was!r}.")
    return replace(job, experiment=experiment, forms=forms, label_type=earlier.facts["label_type"])


def trained_forms(folder: RunFolder) -> dict[str, Form]:
    from splitsense.learning.checkpoints import read_state
    from splitsense.learning.coordinator import stored_model
    from splitsense.learning.device import stored_form

    if (folder.path / NETWORK).exists():
        raise InputError(
            f"The devices of {folder.path} keep their own weights. Predict with them through --live."
        )
    _, devices = stored_model(read_state(folder.party()[0]))
    return {name: stored_form(read_state(folder.party(name)[0])) for name in devices}
