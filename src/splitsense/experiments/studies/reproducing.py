"""`reproduce`: a paper's figures, beside its own values and `lean`."""

from pathlib import Path
from typing import Unpack

from splitsense.errors import InputError, suggest
from splitsense.experiments.job import RUNS, copy_examples, make_job, supplied
from splitsense.experiments.studies.camera_paper import reproduce_camera
from splitsense.experiments.studies.comparing import Comparison, require_repeats
from splitsense.experiments.studies.radar_paper import reproduce_radar
from splitsense.experiments.studies.trials import Study
from splitsense.experiments.workers import Workers
from splitsense.progress import Progress, silent
from splitsense.settings.options import Options, PathName, option_values
from splitsense.settings.recipes import Values
from splitsense.storage import file_name

_SCENES = {"radar": "radar-room", "camera": "camera-link"}
_REPEATS = {"radar": 12, "camera": 3}
QUICK_REPEATS = 2
PAPER_RECEIVER = {
    "spectrogram.declutter": "svd",
    "spectrogram.picture_size": (42, 42),
    "spectrogram.range_db": 0,
}


def reproduce(
    paper: str,
    data: PathName | None = None,
    *,
    repeats: int | None = None,
    quick: bool = False,
    full: bool = False,
    jobs: int | None = None,
    cluster: object = None,
    out: PathName | None = None,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Comparison:
    """Run every scheme of the `radar` or the `camera` paper over its link: in its scene, or on `data`.

    The camera paper's network is reduced unless `full`. Finished trials in `out` are kept, so the same
    call again does only what is missing.
    """
    if paper not in _SCENES:
        raise InputError(f"There is no reproduction '{paper}'. {suggest(paper, _SCENES)}")
    if options.get("recipe"):
        raise InputError("A reproduction runs all of its paper's recipes. To choose some, use compare.")
    if quick and full:
        raise InputError("Give --quick or --full, not both.")
    source = data or _SCENES[paper]
    values: Values = {"link.kind": "isac" if paper == "radar" else "mmwave"}
    if data is None and paper == "radar":
        values = {**values, **PAPER_RECEIVER, "scene.samples": 1500 if quick else 15_000}
    elif data is None:
        # 2,880 windows to train on, as in the paper. Its test quarter is too short to rank close schemes.
        values |= {"scene.samples": 600 if quick else 2886, "scene.test_samples": 400 if quick else 4800}
    first = make_job(source, {"settings": (values := values | option_values(options))})
    repeats = (QUICK_REPEATS if quick else _REPEATS[paper]) if repeats is None else repeats
    size = "quick" if quick else "full" if full and paper == "camera" else ""
    folder = (
        RUNS / file_name(f"{first.name}-reproduction-{size}".rstrip("-"))
        if out is None
        else Path(out).expanduser()
    )
    require_repeats(repeats)
    study = Study(folder, Workers(jobs, cluster), progress)
    first = supplied(first, progress, study.workers)
    study.mark()
    copy_examples(first, folder)
    run = reproduce_radar if paper == "radar" else reproduce_camera
    return Comparison(folder.resolve(), run(source, first, values, size, repeats, study))
