"""`audit`: what a finished run's recipe gives away, measured on the run itself."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from splitsense.errors import InputError, some
from splitsense.experiments.audits.reopening import SameData
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.runs.trained import Run, load
from splitsense.progress import Progress, silent
from splitsense.settings.options import PathName
from splitsense.storage import read_json


@dataclass(frozen=True)
class Audit:
    folder: Path
    run: Run = field(repr=False)
    """Held so that a run in a temporary folder lives as long as its audit."""

    @property
    def figures(self) -> dict[str, Any]:
        return read_json(self.folder / "audit.json")


def audit(run: PathName, data: SameData | None = None, progress: Progress = silent) -> Audit:
    """Measure what each device learns of the labels, and the coordinator of each device's inputs.

    `data` is needed if the run's data has moved, or was arrays: then `(views, y)`, or the records.
    The figures and a report go to the folder `audit` in the run.
    """
    run = run if isinstance(run, Run) else load(run)
    folder, metrics = RunFolder(run.folder), run.metrics
    if missing := [name for name in metrics["devices"] if not folder.party(name)[0].exists()]:
        raise InputError(
            f"{run.folder} lacks the weights of {some(missing)}, as after a run across a network. An audit "
            "needs every party's weights and data: repeat the run on one machine, and audit that."
        )

    from splitsense.experiments.audits.measuring import write_audit

    return Audit(write_audit(run, data, progress), run)
