"""The trials of the radar paper (Liu et al., arXiv:2201.08512)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from splitsense.experiments.job import Job
from splitsense.experiments.reading import find_samples
from splitsense.experiments.studies.comparing import make_trials, on_one_data_set, recipe_jobs
from splitsense.experiments.studies.trials import Study, Trial, run_trials
from splitsense.settings.files import update
from splitsense.settings.options import PathName
from splitsense.settings.recipes import Values
from splitsense.storage import write_table

if TYPE_CHECKING:
    import pandas as pd

RECIPES = ("vfl-a-ewa", "vfl-a-cat", "vfl-b-ewa", "vfl-b-cat", "on-device", "h-feel", "centralized", "lean")
SWEPT_RECIPES = ("vfl-b-ewa", "lean")
POWERS_DBM = (-25.0, -28.0, -30.0, -32.0, -36.0)
QUICK_STEPS = 600


def reproduce_radar(
    source: PathName,
    first: Job,
    values: Values,
    size: str,
    repeats: int,
    study: Study,
) -> "pd.DataFrame":
    if quick := size == "quick":
        values = {"training.steps": QUICK_STEPS} | values
    # As in the paper, the last radar coordinates.
    values = {"coordinator": first.experiment.coordinator or list(find_samples(first).sources)[-1]} | values
    chosen = on_one_data_set(recipe_jobs(source, RECIPES, {"settings": values}), first)
    trials = make_trials(chosen, repeats, False, study, {})
    swept = _power_sweep(trials, POWERS_DBM[::2] if quick else POWERS_DBM)
    table, folder = run_trials([*trials, *swept], study), study.folder

    from splitsense.report.radar_paper import write_radar_reproduction

    main, sweep = table[: len(trials)].drop(columns="power_dbm", errors="ignore"), table[len(trials) :]
    write_table(folder / "trials.csv", main)
    write_table(folder / "power.csv", sweep)
    write_radar_reproduction(folder, first.name, main, sweep, bool(first.experiment.scene.kind), quick)
    return main


def _power_sweep(trials: Sequence[Trial], powers_dbm: Sequence[float]) -> list[Trial]:
    """One run at each power. The samples stay the same; only the link's power changes."""
    swept = []
    for recipe in SWEPT_RECIPES:
        job, folder = next((t.job, t.folder) for t in trials if t.job.experiment.recipe == recipe)
        for power in powers_dbm if job.experiment.link.kind == "isac" else ():
            quiet = replace(job, experiment=update(job.experiment, {"link.power_dbm": power}))
            place = folder.with_name(f"{folder.name}-at{power:g}dBm")
            swept.append(Trial(quiet, place, {"power_dbm": power}))
    return swept
