"""The report pages: one HTML file each, with nothing to fetch, and their plots as PDF."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from splitsense.report import plots, radar_plots, scene_plots, time_plots, wording
from splitsense.settings.scene import EXAMPLES
from splitsense.storage import read_table, write_bytes, writing

MOST_PLOTTED_CLASSES = 500
MOST_LEFT_OUT_SHOWN = 100


def write_run_report(folder: Path, metrics: Mapping[str, Any]) -> Path:
    task = metrics["task"]
    histories = {metrics["recipe"]: [pd.read_csv(folder / "history.csv")]}
    drawings: dict[str, Callable[[], Figure]] = {
        "curve-steps": partial(plots.curves, histories, task, "step")
    }
    if metrics["airtime_seconds"]:
        drawings["curve-airtime"] = partial(plots.curves, histories, task, "airtime_seconds")
    classes = list(dict.fromkeys([*(metrics["classes"] or ()), *(metrics["recall"] or ())]))
    if metrics["confusion"] and len(classes) <= MOST_PLOTTED_CLASSES:
        drawings["confusion"] = partial(plots.confusion, classes, metrics["confusion"], metrics["recall"])
    if metrics["rmse"] is not None:
        truth = read_table(folder / "samples.csv").query("part == 'test'")["label"].astype(float)
        predicted = read_table(folder / "predictions.csv")["prediction"].astype(float)
        drawings["predicted-true"] = partial(plots.agreement, truth, predicted)
    if task == "forecast" and metrics["test_samples"]:
        drawings["forecast"] = partial(time_plots.forecasts, {"predicted": tested_windows(folder)})
    if events := metrics["events"]:
        outcomes = _numbers(read_table(folder / "events.csv"), "start", "end")
        drawings["alarms"] = partial(time_plots.alarms, tested_windows(folder), outcomes, events["threshold"])
    if metrics[wording.metric_of(task)] is not None and len(metrics["devices"]) > 1:
        drawings["devices"] = partial(plots.contributions, metrics)
    tested = dict.fromkeys(classes, 0)
    for true, _, count in metrics["confusion"] or ():
        tested[true] += count
    return write_page(
        folder,
        "run.html",
        task,
        drawings | scene_drawings(folder),
        m=metrics,
        tested=tested,
        baselines=wording.forecast_lines(metrics),
        bottlenecks=wording.bottleneck_lines(metrics),
        left_out=read_table(folder / "left-out.csv").head(MOST_LEFT_OUT_SHOWN).to_dict("records"),
        settings=(folder / "experiment.toml").read_text(encoding="utf-8"),
    )


def tested_windows(folder: Path) -> pd.DataFrame:
    """A run's predictions, each with its true `label`."""
    table = read_table(folder / "predictions.csv")
    table["label"] = read_table(folder / "samples.csv").query("part == 'test'")["label"].to_numpy()
    values = ("p_background",) if "p_background" in table else ("prediction", "lower", "upper", "label")
    return _numbers(table, "time", *values)


def _numbers(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return table.assign(**{name: pd.to_numeric(table[name]) for name in columns if name in table})


def scene_drawings(folder: Path) -> dict[str, Callable[[], Figure]]:
    """The room and its examples, if the folder's samples were simulated."""
    if not (path := folder / EXAMPLES).exists():
        return {}
    with np.load(path) as file:
        scene = dict(file)
    drawings = (
        ("room", scene_plots.room, "room_m"),
        ("spectrograms", radar_plots.examples, "power_db/0/0"),
        ("power", scene_plots.power, "power"),
        ("depths", scene_plots.depths, "depth_mm/0"),
    )
    return {name: partial(draw, scene) for name, draw, needed in drawings if needed in scene}


def histories_of(folder: Path, trials: pd.DataFrame) -> dict[str, list[pd.DataFrame]]:
    return {
        str(recipe): [pd.read_csv(folder / trial / "history.csv") for trial in runs["folder"]]
        for recipe, runs in trials.groupby(wording.schemes(trials), sort=False)
    }


def write_page(
    folder: Path, template: str, task: str, drawings: Mapping[str, Callable[[], Figure]], **values: object
) -> Path:
    pages = Environment(
        loader=PackageLoader("splitsense.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "figure": wording.figure_format(task),
        "number": wording.number,
        "scaled": wording.scaled,
        "duration": wording.duration,
        "joules": wording.joules,
        "delay": wording.delay,
        "headline": wording.headline,
    }
    pictures = {name: _render(draw, folder / "plots" / f"{name}.pdf") for name, draw in drawings.items()}
    page = pages.get_template(template).render(
        plots=pictures, metric=wording.metric_of(task), metric_name=wording.metric_name(task), **values
    )
    write_bytes(folder / "report.html", page.encode())
    return folder / "report.html"


@contextmanager
def _style() -> Iterator[None]:
    with matplotlib.rc_context(plots.STYLE), warnings.catch_warnings():
        # On the page the browser sets the text, in any script.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def write_picture(path: Path, draw: Callable[[], Figure]) -> None:
    with _style(), writing(path) as file:
        draw().savefig(file, format="png", dpi=130)


def _render(draw: Callable[[], Figure], pdf: Path) -> str:
    """Write the plot as PDF, and return it as an address that holds its SVG."""
    with _style():
        figure = draw()
        figure.savefig(document := io.BytesIO(), format="pdf", dpi=200, metadata={"CreationDate": None})
        figure.set_layout_engine("none")
        figure.savefig(picture := io.BytesIO(), format="svg", dpi=200, metadata={"Date": None})
    write_bytes(pdf, document.getvalue())
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
