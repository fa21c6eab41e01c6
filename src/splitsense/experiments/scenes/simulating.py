"""`simulate`: a scene's samples as a data folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from splitsense.errors import InputError
from splitsense.experiments.job import RUNS, make_job
from splitsense.experiments.reading import warn_of
from splitsense.experiments.scenes.simulated import SimulatedFolder
from splitsense.experiments.workers import Workers
from splitsense.progress import Progress, silent
from splitsense.settings.options import PathName


def simulate(
    source: PathName,
    out: PathName,
    *,
    samples: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    cluster: object = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> Path:
    """Write a scene's samples as a data folder. The same call resumes; one with more `samples` adds them."""
    given = {
        key: value for key, value in (("scene.samples", samples), ("scene.seed", seed)) if value is not None
    }
    job = make_job(source, {"settings": {**(settings or {}), **given}})
    if not job.experiment.scene.kind:
        raise InputError(f"{source} describes no scene. Use a bundled one, or set kind under [scene].")

    from splitsense.experiments.scenes.writing import write_samples

    folder = write_samples(job.experiment, Path(out).expanduser(), RUNS, Workers(jobs, cluster), progress)
    warn_of([], SimulatedFolder(folder).facts["notes"])
    return folder.resolve()
