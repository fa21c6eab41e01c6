"""An audit in words: its page, and its table for the terminal."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from splitsense.report import audit_plots
from splitsense.report.pages import write_page
from splitsense.report.wording import NONE

Figures = Mapping[str, Any]
MOST_PICTURED_DEVICES = 12
_RECEIVED = {
    "labels": "The labels themselves were sent to {}.",
    "nothing": "No gradients came back to {}, nor anything else computed from the labels.",
    "other": "No gradients reached {} in the replayed steps, but weights or later gradients did. Only the "
    "encoder's figure covers those.",
}
_SENT = {
    "raw": "The coordinator gets the raw views of {}. They need no decoder.",
    "weights": "The coordinator also gets the weights of {}, after every step. What those reveal is not "
    "measured: the figures are for what is sent to predict.",
}


def r2(value: float | None) -> str:
    return NONE if value is None else f"{value:z.2f}"


def label_score(figures: Figures, value: float | None) -> str:
    return r2(value) if figures["score"] == "r2" or value is None else f"{value:.1%}"


def _best(scores: Mapping[str, float] | None) -> float | None:
    return max(scores.values()) if scores else None


def headline(figures: Figures) -> str:
    """For the device that learns most from its traffic."""
    devices = [device["labels"] for device in figures["devices"].values()]
    if not devices:
        return "Nothing crosses a link: the only sensor is the coordinator's own"
    if all(found["received"] == "nothing" for found in devices):
        return "Nothing computed from the labels came back to any device"
    if not (measured := [found for found in devices if found["traffic"]]):
        return "Too little traffic was replayed to score the labels"
    worst = max(measured, key=lambda found: max(found["traffic"].values()))
    told, alone = (label_score(figures, _best(worst[key])) for key in ("traffic", "own_data"))
    amount = f"the labels with an R² of {told}" if figures["score"] == "r2" else f"{told} of the labels"
    beside = f", and {alone} without it" if worst["own_data"] else ""
    return f"A device recovers {amount} from its traffic{beside}"


def remarks(figures: Figures, part: str) -> list[str]:
    """What applies to the devices that exchange something other than codes for gradients."""
    key, sentences = ("received", _RECEIVED) if part == "labels" else ("sent", _SENT)
    names: dict[str, list[str]] = {}
    for name, device in figures["devices"].items():
        names.setdefault(device[part][key], []).append(name)
    return [text.format(", ".join(names[kind])) for kind, text in sentences.items() if kind in names]


def summary_table(figures: Figures) -> tuple[list[str], list[list[str]]]:
    """A header, and one row a device with the better method's score."""
    unit = " R²" * (figures["score"] == "r2")
    header = [f"labels{unit}: own data", "traffic", "encoder", "inputs R²: linear", "trained"]
    return ["device", *header], [
        [
            name,
            *(label_score(figures, _best(device["labels"][key])) for key in audit_plots.EVIDENCE),
            *(r2(device["inputs"][key]) for key in ("linear_r2", "trained_r2")),
        ]
        for name, device in figures["devices"].items()
    ]


def write_audit_report(
    folder: Path, figures: Figures, examples: Mapping[str, audit_plots.Examples | None]
) -> Path:
    drawings: dict[str, Callable[[], Figure]] = {}
    if any(device["labels"]["samples"] for device in figures["devices"].values()):
        for method in ("no_labels", "few_labels"):
            drawings[method.replace("_", "-")] = partial(audit_plots.recovered, figures, method)
    for number, shown in enumerate(list(examples.values())[:MOST_PICTURED_DEVICES], 1):
        if shown:
            drawings[f"inputs-{number}"] = partial(audit_plots.rebuilt, shown)
    return write_page(
        folder,
        "audit.html",
        figures["task"],
        drawings,
        a=figures,
        headline=headline(figures),
        remarks=partial(remarks, figures),
        score=partial(label_score, figures),
        r2=r2,
    )
