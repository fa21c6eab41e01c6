"""The page that sets a reproduction beside the camera paper (Koda et al., arXiv:2007.08208)."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from splitsense.report import plots, time_plots, wording
from splitsense.report.pages import histories_of, scene_drawings, tested_windows, write_page
from splitsense.storage import write_table

PROPOSED, AVERAGED, ALONE, MIXED, JOINED = (
    "HetSLAgg",
    "HetSLFedAvg",
    "RF only",
    "MixInt + MmixAgg",
    "MmixInt + ConcAgg",
)
"""HetSLAgg is MmixInt + MmixAgg."""
_PUBLISHED_RMSE = {PROPOSED: "3.0", AVERAGED: "about 4.5", ALONE: "5.4"}
_ONE_CAMERA_RMSE = "3.6"
_COSTS = (
    ("rmse", "test RMSE"),
    ("upload_kbit", "upload a sample (kbit)"),
    ("cameras_uj", "cameras (µJ)"),
    ("station_uj", "base station (µJ)"),
)


def with_costs(trials: pd.DataFrame) -> pd.DataFrame:
    """Over all cameras, for one prediction. Sensing is left out, as it is the same under every scheme."""
    return trials.assign(
        elapsed_seconds=trials["train_seconds"] + trials["airtime_seconds"],
        upload_kbit=trials.filter(regex=r"^devices\..*\.uplink_bits_per_sample$").sum(axis=1) / 1e3,
        cameras_uj=1e6 * wording.working_energy(trials, r"devices\..*"),
        station_uj=1e6 * wording.working_energy(trials, "coordinator"),
    )


def findings(trials: pd.DataFrame, singles: Sequence[str]) -> pd.DataFrame:
    """Each of the paper's comparisons, as a change from the baseline to HetSLAgg."""
    means = trials.groupby("scheme")[[*dict(_COSTS), "elapsed_seconds"]].mean()
    best = str(means.loc[list(singles), "rmse"].idxmin())
    claims = (
        ("RMSE", ALONE, "rmse", "−44%"),
        ("RMSE", best, "rmse", "−17%"),
        ("RMSE", AVERAGED, "rmse", "−33%"),
        ("upload", MIXED, "upload_kbit", "over 20% less"),
        ("cameras' energy", MIXED, "cameras_uj", "over 20% less"),
        ("RMSE", MIXED, "rmse", "no higher"),
        ("base station's energy", JOINED, "station_uj", "−27%"),
        ("RMSE", JOINED, "rmse", "about +1%"),
        ("training time", JOINED, "elapsed_seconds", "shorter"),
    )
    rows = [
        (figure, baseline, published, means[column][PROPOSED] / means[column][baseline] - 1)
        for figure, baseline, column, published in claims
    ]
    return pd.DataFrame(rows, columns=["figure", "against", "published", "ours"])


def write_camera_reproduction(
    folder: Path, name: str, trials: pd.DataFrame, singles: Sequence[str], simulated: bool, reduced: str
) -> Path:
    """`singles` are the schemes with one camera. `reduced` says what is smaller than in the paper."""
    trials = with_costs(trials)
    histories = histories_of(folder, trials)
    schemes = [PROPOSED, AVERAGED, *singles, ALONE, "lean"]
    pairs = [PROPOSED, *(scheme for scheme in histories if scheme not in schemes), "lean"]
    first = trials.drop_duplicates("scheme").set_index("scheme")["folder"]
    traces = {scheme: tested_windows(folder / first[scheme]) for scheme in (PROPOSED, ALONE, "lean")}
    drawings: dict[str, Callable[[], Figure]] = {
        f"curve-{title}": partial(
            plots.curves, {s: histories[s] for s in shown}, "forecast", "elapsed_seconds", part="test"
        )
        for title, shown in (("schemes", schemes), ("pairs", pairs))
    }
    drawings["forecast"] = partial(time_plots.forecasts, traces, "received power")
    drawings["pairs"] = partial(time_plots.bars, trials[trials["scheme"].isin(pairs)], _COSTS)
    published = _PUBLISHED_RMSE | dict.fromkeys(singles, _ONE_CAMERA_RMSE)
    write_table(folder / "findings.csv", compared := findings(trials, singles))
    header, rows = wording.comparison_table(trials)
    return write_page(
        folder,
        "camera_paper.html",
        "forecast",
        drawings | scene_drawings(folder),
        name=name,
        simulated=simulated,
        reduced=reduced,
        header=[*header, "RMSE in the paper"],
        rows=[[*row, published.get(row[0], wording.NONE)] for row in rows],
        baselines=wording.baselines(trials),
        findings=compared.to_dict("records"),
        costs=trials.groupby("scheme", sort=False)[list(dict(_COSTS))].mean().loc[pairs].to_dict("index"),
        first=trials.iloc[0],
    )
