"""`reproduce`: a paper's figures, beside its own values and `lean`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from splitsense.errors import InputError, suggest
from splitsense.experiments.comparing import (
    Comparison,
    Trial,
    make_trials,
    on_one_data_set,
    recipe_jobs,
    require_possible,
    run_trials,
)
from splitsense.experiments.folder import RunFolder, file_name
from splitsense.experiments.job import RUNS, find_samples, make_job, supplied
from splitsense.progress import Progress, silent
from splitsense.settings.files import update
from splitsense.settings.options import Options, PathName, option_values
from splitsense.settings.recipes import Values
from splitsense.storage import write_table

RECIPES = ("vfl-a-ewa", "vfl-a-cat", "vfl-b-ewa", "vfl-b-cat", "on-device", "h-feel", "centralized", "lean")
SWEPT_RECIPES = ("vfl-b-ewa", "lean")
POWERS_DBM = (-25.0, -28.0, -30.0, -32.0, -36.0)
PAPER_RECEIVER = {
    "spectrogram.declutter": "svd",
    "spectrogram.picture_size": (42, 42),
    "spectrogram.range_db": 0,
}
QUICK_STEPS = 600


def reproduce(
    paper: str,
    data: PathName | None = None,
    *,
    repeats: int | None = None,
    quick: bool = False,
    jobs: int | None = None,
    out: PathName | None = None,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Comparison:
    """Run every scheme of the radar paper over the ISAC link: in the simulated room, or on `data`.

    Finished trials in `out` are kept, so the same call again does only what is missing.
    """
    if paper != "radar":
        raise InputError(f"There is no reproduction '{paper}'. {suggest(paper, ['radar'])}")
    if options.get("recipe"):
        raise InputError("A reproduction runs all of its paper's recipes. To choose some, use compare.")
    source = data or "radar-room"
    values: Values = {"link.kind": "isac"} | ({"training.steps": QUICK_STEPS} if quick else {})
    if data is None:
        values = {**values, **PAPER_RECEIVER, "scene.samples": 1500 if quick else 15_000}
    values |= option_values(options)
    first, repeats = (
        make_job(source, {"settings": values}),
        (2 if quick else 12) if repeats is None else repeats,
    )
    name = file_name(f"{first.name}-reproduction") + ("-quick" if quick else "")
    folder = Path(out).expanduser() if out is not None else RUNS / name
    require_possible(folder, repeats, jobs)
    first = supplied(first, progress, jobs)
    # As in the paper, the last radar coordinates.
    values = {"coordinator": first.experiment.coordinator or list(find_samples(first).sources)[-1]} | values
    chosen = on_one_data_set(recipe_jobs(source, RECIPES, {"settings": values}), first)
    trials = make_trials(chosen, repeats, False, folder)
    swept = _power_sweep(trials, POWERS_DBM[::2] if quick else POWERS_DBM)
    table = run_trials([*trials, *swept], folder, jobs, progress)

    from splitsense.report.pages import copy_examples
    from splitsense.report.reproduction import write_radar_reproduction

    main, sweep = table[: len(trials)].drop(columns="power_dbm", errors="ignore"), table[len(trials) :]
    write_table(folder / "trials.csv", main)
    write_table(folder / "power.csv", sweep)
    copy_examples(first.experiment.scene.kind and first.folder, folder)
    write_radar_reproduction(folder, first.name, main, sweep, bool(first.experiment.scene.kind), quick)
    return Comparison(folder.resolve(), main)


def _power_sweep(trials: Sequence[Trial], powers_dbm: Sequence[float]) -> list[Trial]:
    """One run at each power. The samples stay the same; only the link's power changes."""
    swept = []
    for recipe in SWEPT_RECIPES:
        job, folder, _ = next(trial for trial in trials if trial.job.experiment.recipe == recipe)
        for power in powers_dbm if job.experiment.link.kind == "isac" else ():
            quiet = replace(job, experiment=update(job.experiment, {"link.power_dbm": power}))
            place = RunFolder(folder.path.with_name(f"{folder.path.name}-at{power:g}dBm"))
            swept.append(Trial(quiet, place, {"power_dbm": power}))
    return swept
