"""The plots of an audit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from splitsense.report.plots import BLUE, GREY, ORANGE, Array, canvas, short

Examples = Mapping[str, Array]
"""The same few samples as the `original` and in other versions; each is samples x channels x places."""
EVIDENCE = {
    "own_data": ("own data alone", GREY),
    "traffic": ("its traffic", ORANGE),
    "encoder": ("its trained encoder", BLUE),
}
VERSIONS = {"original": GREY, "linear": BLUE, "trained": ORANGE, "received": ORANGE}
MOST_CHANNELS = 3


def recovered(figures: Mapping[str, Any], method: str) -> Figure:
    """One method's score from each kind of evidence, for each device."""
    devices = {name: device["labels"] for name, device in figures["devices"].items()}
    figure, axes = canvas(4.8, max(2.2, 1.1 + 0.5 * len(devices)))
    for place, (key, (label, colour)) in enumerate(EVIDENCE.items()):
        scores = {row: max(0, found[key][method]) for row, found in enumerate(devices.values()) if found[key]}
        if scores:
            rows = np.array(list(scores)) + 0.26 * (place - 1)
            axes.barh(rows, list(scores.values()), 0.24, color=colour, label=label)
    for row, found in enumerate(devices.values()):
        if found["chance"]:
            axes.vlines(found["chance"], row - 0.45, row + 0.45, color="black", linestyle="--", linewidth=0.8)
    axes.set_yticks(range(len(devices)), [short(name) for name in devices])
    axes.set(xlim=(0, 1), ylim=(len(devices) - 0.5, -0.5), xlabel="R² of the labels")
    if figures["score"] != "r2":
        axes.set_xlabel("labels recovered (dashed: by chance)")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x")
    figure.legend(loc="outside upper center", ncols=3, columnspacing=1, handlelength=1)
    return figure


def rebuilt(examples: Examples) -> Figure:
    """A column a sample: pictures with a row for each version, or lines with a row for each channel."""
    if examples["original"].ndim == 5:
        examples = {key: clips[:, :, -1] for key, clips in examples.items()}
    if examples["original"].ndim == 4:
        return _pictures(examples)
    return _lines(
        {key: values.reshape(len(values), -1, values.shape[-1]) for key, values in examples.items()}
    )


def _panels(rows: int, columns: int, height: float, width: float = 1.5) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure((max(4.8, width * columns + 0.3), height * rows + 0.3), layout="constrained")
    return figure, figure.subplots(
        rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    ).tolist()


def _pictures(examples: Examples) -> Figure:
    count, channels, height, width = (originals := examples["original"]).shape
    shown = slice(3 if channels == 3 else 1)
    read = originals[:, shown][~np.isnan(originals[:, shown])]
    low, high = np.quantile(read, [0.002, 0.998]) if len(read) else (0, 1)
    figure, panels = _panels(len(examples), 1, 1.4 * float(np.clip(height / width, 0.5, 1)), 1.5 * count)
    for [axes], (key, pictures) in zip(panels, examples.items(), strict=True):
        # Side by side in one image, which draws far faster than an axes for each.
        unit = ((np.moveaxis(pictures[:, shown], 1, -1) - low) / (high - low or 1)).clip(0, 1)
        apart = np.pad(unit, ((0, 0), (0, 0), (0, 1 + width // 16), (0, 0)), constant_values=np.nan)
        axes.imshow(np.hstack(list(apart)), vmin=0, vmax=1, interpolation="none", aspect="auto")
        axes.set_ylabel(key)
        axes.spines[:].set_visible(False)
    return figure


def _lines(examples: Examples) -> Figure:
    count, channels, length = examples["original"].shape
    figure, panels = _panels(min(channels, MOST_CHANNELS), count, 1.2)
    for channel, row in enumerate(panels):
        row[0].set_ylabel(f"channel {channel + 1}" if channels > 1 else "")
        for sample, axes in enumerate(row):
            axes.sharey(row[0])
            for key, values in examples.items():
                style = ".-" if length < 16 else "-"
                width = 2 if key == "original" else 0.9
                axes.plot(values[sample, channel], style, color=VERSIONS[key], linewidth=width, label=key)
    figure.legend(handles=list(panels[0][0].lines), loc="outside upper center", ncols=3)
    return figure
