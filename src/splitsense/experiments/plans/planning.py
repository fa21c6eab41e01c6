"""`plan`: the most accurate setting that keeps to the limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from splitsense.data.records import Record
from splitsense.errors import InputError, suggest
from splitsense.experiments.job import RUNS, make_job, supplied
from splitsense.experiments.reading import read_dataset, warn_of
from splitsense.experiments.studies.trials import FORMAT, Study
from splitsense.experiments.workers import Workers, kept
from splitsense.progress import Progress, silent
from splitsense.settings.files import to_toml
from splitsense.settings.options import Options, PathName, option_values
from splitsense.settings.recipes import Values
from splitsense.settings.schema import Experiment
from splitsense.storage import file_name, locked, write_bytes, write_json, write_table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Plan:
    folder: Path
    settings: Values
    """What was chosen, as `run` and `fit` take it."""
    figures: Mapping[str, Any]
    """As in `plan.json`."""
    candidates: "pd.DataFrame"
    """One row a short run, as in `candidates.csv`."""

    def __fspath__(self) -> str:
        """`run` takes the plan of a folder or a scene as its source."""
        return str(self.folder / "experiment.toml")


def plan(
    source: PathName | Sequence[Record],
    *,
    latency_s: float | None = None,
    training_s: float | None = None,
    airtime_s: float | None = None,
    energy_j: float | None = None,
    memory_bytes: float | None = None,
    keep: str | Sequence[str] | None = None,
    jobs: int | None = None,
    cluster: object = None,
    out: PathName | None = None,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Plan:
    """Choose the sensors, and each one's split point, encoder size and bits, and write an experiment file.

    If nothing keeps to the limits, the error says which binds. Short runs in `out` are kept, so the same
    call again does only what is missing.
    """
    given = {"latency_s": latency_s, "training_s": training_s, "airtime_s": airtime_s, "energy_j": energy_j}
    wanted = {f"plan.{key}": v for key, v in {**given, "memory_bytes": memory_bytes, "keep": keep}.items()}
    values = option_values(options) | {key: value for key, value in wanted.items() if value is not None}
    job = make_job(source, {"settings": values})
    folder = Path(out).expanduser() if out is not None else RUNS / file_name(f"{job.name}-plan")
    study = Study(folder, Workers(jobs, cluster), progress, "plan")
    if job.experiment.start_from:
        raise InputError("A run that continues another keeps its networks, so there is nothing to plan.")
    if isinstance(source, str | Path | Plan) and Path(source).resolve().parent == folder.resolve():
        raise InputError(f"{Path(source)} would be replaced by the new plan. Choose another --out.")
    job = supplied(job, progress, study.workers)
    decided, dataset = read_dataset(job, progress)
    warn_of(dataset.left_out, dataset.notes)
    keep = _kept_devices(decided.experiment, list(dataset.samples.stores))

    from splitsense.experiments.plans.searching import Search
    from splitsense.report.plan import write_plan_report

    search = Search(replace(job, outranked={}), decided, dataset, keep, study)
    study.mark()
    with locked(folder):
        try:
            outcome = search.run()
        finally:
            kept.clear()
        beside = str(job.parts.folders[-1]) if job.code and job.parts.folders[-1] != Path.cwd() else None
        figures = {"format": FORMAT, "name": job.name, "own_parts_in": beside} | outcome.figures
        write_bytes(folder / "experiment.toml", to_toml(outcome.experiment).encode())
        write_table(folder / "candidates.csv", outcome.candidates)
        write_plan_report(folder, figures, outcome.candidates)
        write_json(folder / "plan.json", figures)
    return Plan(folder.resolve(), outcome.settings, figures, outcome.candidates)


def _kept_devices(experiment: Experiment, devices: list[str]) -> list[str]:
    keep = experiment.plan.keep or []
    for name in keep:
        if name not in (*devices, "all"):
            raise InputError(f"Setting plan.keep: there is no device '{name}'. {suggest(name, devices)}")
    everyone = "all" in keep and "all" not in devices
    return [name for name in devices if everyone or name in (*keep, experiment.coordinator)]
