"""Figures as people read them, for pages and the terminal alike."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from splitsense.settings.schema import DeviceSettings

NONE = "–"


def metric_of(task: str) -> str:
    return "accuracy" if task in ("classification", "events") else "rmse"


def metric_name(task: str) -> str:
    return "accuracy" if metric_of(task) == "accuracy" else "RMSE"


def figure_format(task: str) -> Callable[[float | None], str]:
    pattern = "{:.2%}" if metric_of(task) == "accuracy" else "{:.4g}"
    return lambda value: NONE if value is None or value != value else pattern.format(value)


def number(value: float | None) -> str:
    return NONE if value is None or value != value else f"{value:,.1f}".removesuffix(".0")


def scaled(value: float | None, unit: str = "") -> str:
    """1234567 as 1.23 M."""
    if value is None:
        return NONE
    for size, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= 0.9995 * size:
            return (
                f"{number(value / size) if value >= 999.5 * size else f'{value / size:.3g}'} {prefix}{unit}"
            )
    return f"{value:.0f} {unit}".strip()


def duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:,.1f} h"
    if 0 < seconds < 1e-4:
        return f"{1e6 * seconds:.3g} µs"
    if 0 < seconds < 0.1:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:,.0f} s" if seconds >= 100 else f"{seconds:.3g} s"


def joules(value: float | None) -> str:
    if value is None or value != value:
        return NONE
    for size, prefix in ((1e3, "k"), (1, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"), (1e-12, "p")):
        if value >= 0.9995 * size:
            return f"{number(value / size) if value >= 999.5 * size else f'{value / size:.3g}'} {prefix}J"
    return "0 J"


COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "latency_s": ("latency of a prediction", duration),
    "training_s": ("training time", duration),
    "airtime_s": ("airtime of training", duration),
    "energy_j": ("energy of a prediction", joules),
    "memory_bytes": ("memory of a device", lambda size: scaled(size, "B")),
}
"""What a plan can be held to: its words, and how to show it."""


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


def most_bits(trials: "pd.DataFrame") -> "pd.Series[float]":
    """Up, for one sample, from the device that sends most."""
    return trials.filter(regex=r"^devices\..*\.uplink_bits_per_sample$").astype(float).max(axis=1)


def bottleneck(timing: Mapping[str, Any]) -> str:
    return f"the {timing['part']} of {timing['device'] or 'the coordinator'}"


def bottleneck_lines(costs: Mapping[str, Any]) -> list[str]:
    return [
        f"{what} would take {duration(found['seconds'])}; "
        f"the bottleneck is {bottleneck(found)} ({found['share']:.0%})."
        for what, found in zip(
            ("On the devices, training", "A prediction"), costs["timing"].values(), strict=True
        )
    ]


def encoding(told: "DeviceSettings") -> str:
    """One device's encoder and code."""
    model = told.model
    if told.own:
        return "its own window"
    size = f"split at {model.split}" if model.split is not None else f"width {model.width}"
    code = f"{model.code_length} × {told.codec.uplink}" if model.code_length else told.codec.uplink
    return code if model.encoder == "components" else f"{size}, {code}"


def score_name(task: str) -> str:
    return "balanced accuracy" if task == "events" else metric_name(task)


def plan_headline(plan: Mapping[str, Any]) -> str:
    used = f"{len(plan['costs']['devices'])} of {_count(len(plan['chosen']), 'device')}"
    score = f"{score_name(plan['task'])} {figure_format(plan['task'])(plan['score'])}"
    return f"With {used}: {score} in a short run, on {plan['validation_samples']:,} validation samples"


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
        row["bits up"] = number(most_bits(runs).mean())
        row |= {
            "airtime": duration(runs["airtime_seconds"].mean()),
            "training": duration(runs["train_seconds"].mean()),
        }
        rows.append(row | {"energy": joules(working_energy(runs).mean())})
    return list(rows[0]), [list(row.values()) for row in rows]
