"""A comparison in short: means with confidence intervals, as a table and against what was swept."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import stdtrit

from splitsense.report import plots, wording

LEVEL = 0.95
MOST_LINES = 10
UNITS = {"s": "s", "m": "m", "hz": "Hz", "db": "dB", "dbm": "dBm", "bps": "bit/s", "deg": "°", "w": "W"}


def summary(trials: pd.DataFrame, swept: Sequence[str]) -> pd.DataFrame:
    """Student's interval of each mean over the runs. One run gives none."""
    figures = {
        name: trials[name].astype(float)
        for name in (wording.metric_of(trials["task"].iloc[0]), "airtime_seconds")
    }
    figures |= {
        "uplink_bits_per_sample": wording.most_bits(trials),
        "latency_seconds": trials["timing.prediction.seconds"],
        "energy_j": wording.working_energy(trials),
    }
    keys = [trials[key] for key in (["recipe", *swept] if swept else [wording.schemes(trials).name])]
    runs = pd.DataFrame(figures).groupby(keys, sort=False, dropna=False)
    table = runs.size().to_frame("runs")
    for name in figures:
        mean, count = runs[name].mean(), runs[name].count()
        reach = stdtrit(count - 1, (1 + LEVEL) / 2) * runs[name].sem()
        most = 1 if name == "accuracy" else None
        table[name], table[f"{name}_low"] = mean, (mean - reach).clip(0)
        table[f"{name}_high"] = (mean + reach).clip(upper=most)
    return table.reset_index()


def _axis(values: "pd.Series[Any]") -> tuple["pd.Series[Any]", str]:
    """And its title. Positions that differ in one coordinate give that coordinate."""
    *owners, leaf = str(values.name).split(".")
    name, _, ending = leaf.rpartition("_")
    words, unit = (
        (name, UNITS[ending])
        if ending in UNITS and name and not name.endswith("_per")
        else (leaf, "m" if leaf == "position" else "")
    )
    if leaf == "position":
        points = np.array([re.findall(r"[^][,\s]+", value) for value in values], float)
        if len(moving := np.flatnonzero(np.ptp(points, axis=0))) == 1:
            values, words = pd.Series(points[:, moving[0]], values.index), "xyz"[moving[0]]
    title = " ".join([*(owners[1:] or owners), words.replace("_", " ")])
    return values, f"{title} ({unit})" if unit else title


def against(table: pd.DataFrame, swept: Sequence[str], key: str, column: str, label: str) -> Figure:
    """One line for each recipe and value of the other settings."""
    places, title = _axis(table[key])
    table = table.assign(**{key: places})
    others = [name for name in ("recipe", *swept) if name != key and table[name].nunique() > 1] or ["recipe"]
    lines = list(table.groupby(others, sort=False))
    figure, axes = plots.canvas(4.8, 3.2 + 0.2 * min(len(lines), MOST_LINES) * (len(lines) > 1))
    numeric = table[key].dtype.kind in "iuf"
    values = sorted(set(table[key])) if numeric else list(dict.fromkeys(table[key]))
    for index, (names, line) in enumerate(lines):
        x = np.array([value if numeric else values.index(value) for value in line[key]], float)
        line, x = line.iloc[x.argsort()], np.sort(x)
        reach = [line[column] - line[f"{column}_low"], line[f"{column}_high"] - line[column]]
        words = (str(v) if k == "recipe" else f"{k} = {v}" for k, v in zip(others, names, strict=True))
        axes.errorbar(
            x if numeric else x + 0.3 * ((index + 0.5) / len(lines) - 0.5),
            line[column],
            np.nan_to_num(reach).clip(0),
            fmt="o-" if numeric else "o",
            markersize=3.5,
            capsize=2.5,
            color=f"C{index}" if index else plots.BLUE,
            label=plots.short(", ".join(words), 60),
        )
    if not numeric:
        slanted = sum(len(plots.short(str(value))) for value in values) > 45
        ticks = [plots.short(str(value)) for value in values]
        axes.set_xticks(range(len(values)), ticks, rotation=30 * slanted, ha="right" if slanted else "center")
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif values[0] > 0 and values[-1] >= 16 * values[0]:
        plots.logarithmic(axes, "x")
    elif table[key].dtype.kind != "f":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if column == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif column == "airtime_seconds" and table[column].max() > 30 * table[column].min() > 0:
        plots.logarithmic(axes, "y")
    axes.set(xlabel=plots.short(title, 60), ylabel=label)
    axes.grid()
    if 1 < len(lines) <= MOST_LINES:
        figure.legend(loc="outside lower left")
    return figure
