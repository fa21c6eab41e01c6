"""A finished run: its figures, and predictions from its weights."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from splitsense.data import matching
from splitsense.data.labels import natural_order
from splitsense.data.records import Catalog, Record, array_records
from splitsense.errors import InputError, some
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.job import Job, trained_forms
from splitsense.experiments.reading import find_samples, warn_of
from splitsense.progress import Progress, silent
from splitsense.settings.files import update
from splitsense.settings.options import Options, PathName, option_values
from splitsense.settings.parts import Parts
from splitsense.settings.schema import Experiment
from splitsense.storage import read_json, write_table

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("splitsense")
NewData = PathName | Mapping[str, ArrayLike] | Sequence[Record]
_LABEL_TYPES: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": "True".__eq__}


@dataclass(frozen=True)
class Run:
    folder: Path
    parts: Parts = field(default_factory=Parts, repr=False)
    scratch: "TemporaryDirectory[str] | None" = field(default=None, repr=False)

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / "metrics.json")

    @property
    def experiment(self) -> Experiment:
        return RunFolder(self.folder).experiment()

    @property
    def history(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.read_csv(self.folder / "history.csv")

    def report(self) -> Path:
        """Write `report.html` and the plots anew."""
        from splitsense.report.pages import write_run_report

        return write_run_report(self.folder, self.metrics)

    def save(self, out: PathName) -> "Run":
        """Copy the run to a new folder, with its report."""
        target = Path(out).expanduser().resolve()
        if target.exists():
            raise InputError(f"{out} exists already. Choose another folder.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".") as staging:
            copy = Run(shutil.copytree(self.folder, Path(staging, "run")))
            copy.report()
            copy.folder.rename(target)
        return Run(target, self.parts)

    def predict(
        self,
        data: NewData,
        *,
        out: PathName | None = None,
        progress: Progress = silent,
        **options: Unpack[Options],
    ) -> "pd.DataFrame":
        """One row a sample: `id`, `prediction` and class probabilities. Any devices may be missing.

        A sample that no device could read or send keeps its row, with an empty prediction. Recordings
        give one row a window, with the `time` that it predicts.
        """
        if out is not None and Path(out).resolve() in (self.folder / name for name in _RUN_TABLES):
            raise InputError(f"{out} belongs to the finished run. Choose another --out.")
        job, ids = self._job(data, options)
        catalog = _known_devices(find_samples(job), job)
        ids = ids or sorted(
            {sample for found in catalog.sources.values() for sample in found}, key=natural_order
        )
        samples = matching.open_samples(catalog, job.experiment, job.forms, progress)
        warn_of(samples.left_out)
        if job.experiment.windowed:
            from splitsense.experiments.windowing import every_window

            ids, moments = every_window(samples, job.experiment)
            table = self._answer(job, samples, ids, moments.columns()).reset_index(drop=True)
            if len(table) < len(ids):
                log.warning(
                    "%d windows have no row: no device could read or send them.", len(ids) - len(table)
                )
        elif len(
            table := self._answer(job, samples, samples.ids, {"id": np.array(samples.ids, object)})
        ) < len(ids):
            log.warning(
                "%d samples have no prediction: no device could read or send them.", len(ids) - len(table)
            )
            table = table.set_index("id").reindex(ids).reset_index()
        if out is not None:
            write_table(Path(out).expanduser(), table)
        return table

    def _job(self, data: NewData, options: Options) -> tuple[Job, list[str]]:
        """The run's own job, turned to new data; and the ids, where the data is arrays."""
        parts = replace(self.parts, given=dict(self.parts.given))
        values: dict[str, Any] = {
            "data.devices": None,
            "data.complete_only": False,
            "data.labels": None,
            "link.faded": [],
            "threads": None,
            "accelerator": "auto",
        }
        records, ids = None, []
        if isinstance(data, Mapping):
            records = list(array_records(data))
            ids = [str(row) for row in range(len(np.asarray(next(iter(data.values())))))]
        elif isinstance(data, Sequence) and not isinstance(data, str):
            records = list(data)
        experiment = update(self.experiment, values | parts.adopt(option_values(options)))
        if records is None:
            experiment = update(experiment, {"data.folder": data})
        forms = trained_forms(RunFolder(self.folder))
        return Job("", experiment, parts, experiment.data.folder, records, forms=forms, predicting=True), ids

    def _answer(
        self, job: Job, samples: matching.Samples, ids: list[str], columns: Mapping[str, Any]
    ) -> "pd.DataFrame":
        from splitsense.experiments.runs.parties import assemble, torch_settings
        from splitsense.experiments.runs.scoring import prediction_table
        from splitsense.learning.checkpoints import read_state
        from splitsense.learning.coordinator import stored_model
        from splitsense.learning.session import Roster

        folder = RunFolder(self.folder)
        objective, _ = stored_model(read_state(folder.party()[0]))
        with torch_settings(job.experiment):
            roster = Roster(ids, 0, np.empty(0))
            coordinator, _ = assemble(job, samples.stores, roster, objective, folder, folder)
            estimates, [answers] = coordinator.answer(np.arange(len(ids)), [list(samples.stores)])
        table = prediction_table(columns, estimates, objective)
        if objective.classes:
            table["prediction"] = table["prediction"].map(_LABEL_TYPES[folder.facts["label_type"]])
        return table[answers.heard]


_RUN_TABLES = (
    "predictions.csv",
    "history.csv",
    "samples.csv",
    "left-out.csv",
    "events.csv",
    "metrics.json",
    "run.json",
)


def _known_devices(catalog: Catalog, job: Job) -> Catalog:
    """Keep the devices that the model knows and that have samples."""
    usable = [name for name, sources in catalog.sources.items() if sources and name in job.forms]
    if not usable:
        raise InputError(
            f"{catalog.origin} has no samples of the model's devices ({some(job.forms, 8)}); "
            f"it has {some(catalog.sources, 8)}."
        )
    if unknown := [name for name in catalog.sources if name not in job.forms]:
        log.warning("Not used: %s. The model knows %s.", some(unknown), some(job.forms, 8))
    matching.choose_devices(catalog, usable)
    try:
        matching.require_common_ids(catalog)
    except InputError as doubt:
        # Each device may have seen other events, which is no reason not to predict.
        log.warning("%s", doubt)
    return catalog


def load(folder: PathName) -> Run:
    """Open a finished run."""
    RunFolder(path := Path(folder).expanduser()).require_finished()
    return Run(path.resolve())


def predict(
    run: PathName,
    data: NewData,
    *,
    out: PathName | None = None,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> "pd.DataFrame":
    """`Run.predict`, for a run or its folder."""
    return (run if isinstance(run, Run) else load(run)).predict(data, out=out, progress=progress, **options)
