"""`estimate`: what a run would cost."""

from collections.abc import Sequence
from typing import Any, Unpack

from splitsense.data.records import Record
from splitsense.experiments.job import make_job, supplied
from splitsense.experiments.reading import read_dataset
from splitsense.progress import Progress, silent
from splitsense.settings.options import Options, PathName


def estimate(
    source: PathName | Sequence[Record], *, progress: Progress = silent, **options: Unpack[Options]
) -> dict[str, Any]:
    """What `run` would cost, under the keys of its metrics, without training.

    `step_seconds_here` is the wall time of a step on this machine, from a second of real ones.
    """
    job, dataset = read_dataset(supplied(make_job(source, options), progress), progress)

    from splitsense.experiments.plans.foreseeing import CostModel

    model = CostModel(job, dataset)
    return {
        "steps": job.experiment.training.steps,
        "step_seconds_here": model.step_seconds_here(),
    } | model.costs()
