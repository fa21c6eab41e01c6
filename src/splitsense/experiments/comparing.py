"""`compare`: several recipes and seeds, each an ordinary run, in parallel."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack
from uuid import uuid4

from splitsense.data.labels import natural_order
from splitsense.data.matching import Samples
from splitsense.data.records import LeftOut, Record, spellings
from splitsense.errors import InputError
from splitsense.experiments.folder import FORMAT, RunFolder, file_name, holds_files
from splitsense.experiments.job import RUNS, Job, make_job, supplied
from splitsense.experiments.reading import find_labelled_samples, find_samples, read_dataset, warn_of
from splitsense.progress import Progress, silent
from splitsense.settings.files import update
from splitsense.settings.options import Options, PathName
from splitsense.settings.recipes import device_number
from splitsense.settings.section import names
from splitsense.storage import read_json, write_json, write_table

if TYPE_CHECKING:
    import pandas as pd

MAX_TRIALS = 10_000
_MARKER = "comparison.json"
_NOT_IN_TABLE = ("format", "name", "classes", "recall", "confusion", "notes")
_last_read: dict[str, Samples] = {}
"""A worker's samples, kept for its next trial of the same comparison."""


class Trial(NamedTuple):
    job: Job
    folder: RunFolder
    varied: Mapping[str, object]
    """What sets it apart, besides its recipe and seed."""


@dataclass(frozen=True)
class Comparison:
    folder: Path
    trials: "pd.DataFrame"
    """One row a run, as in `trials.csv`."""


