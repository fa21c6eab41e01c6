"""`compare`: recipes, seeds and a grid of settings, each an ordinary run, in parallel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from splitsense.data.labels import natural_order
from splitsense.data.records import Record, spellings
from splitsense.errors import InputError, some
from splitsense.experiments.job import RUNS, Job, copy_examples, make_job, supplied
from splitsense.experiments.reading import find_labelled_samples, find_samples
from splitsense.experiments.scenes.simulated import room_values
from splitsense.experiments.studies.trials import MAX_TRIALS, Study, Trial, require_few, run_trials
from splitsense.experiments.workers import Workers
from splitsense.progress import Progress, silent
from splitsense.settings.files import update
from splitsense.settings.options import Options, PathName, option_values
from splitsense.settings.scene import EXAMPLES
from splitsense.settings.section import names
from splitsense.settings.sweeps import SENSORS, Sweep, grid, spelled
from splitsense.storage import file_name, write_table

if TYPE_CHECKING:
    import pandas as pd

Source = PathName | Sequence[Record]


@dataclass(frozen=True)
class Comparison:
    folder: Path
    trials: "pd.DataFrame"
    """One row a run, as in `trials.csv`."""
    swept: Sequence[str] = ()

    @property
    def summary(self) -> "pd.DataFrame":
        """One row a recipe and point of the sweep, as in `summary.csv`."""
        from splitsense.report.sweeps import summary

        return summary(self.trials, self.swept)


def compare(
    source: Source,
    recipes: str | Sequence[str] | None = None,
    repeats: int = 3,
    *,
    sweep: Sweep | None = None,
    each_group: bool = False,
    jobs: int | None = None,
    cluster: object = None,
    out: PathName | None = None,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Comparison:
    """Run each recipe with `repeats` seeds at every point of `sweep`, and with `each_group` on every group.

    Finished trials in `out` are kept, so the same call again does only what is missing.
    """
    require_repeats(repeats)
    listed = names(recipes) if isinstance(recipes, str) else recipes
    if listed is not None and not listed:
        raise InputError("--recipes names no recipe.")
    for key in {"seed", "recipe"} & set(sweep or ()):
        raise InputError(f"To vary the {key}, use --{'repeats' if key == 'seed' else 'recipes'}.")
    points, workers = grid(sweep or {}, MAX_TRIALS), Workers(jobs, cluster)
    require_few(len(points) * len(listed or [""]) * repeats)
    # Every point is checked before any is simulated or run.
    wanted = [recipe_jobs(source, listed, _at(point, source, options)) for point in points]
    name = wanted[0][0].name
    folder = Path(out).expanduser() if out is not None else RUNS / file_name(f"{name}-compare")
    study, trials, rooms = Study(folder, workers, progress), list[Trial](), dict[str, Job]()
    for point, found in zip(points, wanted, strict=True):
        if (room := repr((found[0].folder, room_values(found[0].experiment)))) not in rooms:
            rooms[room] = supplied(found[0], progress, workers)
        trials += make_trials(on_one_data_set(found, rooms[room]), repeats, each_group, study, point)
        require_few(len(trials))
    comparison = Comparison(folder.resolve(), run_trials(trials, study), list(points[0]))

    from splitsense.report.comparison import write_comparison_report

    if len(rooms) == 1:
        copy_examples(trials[0].job, folder)
    else:
        (folder / EXAMPLES).unlink(missing_ok=True)
    write_table(folder / "trials.csv", comparison.trials)
    write_table(folder / "summary.csv", comparison.summary)
    write_comparison_report(folder, name, comparison.trials, comparison.swept)
    return comparison


def require_repeats(repeats: int) -> None:
    if not 1 <= repeats <= MAX_TRIALS:
        raise InputError(f"--repeats must be 1 to {MAX_TRIALS:,}, not {repeats}.")


def _at(point: Mapping[str, Any], source: Source, options: Options) -> Options:
    """The options at one point of a sweep."""
    values = option_values(options)
    for key, value in point.items():
        if key != SENSORS:
            given = {key: value} if key in Options.__annotations__ else {"settings": {key: value}}
            values |= option_values(cast(Options, given))
    if SENSORS in point:
        values["data.devices"] = _first(point[SENSORS], source, {"settings": values})
    return {"settings": values}


def _first(count: object, source: Source, options: Options) -> list[str]:
    """So many devices, in the order given. A device that the experiment names to coordinate is one."""
    job = make_job(source, options)
    experiment = job.experiment
    order = experiment.data.devices or (
        experiment.sensors if experiment.scene.kind else find_samples(job).sources
    )
    order = sorted(order, key=lambda name: name != experiment.coordinator)
    if not isinstance(count, int) or not 1 <= count <= len(order):
        raise InputError(
            f"The sweep of {SENSORS} has {count!r}, and there are {len(order)}: {some(order, 8)}."
        )
    return order[:count]


def recipe_jobs(source: Source, recipes: Sequence[str] | None, options: Options) -> list[Job]:
    """Without `recipes`, the one that the source or the options name."""
    values = option_values(options)
    return [
        make_job(source, {"settings": values | ({"recipe": recipe} if recipe else {})})
        for recipe in recipes or [""]
    ]


def on_one_data_set(wanted: Sequence[Job], data: Job) -> list[Job]:
    """Each recipe once, with the samples that `data` was supplied with; `on-device` for each device."""
    jobs: dict[str, Job] = {}
    for job in (replace(job, folder=data.folder) for job in wanted):
        recipes = [job.experiment.recipe]
        if recipes == ["on-device"]:
            recipes = [f"ed-{number}" for number, _ in enumerate(find_samples(job).sources, 1)]
        for recipe in recipes:
            jobs[recipe] = replace(job, experiment=update(job.experiment, {"recipe": recipe}))
    return list(jobs.values())


def make_trials(
    jobs: Sequence[Job], repeats: int, each_group: bool, study: Study, point: Mapping[str, Any]
) -> list[Trial]:
    groups: Sequence[str | None] = _groups(jobs[0]) if each_group else [None]
    require_few(len(jobs) * repeats * len(groups))
    shown = {key: v if isinstance(v, int | float) else spelled(v) for key, v in point.items()}
    where = [f"{key}={spelled(value)}" for key, value in point.items()]
    leaves = [key.rpartition(".")[2] for key in point]
    brief = (
        where
        if len(set(leaves)) < len(leaves)
        else [w.removeprefix(k.removesuffix(leaf)) for w, k, leaf in zip(where, point, leaves, strict=True)]
    )
    trials = []
    for job in jobs:
        recipe = job.experiment.recipe
        for seed in range(job.experiment.seed, job.experiment.seed + repeats):
            for group in groups:
                values = {"seed": seed} | ({"split.test_groups": [group]} if group else {})
                name = file_name(
                    "-".join(
                        [
                            recipe,
                            *(w.replace(", ", ",") for w in where),
                            f"seed{seed}",
                            *filter(None, [group]),
                        ]
                    ),
                    "=.,[]" if point else "",
                )
                varied = shown | ({"scheme": ", ".join([recipe, *brief])} if point else {})
                trial = replace(job, experiment=update(job.experiment, values))
                trials.append(Trial(trial, study.place(name), varied | ({"group": group} if group else {})))
    return trials


def _groups(job: Job) -> list[str]:
    _, catalog = find_labelled_samples(job)
    if (data := job.experiment.data).task == "events" and data.labels:
        from splitsense.data.events import read_events

        read_events(data.labels, catalog)
    groups = sorted(set(spellings(catalog.groups.values()).values()), key=natural_order)
    if len(groups) < 2:
        raise InputError(f"--each-group needs two groups or more, and {catalog.origin} has {len(groups)}.")
    return groups
