"""The runs of a study: finishing those that are missing, and gathering their figures."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from splitsense.data.records import LeftOut
from splitsense.errors import InputError, some
from splitsense.experiments.folder import RunFolder, holds_files
from splitsense.experiments.job import Job
from splitsense.experiments.reading import warn_of
from splitsense.experiments.studies.portage import files_of, read_on_worker
from splitsense.experiments.workers import Here, Workers, kept
from splitsense.progress import Progress, silent
from splitsense.settings.files import update
from splitsense.storage import locked, read_facts, read_json, read_table, write_json

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("splitsense")

FORMAT = 1
"""Of a comparison's or a plan's own files. Their runs have theirs."""
MAX_TRIALS = 10_000
MOST_NOTES = 5
_NOT_IN_TABLE = ("format", "name", "classes", "recall", "confusion", "notes")


@dataclass(frozen=True)
class Study:
    """A folder of many runs, and who does them."""

    folder: Path
    workers: Workers
    progress: Progress
    kind: str = "comparison"

    def __post_init__(self) -> None:
        if (marker := self.folder / f"{self.kind}.json").exists():
            read_facts(marker, FORMAT)
        elif holds_files(self.folder):
            raise InputError(f"{self.folder} exists and is not a {self.kind}'s folder. Choose another --out.")

    def mark(self) -> None:
        """So that the same command may go on in it."""
        if not (marker := self.folder / f"{self.kind}.json").exists():
            write_json(marker, {"format": FORMAT})
        (self.folder / "trials").mkdir(exist_ok=True)

    def place(self, name: str) -> Path:
        return self.folder.resolve() / "trials" / name


@dataclass(frozen=True)
class Trial:
    job: Job
    folder: Path
    varied: Mapping[str, object]
    """What sets it apart, besides its recipe and seed."""
    study: str = ""
    sharing: int = 1

    def __call__(self, here: Here) -> None:
        job, dataset = read_on_worker(self.job, here, self.study, self.sharing)
        # The last digits depend on the threads, which therefore must not depend on where a trial runs.
        job = replace(job, experiment=update(job.experiment, {"threads": job.experiment.threads or 1}))
        if not (folder := RunFolder(here(self.folder))).finished:
            from splitsense.experiments.runs.training import train

            train(job, dataset, folder, silent, report=False)
        elif difference := folder.difference(job.experiment, dataset.fingerprint()):
            raise InputError(f"{folder.path} holds a finished trial with {difference}. Choose another --out.")
        elif folder.facts["code"] != job.code:
            raise InputError(
                f"{folder.path} holds a trial of your own parts as they were. Choose another --out."
            )


def require_few(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise InputError(f"That makes {trials:,} trials; the limit is {MAX_TRIALS:,}.")


def run_trials(trials: Sequence[Trial], study: Study) -> "pd.DataFrame":
    """Finish every trial. Returns one row of figures for each."""
    import pandas as pd

    study.mark()
    token, missing = uuid4().hex, []
    with locked(study.folder):
        try:
            for trial in trials:
                if RunFolder(trial.folder).finished:
                    replace(trial, study=token)(Path)
                else:
                    missing.append(trial)
            processes, before = study.workers.processes(len(missing)), len(trials) - len(missing)
            if before:
                log.info("%d of the %d trials had finished before, and are kept.", before, len(trials))
            study.progress("Trials", before, len(trials))
            tasks = [replace(trial, study=token, sharing=processes) for trial in missing]
            found = study.workers.map(tasks, processes, files_of(t.job for t in tasks)) if tasks else ()
            for done, (number, _) in enumerate(found, before + 1):
                RunFolder(tasks[number].folder).drop_checkpoints()
                study.progress("Trials", done, len(trials))
        finally:
            kept.clear()
    leads, rows, left_out, notes = [], [], dict[LeftOut, None](), dict[str, list[str]]()
    for trial in trials:
        metrics = read_json(trial.folder / "metrics.json")
        figures = {key: value for key, value in metrics.items() if key not in _NOT_IN_TABLE}
        leads.append({"recipe": metrics["recipe"], "seed": metrics["seed"], **trial.varied})
        rows.append(figures | {"folder": f"trials/{trial.folder.name}"})
        for note in metrics["notes"]:
            notes.setdefault(note, []).append(trial.folder.name)
        if metrics["left_out"]:
            left_out |= dict.fromkeys(map(LeftOut._make, read_table(trial.folder / "left-out.csv").values))
    warn_of(list(left_out))
    for note, names in list(notes.items())[:MOST_NOTES]:
        log.warning("%s", note if len(names) == len(trials) else f"In {some(names)}: {note}")
    lead = pd.DataFrame(leads)
    return lead.join(pd.json_normalize(rows).drop(columns=lead.columns, errors="ignore"))
