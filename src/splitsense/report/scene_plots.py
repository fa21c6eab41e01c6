"""Plots of a simulated scene: the room from above, depth pictures, and the beam's power."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from splitsense.report.plots import BLUE, ORANGE, Array, canvas, short

MOST_CAMERAS = 8


def room(scene: Mapping[str, Array]) -> Figure:
    """From above: the sensors, and the paths of the examples."""
    length, width, _ = scene["room_m"]
    figure, axes = canvas(6.4, 3.6)
    axes.add_patch(Rectangle((0, -width / 2), length, width, fill=False, linewidth=1.5))
    if "area_m" in scene:
        along, across = scene["area_m"]
        corner = ((length - along) / 2, -across / 2)
        axes.add_patch(Rectangle(corner, along, across, color="#eef2f7", zorder=0, label="starting area"))
    if "beam_m" in scene:
        axes.plot(*scene["beam_m"].T[:2], "--o", color=ORANGE, markersize=4, label="beam")
    for name, (x, y, z) in zip((*scene["radars"], *scene["cameras"]), scene["positions_m"], strict=True):
        marker = "s" if name in list(scene["cameras"]) else "^"
        axes.plot(x, y, marker, color="black", markersize=8, clip_on=False)
        left, low = x < length / 2, y <= 0
        axes.annotate(
            f"{short(name)}, {z:g} m up",
            (x, y),
            (7 if left else -7, 7 if low else -7),
            textcoords="offset points",
            ha="left" if left else "right",
            va="bottom" if low else "top",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1},
        )
    for index, name in enumerate(scene["classes"]):
        axes.plot(*scene[f"path_m/{index}"].T, marker="o", markevery=[0], markersize=4, label=short(name))
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", "datalim")
    axes.margins(0.04)
    figure.legend(loc="outside right upper", title="paths start at the dots", title_fontsize="small")
    return figure


def depths(scene: Mapping[str, Array]) -> Figure:
    """One row a camera. Holes are white."""
    names, views = scene["cameras"][:MOST_CAMERAS].tolist(), scene["views"].tolist()
    figure = Figure((1.4 + 1.6 * len(views), 0.4 + 1.6 * len(names)), layout="constrained")
    grid = figure.subplots(len(names), len(views), squeeze=False)
    rows = [np.ma.masked_equal(scene[f"depth_mm/{row}"], 0) / 1000 for row in range(len(names))]
    farthest = max(row.filled(1).max() for row in rows)
    for (row, column), axes in np.ndenumerate(grid):
        image = axes.imshow(
            rows[row][column], colormaps["viridis"].with_extremes(bad="white"), vmin=0, vmax=farthest
        )
        axes.set(xticks=[], yticks=[], ylabel="" if column else short(names[row]))
        axes.set_title("" if row else short(views[column]), fontsize=9)
    figure.colorbar(image, ax=grid, label="depth (m)")
    return figure


def power(scene: Mapping[str, Array]) -> Figure:
    figure, axes = canvas(8, 2.6)
    axes.plot(*scene["power"], color=BLUE, linewidth=1)
    axes.set(xlabel="time (s)", ylabel="received power (dBm)")
    axes.grid()
    return figure
