"""The trials of the camera paper (Koda et al., arXiv:2007.08208)."""

import logging
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from splitsense.errors import InputError
from splitsense.experiments.job import Job, make_job
from splitsense.experiments.reading import find_labelled_samples
from splitsense.experiments.studies.trials import Study, Trial, run_trials
from splitsense.settings.files import update
from splitsense.settings.options import PathName
from splitsense.settings.recipes import Values
from splitsense.storage import file_name, write_table

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("splitsense")
SIZES = {"quick": (4, 12, 60), "": (16, 20, 900), "full": (64, 40, 1800)}
"""The convolutions' width, the pictures' side and the steps."""
CURVE_POINTS = 10
_INTERPOLATIONS = {"MmixInt": "mmixint", "MixInt": "mixint", "Disc": "disc"}
_FUSIONS = {"MmixAgg": "average", "ConcAgg": "concat"}


def reproduce_camera(
    source: PathName,
    first: Job,
    values: Values,
    size: str,
    repeats: int,
    study: Study,
) -> "pd.DataFrame":
    from splitsense.report import camera_paper as page

    if not (own := first.experiment.windows.device):
        raise InputError("The camera paper forecasts a device. Give --forecast, --look-back and --horizon.")
    if len(cameras := [name for name in find_labelled_samples(first)[1].sources if name != own]) < 2:
        raise InputError(
            f"The camera paper needs two cameras or more beside '{own}'; there are {len(cameras)}."
        )
    width, side, steps = SIZES[size]
    published = {
        "recipe": "hetslagg",
        "model.width": width,
        "data.picture_size": (side, side),
        "training.steps": steps,
    }
    published = {**published, "split.validation": 0, **values}
    singles = {f"{name} + RF": {"data.devices": [name, own]} for name in cameras}
    pairs = {
        f"{retiming} + {fusion}": {
            "model.interpolation": _INTERPOLATIONS[retiming],
            "model.fusion": _FUSIONS[fusion],
        }
        for retiming, fusion in list(product(_INTERPOLATIONS, _FUSIONS))[1:]
    }
    changes: dict[str, Values] = {page.PROPOSED: {}, page.AVERAGED: {"recipe": "hetslfedavg"}}
    changes |= pairs | singles | {page.ALONE: {"data.devices": [own]}}
    schemes = {name: published | changed for name, changed in changes.items()}
    # Settings of the network are meant for the paper's; lean sizes itself.
    schemes["lean"] = {key: value for key, value in values.items() if not key.startswith("model.")}
    trials = []
    for name, settings in schemes.items():
        job = replace(
            make_job(source, {"settings": {"training.test_curve": True} | settings}), folder=first.folder
        )
        every = max(1, (job.experiment.training.steps or 550) // CURVE_POINTS)
        for seed in range(job.experiment.seed, job.experiment.seed + repeats):
            trial = replace(
                job, experiment=update(job.experiment, {"seed": seed, "training.evaluate_every": every})
            )
            place = study.place(file_name(f"{name.replace(' + ', '-').replace(' ', '-')}-seed{seed}"))
            trials.append(Trial(trial, place, {"scheme": name}))
    if reduced := _reduction(trials[0].job):
        log.info("This run is reduced: %s. --full runs the paper's size.", reduced)
    write_table(study.folder / "trials.csv", table := run_trials(trials, study))
    page.write_camera_reproduction(
        study.folder, first.name, table, list(singles), bool(first.experiment.scene.kind), reduced
    )
    return table


def _reduction(job: Job) -> str:
    experiment = job.experiment
    used = (
        experiment.model.width,
        min(experiment.data.picture_size or [SIZES["full"][1]]),
        experiment.training.steps,
    )
    words = "{:,} filters, not {:,}", "pictures of {:,} pixels a side, not {:,}", "{:,} steps, not {:,}"
    return "; ".join(
        text.format(ours, theirs)
        for text, ours, theirs in zip(words, used, SIZES["full"], strict=True)
        if ours and ours < theirs
    )
