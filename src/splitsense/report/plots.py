"""The plots. Each function draws one from plain tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from splitsense.report.wording import metric_name, metric_of

Array = NDArray[Any]
BLUE, ORANGE, GREY = "#1f6fb2", "#d9822b", "#6b7280"
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "splitsense",
    # Class and device names are users' text, never formulas.
    "text.parse_math": False,
    "text.usetex": False,
}
AXES = {"step": "training step", "airtime_seconds": "airtime (s)", "elapsed_seconds": "training time (s)"}
MOST_NAMED_CLASSES = 60
MOST_ANNOTATED_CLASSES = 20


def canvas(width: float = 4.8, height: float = 3.2) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def short(name: str, most: int = 24) -> str:
    name = "".join(c if c.isprintable() else " " for c in name)
    return name if len(name) <= most else f"{name[: most - 1]}…"


def logarithmic(axes: Axes, along: str) -> None:
    # The default tick labels of a logarithmic axis are formulas, which STYLE turns off.
    axes.set(**{f"{along}scale": "log"})
    axis = axes.xaxis if along == "x" else axes.yaxis
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    low, high = axis.get_view_interval()
    axis.set_minor_formatter(
        lambda value, _: f"{value:,.10g}" if high < 30 * low and f"{value:e}"[0] in "25" else ""
    )


def curves(
    histories: Mapping[str, Sequence[pd.DataFrame]],
    task: str,
    against: str,
    published: float | None = None,
    part: str = "validation",
) -> Figure:
    """A part's figure as training goes: each recipe's mean over its runs, and their range."""
    figure, axes = canvas(4.8 if len(histories) == 1 else 4.6 + 0.06 * min(48, max(16, *map(len, histories))))
    column = f"{part}_{metric_of(task)}"
    label = f"{part} {metric_name(task)}"
    if all(run[column].isna().all() for runs in histories.values() for run in runs):
        column, label = "loss", "training loss"
    for index, (recipe, runs) in enumerate(histories.items()):
        points = (
            pd.concat(runs)
            .assign(elapsed_seconds=lambda h: h["train_seconds"] + h["airtime_seconds"])
            .groupby(level=0)
        )
        x, values = points[against].mean(), points[column]
        if len(histories) > 1 and not x.any():
            continue
        colour = f"C{index}" if index else BLUE
        axes.plot(x, values.mean(), marker="o", markersize=2.5, color=colour, label=short(recipe, 48))
        if len(runs) > 1:
            axes.fill_between(x, values.min(), values.max(), color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel=AXES[against], ylabel=label)
    if published and column != "loss":
        axes.axhline(published, color=GREY, linestyle="--", linewidth=0.8, label="published")
    if len(histories) > 1 and axes.lines:
        figure.legend(loc="outside right upper")
        if against != "step":
            logarithmic(axes, "x")
    else:
        axes.set_xlim(left=0)
    if against == "step":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if column.endswith("accuracy"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        low, high = axes.get_ylim()
        axes.set_ylim(top=min(high, 1 + 0.03 * (1 - low)))
    axes.grid()
    return figure


def confusion(classes: Sequence[str], counts: Sequence[Sequence[Any]], recall: Mapping[str, float]) -> Figure:
    """Counts, shaded by their share of the true class, with each class's recall at the right."""
    position = {name: index for index, name in enumerate(classes)}
    matrix = np.zeros((len(classes), len(classes)), int)
    for true, predicted, count in counts:
        matrix[position[true], position[predicted]] = count
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    side = float(np.clip(2.4 + 0.3 * len(classes), 3.8, 10))
    figure, axes = canvas(side + 1, side)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    axes.set(xlabel="predicted", ylabel="true")
    if len(classes) <= MOST_NAMED_CLASSES:
        names, ticks = [short(name) for name in classes], range(len(classes))
        slanted = sum(map(len, names)) > 7 * side
        axes.set_xticks(
            ticks, names, rotation=45 * slanted, ha="right" if slanted else "center", rotation_mode="anchor"
        )
        axes.set_yticks(ticks, names)
        right = axes.secondary_yaxis("right")
        right.set_ticks(ticks, [f"{recall[name]:.1%}" if name in recall else "–" for name in classes])
        right.set_ylabel("recall")
    if len(classes) <= MOST_ANNOTATED_CLASSES:
        for row, column in np.argwhere(matrix):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(matrix[row, column]), ha="center", va="center", color=colour)
    return figure


def agreement(truth: "pd.Series[float]", predicted: "pd.Series[float]") -> Figure:
    figure, axes = canvas(4.8, 4.2)
    axes.scatter(truth, predicted, s=10, color=BLUE, alpha=0.5, linewidths=0, rasterized=len(truth) > 2000)
    axes.axline((truth.mean(), truth.mean()), slope=1, color=GREY, linewidth=0.8)
    axes.set(xlabel="true value", ylabel="predicted value")
    axes.grid()
    return figure


def contributions(metrics: Mapping[str, Any]) -> Figure:
    """The test figure with each device alone and with it silent, beside that with all."""
    task, names = metrics["task"], list(metrics["devices"])
    figure, axes = canvas(4.8, max(3.2, 1.4 + 0.22 * len(names)))
    axes.axvline(metrics[metric_of(task)], color=GREY, linestyle="--", linewidth=1, label="all devices")
    for key, label, marker, colour in (("alone", "alone", "o", ORANGE), ("without", "without it", "D", BLUE)):
        values = np.array([metrics[key][name] for name in names], float)
        axes.plot(values, range(len(names)), marker, color=colour, label=label)
    axes.set_yticks(range(len(names)), [short(name) for name in names])
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"test {metric_name(task)}")
    if metric_of(task) == "accuracy":
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        low, high = axes.get_xlim()
        axes.set_xlim(right=min(high, 1 + 0.05 * (1 - low)))
    axes.grid()
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def boxes(trials: pd.DataFrame, column: str, label: str, published: float | None = None) -> Figure:
    """Median, quartiles and range for each recipe, with every run as a dot."""
    runs = {
        str(recipe): found[column].astype(float) for recipe, found in trials.groupby("recipe", sort=False)
    }
    costs = column.endswith("seconds")
    runs = {recipe: values for recipe, values in runs.items() if values.any() or not costs}
    figure, axes = canvas(5.6, max(2.2, 0.9 + 0.34 * len(runs)))
    axes.boxplot(
        list(runs.values()),
        tick_labels=list(runs),
        orientation="horizontal",
        whis=(0, 100),
        widths=0.55,
        medianprops={"color": ORANGE},
    )
    for row, values in enumerate(runs.values(), 1):
        axes.plot(values, [row] * len(values), "o", color=BLUE, markersize=3, alpha=0.7)
    if published:
        line = axes.axvline(
            published, color=GREY, linestyle="--", linewidth=0.8, label="published for vfl-a-ewa"
        )
        figure.legend(handles=[line], loc="outside upper right")
    axes.invert_yaxis()
    axes.set_xlabel(label)
    if costs:
        logarithmic(axes, "x")
    elif column == "accuracy":
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x")
    return figure
