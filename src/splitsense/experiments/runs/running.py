"""`run` and `fit`, which train, test and write a run folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from splitsense.data.dataset import Dataset
from splitsense.data.records import Record, array_records
from splitsense.errors import InputError
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.job import RUNS, Job, make_job, supplied
from splitsense.experiments.reading import read_dataset, warn_of
from splitsense.experiments.runs.trained import Run
from splitsense.progress import Progress, silent
from splitsense.settings.options import Options, PathName
from splitsense.storage import file_name


def run(
    source: PathName | Sequence[Record],
    *,
    out: PathName | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Run:
    """Train on a data folder, an experiment file or a list of records, test, and write a run folder.

    Without `out` the folder is a new one under `runs/`. An interrupted run resumes.
    """
    return _run(make_job(source, options), out, overwrite, progress, report=True)


def fit(
    views: Mapping[str, ArrayLike],
    y: ArrayLike,
    /,
    *,
    groups: ArrayLike | None = None,
    out: PathName | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Run:
    """Train on one array a device, whose rows are the samples, and their labels `y`.

    Nothing is held out for testing unless `test` gives a share. Without `out`, the run lives in a
    temporary folder for as long as the result does.
    """
    job = make_job(list(array_records(views, y, groups)), {"test": 0, **options})
    job = replace(
        job,
        label_type={"i": "int", "u": "int", "f": "float", "b": "bool"}.get(np.asarray(y).dtype.kind, "str"),
    )
    if out is not None:
        return _run(job, out, overwrite, progress, report=True)
    scratch = TemporaryDirectory(prefix="splitsense-")
    return replace(_run(job, scratch.name, False, progress, report=False), scratch=scratch)


def _run(job: Job, out: PathName | None, overwrite: bool, progress: Progress, report: bool) -> Run:
    target = RunFolder(Path(out).expanduser()) if out is not None else None
    if target:
        target.require_free(overwrite)
        if target.path.resolve() == job.experiment.start_from:
            raise InputError(f"{target.path} is the run to continue from. Choose another --out.")
    job, dataset = read_dataset(supplied(job, progress), progress)
    warn_of(dataset.left_out, dataset.notes)

    from splitsense.experiments.runs.training import train, with_threads

    folder = target = target or _new_folder(job, dataset)
    if overwrite and (target.finished or target.interrupted):
        # The old run stays until its successor is complete.
        path = target.path.resolve()
        target, folder = RunFolder(path), RunFolder(path.with_name(f".{path.name}.next"))
        if folder.finished or (folder.interrupted and not _resumes(folder, job, dataset)):
            (folder.path / "metrics.json").unlink(missing_ok=True)
            folder.drop_checkpoints()
    warn_of([], train(with_threads(job, folder), dataset, folder, progress, report))
    if folder is not target:
        target.replace_with(folder)
    return Run(target.path.resolve(), job.parts)


def _resumes(folder: RunFolder, job: Job, dataset: Dataset) -> bool:
    from splitsense.experiments.runs.training import with_threads

    return folder.interrupted and not folder.difference(
        with_threads(job, folder).experiment, dataset.fingerprint()
    )


def _new_folder(job: Job, dataset: Dataset) -> RunFolder:
    """The first of `runs/NAME`, `runs/NAME-2`, ... that is unused, or holds this very run interrupted."""
    name = file_name(f"{job.name}-{job.experiment.recipe}")
    folders = (RunFolder(RUNS / (name if number == 1 else f"{name}-{number}")) for number in count(1))
    return next(folder for folder in folders if not folder.path.exists() or _resumes(folder, job, dataset))
