"""Figures as people read them, for pages and the terminal alike."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

NONE = "–"


def metric_of(task: str) -> str:
    return "accuracy" if task in ("classification", "events") else "rmse"


def metric_name(task: str) -> str:
    return "accuracy" if metric_of(task) == "accuracy" else "RMSE"


def figure_format(task: str) -> Callable[[float | None], str]:
    pattern = "{:.2%}" if metric_of(task) == "accuracy" else "{:.4g}"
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
    if 0 < seconds < 0.01:
        return f"{1000 * seconds:.2g} ms"
    return f"{seconds:,.0f} s" if seconds >= 100 else f"{seconds:.3g} s"


def joules(value: float | None) -> str:
    if value is None or value != value:
        return NONE
    for size, prefix in ((1e3, "k"), (1, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"), (1e-12, "p")):
        if value >= 0.9995 * size:
            return f"{number(value / size) if value >= 999.5 * size else f'{value / size:.3g}'} {prefix}J"
    return "0 J"


def delay(seconds: float | None) -> str:
    if not seconds:
        return NONE if seconds is None else "0 s"
    return f"{duration(abs(seconds))} {'late' if seconds > 0 else 'early'}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def forecast_lines(metrics: Mapping[str, Any]) -> list[str]:
    if metrics["last_value_baseline"] is None:
        return []
    last, mean = (figure_format("forecast")(metrics[key]) for key in ("last_value_baseline", "baseline"))
    lines = [f"Repeating the last value gives an RMSE of {last}, and always guessing the mean {mean}."]
    if interval := metrics["interval"]:
        lines.append(
            f"The {interval['level']:.0%} interval holds {interval['coverage']:.1%} of the test values, "
            f"and is {interval['mean_width']:.3g} wide on average."
        )
    return lines


def baselines(trials: "pd.DataFrame") -> list[str]:
    means = {key: trials[key].astype(float).mean() for key in ("last_value_baseline", "baseline")}
    return forecast_lines({**means, "interval": None}) if trials["last_value_baseline"].notna().any() else []


def working_energy(trials: "pd.DataFrame", parties: str = ".*") -> "pd.Series[float]":
    """Of one prediction, without sensing, summed over the parties that fit a regular expression."""
    parts = rf"^{parties}\.energy\.prediction\.(operations|weight_reads|transmission)_j$"
    return trials.filter(regex=parts).sum(axis=1)


def headline(metrics: Mapping[str, Any]) -> str:
    task = metrics["task"]
    if events := metrics["events"]:
        found = f"Caught {events['caught']:,} of {_count(events['caught'] + events['missed'], 'test event')}"
        false = _count(events["false_alarms"], "false alarm")
        return f"{found}, with {false} in {duration(3600 * events['hours'])}"
    part = "test" if metrics["test_samples"] else "validation"
    value = metrics[metric_of(task) if part == "test" else "validation"]
    if value is None:
        return "Trained, with no samples held out"
    count = metrics[f"{part}_samples"]
    return f"{part.capitalize()} {metric_name(task)} {figure_format(task)(value)} on {count:,} samples"


def schemes(trials: "pd.DataFrame") -> "pd.Series[str]":
    """What each trial is a run of."""
    return trials["scheme" if "scheme" in trials else "recipe"]


def comparison_table(trials: "pd.DataFrame") -> tuple[list[str], list[list[str]]]:
    """A header, and one row a recipe."""
    task, rows = trials["task"].iloc[0], []
    for recipe, runs in trials.groupby(schemes(trials), sort=False):
        scores, figure = runs[metric_of(task)].astype(float), figure_format(task)
        row = {
            "recipe": str(recipe),
            "runs": str(len(runs)),
            f"mean {metric_name(task)}": figure(scores.mean()),
        }
        row |= {"lowest": figure(scores.min()), "highest": figure(scores.max())}
        if "events.caught" in trials:
            caught, missed, false, hours = (
                runs[f"events.{key}"].sum() for key in ("caught", "missed", "false_alarms", "hours")
            )
            row |= {
                "caught": f"{caught:,.0f} of {caught + missed:,.0f}",
                "false an hour": number(false / (hours or 1)),
            }
        row["bits up"] = number(
            runs.filter(regex=r"^devices\..*\.uplink_bits_per_sample$").max(axis=1).mean()
        )
        row |= {
            "airtime": duration(runs["airtime_seconds"].mean()),
            "training": duration(runs["train_seconds"].mean()),
        }
        rows.append(row | {"energy": joules(working_energy(runs).mean())})
    return list(rows[0]), [list(row.values()) for row in rows]
