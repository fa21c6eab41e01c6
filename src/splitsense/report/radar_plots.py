"""Plots of spectrograms, and of the link against its power."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import PercentFormatter

from splitsense.report.plots import BLUE, GREY, Array, canvas, logarithmic, short

VELOCITY = "velocity towards the radar (m/s)"
MOST_COLUMNS = 2000


def _show(axes: Axes, power_db: Array, velocity_mps: Array, time_s: Array, range_db: float) -> AxesImage:
    half_s = np.ptp(time_s) / (len(time_s) - 1) / 2 if len(time_s) > 1 else time_s[0]
    half_mps = (velocity_mps[1] - velocity_mps[0]) / 2
    extent = (
        time_s[0] - half_s,
        time_s[-1] + half_s,
        velocity_mps[0] - half_mps,
        velocity_mps[-1] + half_mps,
    )
    # A picture has fewer columns than a long capture; each shows the strongest of those it stands for.
    firsts = np.linspace(0, len(time_s), min(len(time_s), MOST_COLUMNS), endpoint=False).astype(int)
    shown = np.maximum.reduceat(power_db, firsts, axis=1).astype(np.float32)
    shown -= shown.max()
    return axes.imshow(shown, origin="lower", aspect="auto", extent=extent, vmin=-range_db, vmax=0)


def spectrogram(power_db: Array, velocity_mps: Array, time_s: Array, range_db: float) -> Figure:
    figure, axes = canvas(8, 4)
    # Real captures often span less than the pictures' range, and would come out all one colour.
    span_db = float(power_db.max() - np.percentile(power_db, 1)) or 1.0
    image = _show(axes, power_db, velocity_mps, time_s, min(range_db or span_db, span_db))
    axes.set(xlabel="time (s)", ylabel=VELOCITY)
    figure.colorbar(image, label="power (dB, strongest = 0)")
    return figure


def examples(scene: Mapping[str, Array]) -> Figure:
    """One sample of each class, as each radar sees it."""
    radars = [name for row, name in enumerate(scene["radars"]) if f"time_s/{row}" in scene]
    columns = len(scene["classes"])
    figure = Figure((max(4.5, 1.6 + 1.7 * columns), max(2.8, 0.8 + 1.6 * len(radars))), layout="constrained")
    grid = figure.subplots(len(radars), columns, sharex=True, sharey="row", squeeze=False)
    range_db = float(scene["range_db"]) or float(np.ptp(scene["power_db/0/0"]))
    for (row, column), axes in np.ndenumerate(grid):
        axis_values = scene[f"velocity_mps/{row}"], scene[f"time_s/{row}"]
        image = _show(axes, scene[f"power_db/{row}/{column}"], *axis_values, range_db)
        axes.set_title(short(str(scene["classes"][column])) if row == 0 else "", fontsize="medium")
        axes.set_ylabel(short(str(radars[row])) if column == 0 else "")
    figure.supxlabel("time (s)", fontsize="medium")
    figure.supylabel(f"{VELOCITY}\n", fontsize="medium", linespacing=0.4)
    figure.colorbar(image, ax=grid, label="power (dB, strongest = 0)", fraction=0.04, pad=0.02)
    return figure


def against_power(sweep: pd.DataFrame, usual: pd.DataFrame, column: str) -> Figure:
    """Each recipe's figure at each power, and as a dashed line its figure at the radars' own power."""
    figure, axes = canvas()
    for index, (recipe, runs) in enumerate(sweep.groupby("recipe", sort=False)):
        colour = f"C{index}" if index else BLUE
        axes.plot(runs["power_dbm"], runs[column], "o-", color=colour, markersize=4, label=str(recipe))
        own = usual[(usual["recipe"] == recipe) & (usual["seed"] == runs["seed"].iloc[0])]
        axes.axhline(own[column].iloc[0], color=colour, linestyle="--", linewidth=0.8)
    axes.plot([], [], color=GREY, linestyle="--", linewidth=0.8, label="at full power")
    axes.set(xlabel="transmit power of the link (dBm)", ylabel="test accuracy")
    if column == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif sweep[column].all():
        axes.set_ylabel("airtime of training (s)")
        logarithmic(axes, "y")
    axes.grid()
    figure.legend(loc="outside upper center", ncols=3)
    return figure
