"""The very data that a finished run learned from, read again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from numpy.typing import ArrayLike

from splitsense.data.dataset import Dataset
from splitsense.data.records import Record, array_records
from splitsense.errors import InputError
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.job import Job, make_job, supplied, trained_forms
from splitsense.experiments.reading import read_dataset
from splitsense.experiments.runs.trained import Run
from splitsense.progress import Progress
from splitsense.settings.files import update
from splitsense.settings.options import PathName
from splitsense.settings.recipes import Values
from splitsense.settings.schema import Experiment

Views = Mapping[str, ArrayLike]
SameData = PathName | Sequence[Record] | tuple[Views, ArrayLike] | tuple[Views, ArrayLike, ArrayLike]
_FROM_PYTHON = "From Python, pass what it was given: data=(views, y), data=(views, y, groups) or the records."


def reopen(run: Run, data: SameData | None, progress: Progress) -> tuple[Job, Dataset]:
    """`data` says where the samples are now, or holds them if they never were on disk."""
    experiment, parts, records = run.experiment, run.parts, None
    if isinstance(data, str | PathLike):
        source = make_job(data, {})
        experiment = update(experiment, _moved(experiment, source.experiment))
        parts = replace(parts, folders=[*parts.folders, *source.parts.folders])
    elif data is not None:
        records = _records(data)
    if experiment.accelerator != "cpu":
        experiment = update(experiment, {"accelerator": "auto"})
    job = Job(run.metrics["name"], experiment, parts, experiment.data.folder, records)

    if records is None and job.folder is None:
        if not experiment.scene.kind:
            raise InputError(
                f"The run in {run.folder} learned from arrays, which it does not keep. {_FROM_PYTHON}"
            )
        job = supplied(job, progress)
    for path in (job.folder if records is None else None, experiment.data.labels, experiment.split.test_ids):
        if path and not path.exists():
            raise InputError(
                f"{path}, which the run in {run.folder} read, is gone. With --data, name the folder where "
                "the data is now, or an experiment file with the new paths."
            )
    if experiment.start_from:
        if not (earlier := RunFolder(experiment.start_from)).finished:
            raise InputError(f"{earlier.path}, from which the run in {run.folder} continued, is gone.")
        job = replace(job, forms=trained_forms(earlier))
    job, dataset = read_dataset(job, progress)
    if dataset.fingerprint() != RunFolder(run.folder).facts["data"]:
        raise InputError(
            f"The samples, labels or split in {dataset.samples.catalog.origin} are not those of the run in "
            f"{run.folder}. With --data, name the data as it was."
        )
    return job, dataset


def _records(data: Any) -> list[Record]:
    if isinstance(data, Sequence):
        if len(data) in (2, 3) and isinstance(data[0], Mapping):
            return list(array_records(*data))
        if all(isinstance(record, Record) for record in data):
            return list(data)
    raise InputError(f"The run's data cannot be a {type(data).__name__} like this one. {_FROM_PYTHON}")


def _moved(old: Experiment, new: Experiment) -> Values:
    """The new paths. Tables that lay in the data folder have moved with it."""
    before, now = old.data.folder, new.data.folder
    values: Values = {"data.folder": now}
    for key, was, given in (
        ("data.labels", old.data.labels, new.data.labels),
        ("split.test_ids", old.split.test_ids, new.split.test_ids),
    ):
        if was and given:
            values[key] = given
        elif was and before and now and was.is_relative_to(before):
            values[key] = now / was.relative_to(before)
    return values
