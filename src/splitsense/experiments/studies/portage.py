"""What a job needs in order to run on a worker: its files, and its samples read only once."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

from splitsense.data.dataset import Dataset
from splitsense.experiments.job import Job
from splitsense.experiments.reading import read_dataset
from splitsense.experiments.workers import Here, kept
from splitsense.progress import silent
from splitsense.settings.files import PATH_KEYS, update, values_of
from splitsense.settings.parts import role_of
from splitsense.settings.recipes import device_number


def files_of(jobs: Iterable[Job]) -> set[Path]:
    """The files and folders that these jobs read."""
    found: set[Path] = set()
    records = {}
    for job in jobs:
        values = values_of(job.experiment) | {"data.folder": job.folder, "scene.motions": None}
        found |= {Path(path) for key in PATH_KEYS if (path := values[key])}
        found.update(_modules(job, [str(name) for key, name in values.items() if role_of(key)]))
        records[id(job.records)] = job.records or ()
        if secret := job.experiment.privacy.secret:
            from splitsense.learning.flipping import stored_secret

            # Workers that each drew their own would flip the same labels in several ways.
            stored_secret(secret)
    sources = (record.source for listed in records.values() for record in listed)
    return found | {Path(source) for source in sources if isinstance(source, str | PathLike)}


def _modules(job: Job, names: Iterable[str]) -> Iterator[Path]:
    """The user's own, with those beside them that they may import."""
    for top in {name.partition(":")[0].partition(".")[0] for name in names if ":" in name}:
        for folder in job.parts.folders:
            if (folder / f"{top}.py").is_file():
                yield from folder.glob("*.py")
            elif (folder / top).is_dir():
                yield from (folder / top).rglob("*.py")


def read_on_worker(job: Job, here: Here, study: str, sharing: int) -> tuple[Job, Dataset]:
    """As `read_dataset`. The samples stay for the `study`'s next job; so many workers share the cache."""
    values, experiment = values_of(job.experiment), job.experiment
    changed = {key: here(Path(values[key])) for key in PATH_KEYS if values[key]}
    job = replace(
        job,
        experiment=update(experiment, changed | {"data.cache_mb": experiment.data.cache_mb // sharing}),
        folder=job.folder and here(job.folder),
        parts=replace(job.parts, folders=list(map(here, job.parts.folders))),
        records=job.records
        and [
            record._replace(source=here(Path(record.source)))
            if isinstance(record.source, str | PathLike)
            else record
            for record in job.records
        ],
    )
    # Only ed-k chooses among the devices after this point.
    read = experiment.data, experiment.windows, experiment.clocks, job.forms, device_number(experiment.recipe)
    if (key := repr((study, job.folder, read))) not in kept:
        kept.clear()
    job, dataset = read_dataset(job, silent, kept.get(key))
    kept[key] = dataset.samples
    return job, dataset
