"""Figures as people read them, for pages and the terminal alike."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

NONE = "–"


def metric_of(task: str) -> str:
    return "accuracy" if task == "classification" else "rmse"


def metric_name(task: str) -> str:
    return "accuracy" if task == "classification" else "RMSE"


def figure_format(task: str) -> Callable[[float | None], str]:
    pattern = "{:.2%}" if task == "classification" else "{:.4g}"
    return lambda value: NONE if value is None or value != value else pattern.format(value)


def number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def scaled(value: float, unit: str = "") -> str:
    """1234567 as 1.23 M."""
    for size, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= 0.9995 * size:
            return (
                f"{number(value / size) if value >= 999.5 * size else f'{value / size:.3g}'} {prefix}{unit}"
            )
    return f"{value:.0f} {unit}".strip()


def duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds:,.0f} s" if seconds >= 100 else f"{seconds:.3g} s"


def headline(metrics: Mapping[str, Any]) -> str:
    task = metrics["task"]
    part = "test" if metrics["test_samples"] else "validation"
    value = metrics[metric_of(task) if part == "test" else "validation"]
    if value is None:
        return "Trained, with no samples held out"
    count = metrics[f"{part}_samples"]
    return f"{part.capitalize()} {metric_name(task)} {figure_format(task)(value)} on {count:,} samples"


def comparison_table(trials: "pd.DataFrame") -> tuple[list[str], list[list[str]]]:
    """A header, and one row a recipe."""
    task = trials["task"].iloc[0]
    figure, rows = figure_format(task), []
    for recipe, runs in trials.groupby("recipe", sort=False):
        scores = runs[metric_of(task)].astype(float)
        bits = runs.filter(regex=r"^devices\..*\.uplink_bits_per_sample$").max(axis=1).mean()
        rows.append(
            [
                str(recipe),
                str(len(runs)),
                *(figure(value) for value in (scores.mean(), scores.min(), scores.max())),
                number(bits),
                duration(runs["airtime_seconds"].mean()),
                duration(runs["train_seconds"].mean()),
            ]
        )
    return [
        "recipe",
        "runs",
        f"mean {metric_name(task)}",
        "lowest",
        "highest",
        "bits up",
        "airtime",
        "training",
    ], rows
