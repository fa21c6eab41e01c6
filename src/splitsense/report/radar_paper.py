"""The page that sets a reproduction beside the radar paper (Liu et al., arXiv:2201.08512)."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from splitsense.report import plots, radar_plots, wording
from splitsense.report.pages import histories_of, scene_drawings, write_page
from splitsense.storage import write_table

PUBLISHED_ACCURACY = 0.98
_CLAIMS = {
    "vfl-a-ewa": "98%",
    "vfl": "like vfl-a-ewa",
    "ed": "up to 8 points lower",
    "h-feel": "between ED-k and VFL",
    "centralized": "the highest, close to VFL",
}
_FIGURES = ("device_parameters", "coordinator_parameters", "gflops_a_step", "airtime_s_a_step")
_TABLE_2 = {
    "vfl-a-ewa": (2872, 101_765, 0.1782, 4.27),
    "vfl-b-ewa": (104_322, 305, 0.1847, 0.33),
    "h-feel": (104_637, 0, 0.1847, 33.48),
    "lean": (None,) * 4,
}


def overheads(trials: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table II. Its "FLOPs" are taken as the multiply-accumulates of all forward passes."""
    rows = []
    for recipe, published in _TABLE_2.items():
        runs = trials[trials["recipe"] == recipe]
        ours = (
            runs.filter(regex=r"^devices\..*\.parameters$").max(axis=1).mean(),
            runs["coordinator.parameters"].mean(),
            (runs.filter(regex=r"\.operations_per_sample$").sum(axis=1) * runs["batch_size"]).mean() / 1e9,
            (runs["airtime_seconds"] / runs["steps"]).mean(),
        )
        rows += [(recipe, *row) for row in zip(_FIGURES, ours, published, strict=True)]
    return pd.DataFrame(rows, columns=["recipe", "figure", "ours", "published"])


def write_radar_reproduction(
    folder: Path, name: str, trials: pd.DataFrame, sweep: pd.DataFrame, simulated: bool, quick: bool
) -> Path:
    task, histories = trials["task"].iloc[0], histories_of(folder, trials)
    metric = wording.metric_of(task)
    vertical = {recipe: runs for recipe, runs in histories.items() if recipe.startswith(("vfl", "lean"))}
    mark = PUBLISHED_ACCURACY if metric == "accuracy" else None
    drawings: dict[str, Callable[[], Figure]] = {
        "box-test": partial(plots.boxes, trials, metric, f"test {wording.metric_name(task)}", mark),
        "curve-steps": partial(plots.curves, vertical, task, "step", mark),
        **scene_drawings(folder),
    }
    if trials["airtime_seconds"].any():
        drawings["curve-airtime"] = partial(plots.curves, vertical, task, "airtime_seconds", mark)
    if len(sweep):
        drawings["power-test"] = partial(radar_plots.against_power, sweep, trials, metric)
        drawings["power-airtime"] = partial(radar_plots.against_power, sweep, trials, "airtime_seconds")
    header, rows = wording.comparison_table(trials)
    write_table(folder / "table-2.csv", table := overheads(trials))
    return write_page(
        folder,
        "radar_paper.html",
        task,
        drawings,
        name=name,
        simulated=simulated,
        quick=quick,
        baselines=[],
        header=[*header, "in the paper"],
        rows=[
            [*row, _CLAIMS.get(row[0]) or _CLAIMS.get(row[0].partition("-")[0], wording.NONE)] for row in rows
        ],
        overheads={recipe: found.to_dict("records") for recipe, found in table.groupby("recipe", sort=False)},
        sweep=sweep.assign(
            silent=sweep.filter(regex=r"\.silent_steps$").max(axis=1) / sweep["steps"]
        ).to_dict("records"),
        first=trials.iloc[0],
    )
