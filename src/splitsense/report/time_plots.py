"""Plots of predictions as time goes: a forecast beside the truth, and alarms beside the events."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from splitsense.report.plots import BLUE, GREY, ORANGE, canvas, short

FORECASTS_SHOWN = 300
WINDOWS_SHOWN = 2000


def _start(table: pd.DataFrame, most: int) -> tuple[pd.DataFrame, float, str]:
    """The first rows of the first recording, broken at gaps; the time shown as 0; and the axis label."""
    rows = table[table["id"] == table["id"].iloc[0]].head(most)
    origin = float(rows["time"].iloc[0]) if abs(rows["time"].iloc[0]) > 1e6 else 0.0
    steps = rows["time"].diff()
    breaks = rows.loc[steps > 2.5 * steps.median(), ["time"]] - 1e-6
    label = f"time in {short(rows['id'].iloc[0])} (s" + (f" after {origin:.0f})" if origin else ")")
    return pd.concat([rows, breaks]).sort_values("time"), round(origin), label


def forecasts(tables: Mapping[str, pd.DataFrame], unit: str = "value") -> Figure:
    """Each table has the test windows of one run, with their `label`. A single one shows its interval."""
    figure, axes = canvas(9, 3.2)
    for index, (name, table) in enumerate(tables.items()):
        rows, origin, label = _start(table, FORECASTS_SHOWN)
        times, colour = rows["time"] - origin, f"C{index}" if index else BLUE
        if index == 0:
            axes.plot(times, rows["label"], color="black", linewidth=0.9, label="true")
        axes.plot(times, rows["prediction"], color=colour, linewidth=1.1, label=short(name))
        if len(tables) == 1 and "lower" in rows:
            axes.fill_between(
                times, rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0, label="interval"
            )
    axes.set(xlabel=label, ylabel=unit)
    axes.grid()
    figure.legend(loc="outside upper center", ncols=5)
    return figure


def alarms(predictions: pd.DataFrame, outcomes: pd.DataFrame, threshold: float) -> Figure:
    """Of the first test recording that has an event."""
    events = outcomes[outcomes["outcome"] != "false alarm"]
    shown = predictions[predictions["id"] == (events if len(events) else predictions)["id"].iloc[0]]
    if len(events):
        shown = shown.iloc[
            max(0, int((shown["time"] < events["start"].iloc[0]).sum()) - WINDOWS_SHOWN // 4) :
        ]
    rows, origin, label = _start(shown, min(WINDOWS_SHOWN, max(300, 15 * len(shown) // max(1, len(events)))))
    figure, axes = canvas(9, 3)
    axes.plot(rows["time"] - origin, 1 - rows["p_background"], color=BLUE, linewidth=1, label="predicted")
    axes.axhline(threshold, color=GREY, linestyle="--", linewidth=0.8, label="threshold")
    here = outcomes[
        (outcomes["id"] == shown["id"].iloc[0]) & outcomes["start"].between(*rows["time"].iloc[[0, -1]])
    ]
    for outcome, colour in (("caught", "#2e9e5b"), ("missed", "#c0392b")):
        if len(found := here[here["outcome"] == outcome]):
            spans = list(zip(found["start"] - origin, found["end"] - found["start"], strict=True))
            axes.broken_barh(spans, (0, 1), color=colour, alpha=0.3, label=outcome)
    if len(false := here[here["outcome"] == "false alarm"]):
        axes.plot(false["start"] - origin, np.full(len(false), 1.04), "v", color=ORANGE, label="false alarm")
    axes.set(xlabel=label, ylabel="probability of an event", ylim=(0, 1.08))
    figure.legend(loc="outside upper center", ncols=5)
    return figure


def bars(trials: pd.DataFrame, columns: Sequence[tuple[str, str]]) -> Figure:
    """For each column and its label, each scheme's mean, with every run as a dot."""
    figure = Figure((2 + 2.1 * len(columns), 1 + 0.36 * trials["scheme"].nunique()), layout="constrained")
    for axes, (column, label) in zip(figure.subplots(1, len(columns), sharey=True), columns, strict=True):
        means = trials.groupby("scheme", sort=False)[column].mean()
        axes.barh([short(str(name)) for name in means.index], means, color=BLUE, alpha=0.6)
        axes.plot(
            trials[column],
            means.index.get_indexer(pd.Index(trials["scheme"])),
            "o",
            color="black",
            markersize=2,
        )
        axes.set(xlabel=label, ylim=(len(means) - 0.5, -0.5))
        axes.grid(axis="x")
    return figure
