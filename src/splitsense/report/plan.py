"""The page of a plan: what was chosen, and accuracy against cost."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from splitsense.report import plots, wording
from splitsense.report.pages import write_page


def against_cost(figures: Mapping[str, Any], candidates: pd.DataFrame, cost: str) -> Figure:
    figure, axes = plots.canvas(4.8, 3.7)
    fewer = candidates.filter(like="devices.").eq("left out").any(axis=1)
    for steps, runs in candidates.groupby("steps"):
        longest = steps == candidates["steps"].max()
        for part, marker, colour, words in (
            (~fewer, "o", plots.BLUE, "all"),
            (fewer, "s", plots.ORANGE, "fewer"),
        ):
            if len(shown := runs[part[runs.index]]):
                style: dict[str, Any] = {"color": colour, "markerfacecolor": colour if longest else "none"}
                axes.plot(
                    shown[cost],
                    shown["score"],
                    marker,
                    markersize=5,
                    label=f"{words} devices, {steps:,} steps",
                    **style,
                )
    chosen = candidates[candidates["chosen"]].tail(1)
    axes.plot(
        chosen[cost], chosen["score"], "o", markersize=12, color="black", fillstyle="none", label="chosen"
    )
    if limit := figures["limits"].get(cost):
        axes.axvline(limit, color=plots.GREY, linestyle="--", linewidth=1, label="limit")
    if candidates[cost].max() > 10 * candidates[cost].min() > 0:
        plots.logarithmic(axes, "x")
        axes.xaxis.set_minor_formatter("")
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(lambda value, _: wording.COSTS[cost][1](value))
    if wording.metric_of(figures["task"]) == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=wording.COSTS[cost][0], ylabel=f"validation {wording.score_name(figures['task'])}")
    axes.grid()
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def write_plan_report(folder: Path, figures: Mapping[str, Any], candidates: pd.DataFrame) -> Path:
    shown = dict.fromkeys([figures["axis"], *figures["limits"]])
    return write_page(
        folder,
        "plan.html",
        figures["task"],
        {f"against-{cost}": partial(against_cost, figures, candidates, cost) for cost in shown},
        plan=figures,
        m=figures["costs"],
        headline=wording.plan_headline(figures),
        costs=wording.COSTS,
        bottlenecks=wording.bottleneck_lines(figures["costs"]),
        candidates=candidates.sort_values(["steps", figures["axis"]], ascending=False).to_dict("records"),
        settings=(folder / "experiment.toml").read_text(encoding="utf-8"),
    )