def compare(
    source: PathName | Sequence[Record],
    recipes: str | Sequence[str],
    repeats: int = 3,
    *,
    each_group: bool = False,
    jobs: int | None = None,
    out: PathName | None = None,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Comparison:
    """Run each recipe with `repeats` seeds, and with `each_group` test on every group in turn.

    Finished trials in `out` are kept, so the same call again does only what is missing.
    """
    wanted = recipe_jobs(source, names(recipes) if isinstance(recipes, str) else recipes, options)
    folder = Path(out).expanduser() if out is not None else RUNS / file_name(f"{wanted[0].name}-compare")
    require_possible(folder, repeats, jobs)
    chosen = on_one_data_set(wanted, supplied(wanted[0], progress, jobs))
    table = run_trials(make_trials(chosen, repeats, each_group, folder), folder, jobs, progress)

    from splitsense.report.pages import write_comparison_report

    write_table(folder / "trials.csv", table)
    write_comparison_report(folder, chosen[0].name, table)
    return Comparison(folder.resolve(), table)


def require_possible(folder: Path, repeats: int, jobs: int | None) -> None:
    if not 1 <= repeats <= MAX_TRIALS or (jobs is not None and jobs < 1):
        raise InputError(
            f"--repeats must be 1 to {MAX_TRIALS:,} and --jobs at least 1, not {repeats} and {jobs}."
        )
    if holds_files(folder) and not (folder / _MARKER).exists():
        raise InputError(f"{folder} exists and is not a comparison's folder. Choose another --out.")


def mark(folder: Path) -> None:
    """As a comparison's, so that the same command may go on in it."""
    write_json(folder / _MARKER, {"format": FORMAT})


def run_trials(trials: Sequence[Trial], folder: Path, jobs: int | None, progress: Progress) -> "pd.DataFrame":
    """Finish every trial. Returns one row of figures for each."""
    from joblib import Parallel, cpu_count, delayed

    mark(folder)
    workers, token = min(jobs or cpu_count(), len(trials)), uuid4().hex
    work = (delayed(_run_trial)(trial, workers, max(1, cpu_count() // workers), token) for trial in trials)
    progress("Trials", 0, len(trials))
    left_out: dict[LeftOut, None] = {}
    try:
        with warnings.catch_warnings():
            # joblib replaces a worker that has grown, as one does on loading PyTorch. No trial is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            results = Parallel(workers, return_as="generator_unordered", batch_size=1)(work)
            for done, entries in enumerate(results, 1):
                left_out |= dict.fromkeys(entries)
                progress("Trials", done, len(trials))
    finally:
        _last_read.clear()
    warn_of(list(left_out))
    return _figures(trials)


def recipe_jobs(source: PathName | Sequence[Record], recipes: Sequence[str], options: Options) -> list[Job]:
    if not recipes:
        raise InputError("--recipes names no recipe.")
    return [make_job(source, {**options, "recipe": recipe}) for recipe in recipes]


def on_one_data_set(wanted: Sequence[Job], data: Job) -> list[Job]:
    """Each recipe once, with the samples that `data` was supplied with; `on-device` for each device."""
    jobs: dict[str, Job] = {}
    for job in wanted:
        recipes = [job.experiment.recipe]
        if recipes == ["on-device"]:
            recipes = [f"ed-{number}" for number, _ in enumerate(find_samples(data).sources, 1)]
        for recipe in recipes:
            jobs[recipe] = replace(
                job, folder=data.folder, experiment=update(job.experiment, {"recipe": recipe})
            )
    return list(jobs.values())


def make_trials(jobs: Sequence[Job], repeats: int, each_group: bool, folder: Path) -> list[Trial]:
    _, catalog = find_labelled_samples(jobs[0])
    if each_group and (data := jobs[0].experiment.data).task == "events" and data.labels:
        from splitsense.data.events import read_events

        read_events(data.labels, catalog)
    groups: Sequence[str | None] = [None]
    if each_group:
        named = set(spellings(catalog.groups.values()).values())
        groups = [*sorted(named, key=natural_order)]
        if len(groups) < 2:
            raise InputError(
                f"--each-group needs two groups or more, and {catalog.origin} has {len(groups)}."
            )
    if (total := len(jobs) * repeats * len(groups)) > MAX_TRIALS:
        raise InputError(f"That makes {total:,} trials; the limit is {MAX_TRIALS:,}.")
    trials = []
    for job in jobs:
        for seed in range(job.experiment.seed, job.experiment.seed + repeats):
            for group in groups:
                values = {"seed": seed} | ({"split.test_groups": [group]} if group else {})
                name = f"{job.experiment.recipe}-seed{seed}" + (f"-{group}" if group else "")
                trial = replace(job, experiment=update(job.experiment, values))
                place = RunFolder(folder.resolve() / "trials" / file_name(name))
                trials.append(Trial(trial, place, {"group": group} if group else {}))
    return trials


def _run_trial(trial: Trial, workers: int, threads: int, token: str) -> list[LeftOut]:
    from splitsense.experiments.training import train, with_threads

    job, folder, _ = trial
    job = replace(
        job, experiment=update(job.experiment, {"data.cache_mb": job.experiment.data.cache_mb // workers})
    )
    # Only ed-k chooses among the devices after this point.
    key = repr((token, job.experiment.data, job.experiment.windows, device_number(job.experiment.recipe)))
    if key not in _last_read:
        _last_read.clear()
    job, dataset = read_dataset(job, silent, _last_read.get(key))
    _last_read[key] = dataset.samples
    job = with_threads(job, folder, threads)
    if not folder.finished:
        train(job, dataset, folder, silent, report=False)
    elif difference := folder.difference(job.experiment, dataset.fingerprint()):
        raise InputError(f"{folder.path} holds a finished trial with {difference}. Choose another --out.")
    return dataset.left_out


def _figures(trials: Sequence[Trial]) -> "pd.DataFrame":
    import pandas as pd

    rows = []
    for trial in trials:
        metrics = read_json(trial.folder.path / "metrics.json")
        figures = {key: value for key, value in metrics.items() if key not in _NOT_IN_TABLE}
        lead = {"recipe": metrics["recipe"], "seed": metrics["seed"], **trial.varied}
        rows.append(lead | figures | {"folder": f"trials/{trial.folder.path.name}"})
    return pd.json_normalize(rows)
