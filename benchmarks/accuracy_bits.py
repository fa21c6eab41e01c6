"""The README's plot: test accuracy against uplink bits on three-radar.

python benchmarks/accuracy_bits.py THREE_RADAR_FOLDER
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.ticker import MultipleLocator, PercentFormatter
from planning import SEEDS, alike, experiment

import splitsense
from splitsense.report import plots
from splitsense.report.pages import write_picture

PICTURE = Path(__file__).parent.parent / "docs" / "accuracy-bits.png"


def draw(lean, others):
    figure, axes = plots.canvas(6.4, 2.7)
    for recipe, runs in {"lean": lean, **dict(list(others.groupby("recipe")))}.items():
        points = runs.groupby("devices.radar_1.uplink_bits_per_sample")["accuracy"]
        means, colour = points.mean(), plots.ORANGE if recipe.startswith("vfl") else plots.BLUE
        axes.plot(means, "o-", color=colour, markersize=4.5)
        axes.vlines(means.index, points.min(), points.max(), color=colour, linewidth=1)
        name = f"{recipe.upper()}\n(the paper's)" if recipe.startswith("vfl") else recipe
        at = means.index[len(means) // 2], points.min().iloc[len(means) // 2]
        axes.annotate(
            name,
            at,
            (0, -7),
            textcoords="offset points",
            ha="left" if len(means) > 1 else "center",
            va="top",
            color=colour,
        )
        print(recipe, ", ".join(f"{bits:g} bits {accuracy:.2%}" for bits, accuracy in means.items()))
    plots.logarithmic(axes, "x")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_locator(MultipleLocator(0.02))
    axes.set(xlabel="bits that a radar sends for one sample", ylabel="test accuracy", xlim=(1.5, 80_000))
    axes.set_ylim(axes.get_ylim()[0] - 0.008, 1.003)
    axes.grid()
    return figure


def main(source, scratch):
    recipes = "label-free,vfl-b-ewa,vfl-a-ewa"
    others = splitsense.compare(source, recipes, SEEDS, out=scratch / "others").trials
    lean = alike(source, scratch)
    write_picture(PICTURE, lambda: draw(lean, others))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(experiment(Path(sys.argv[1]).resolve(), Path(folder)), Path(folder))
