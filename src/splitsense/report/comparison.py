"""The page of a comparison."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from splitsense.errors import some
from splitsense.report import plots, sweeps, wording
from splitsense.report.pages import histories_of, scene_drawings, write_page


def write_comparison_report(folder: Path, name: str, trials: pd.DataFrame, swept: Sequence[str]) -> Path:
    task, table = trials["task"].iloc[0], sweeps.summary(trials, swept)
    figures = {wording.metric_of(task): f"test {wording.metric_name(task)}"}
    figures |= {"airtime_seconds": "airtime of training (s)"} if trials["airtime_seconds"].any() else {}
    drawings: dict[str, Callable[[], Figure]] = {}
    for (column, label), word in zip(figures.items(), ("test", "airtime"), strict=False):
        for number, key in enumerate(swept, 1):
            drawings[f"sweep{number}-{word}"] = partial(sweeps.against, table, swept, key, column, label)
        if not swept:
            drawings[f"box-{word}"] = partial(plots.boxes, trials, column, label)
    if len(table) <= sweeps.MOST_LINES or not swept:
        histories = histories_of(folder, trials)
        drawings["curve-steps"] = partial(plots.curves, histories, task, "step")
        if "airtime_seconds" in figures:
            drawings["curve-airtime"] = partial(plots.curves, histories, task, "airtime_seconds")
    sizes = trials.filter(regex=r"^devices\..*\.parameters$")
    names = sizes.columns.str.removeprefix("devices.").str.removesuffix(".parameters")
    used = [some(names[row], 8) for row in sizes.notna().to_numpy()]
    header, rows = wording.comparison_table(trials)
    return write_page(
        folder,
        "comparison.html",
        task,
        drawings | scene_drawings(folder),
        name=name,
        swept=swept,
        header=header,
        rows=rows,
        baselines=wording.baselines(trials),
        trials=trials.assign(used=used).to_dict("records"),
    )
