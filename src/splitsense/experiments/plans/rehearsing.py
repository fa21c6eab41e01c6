"""Short runs that score a setting on validation samples. They never predict for a test sample."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from splitsense.experiments.folder import RunFolder
from splitsense.experiments.job import Job
from splitsense.experiments.runs import scoring
from splitsense.experiments.runs.parties import torch_settings
from splitsense.experiments.runs.training import prepare
from splitsense.experiments.studies.portage import files_of, read_on_worker
from splitsense.experiments.studies.trials import Study
from splitsense.experiments.workers import Here
from splitsense.progress import silent
from splitsense.settings.files import values_of
from splitsense.storage import read_json, write_json

SCORE = "score.json"


@dataclass(frozen=True)
class Rehearsal:
    job: Job
    folder: Path
    study: str
    sharing: int = 1

    def __call__(self, here: Here) -> None:
        job, dataset = read_on_worker(self.job, here, self.study, self.sharing)
        with TemporaryDirectory() as scratch, torch_settings(job.experiment):
            coordinator, _ = prepare(job, dataset, RunFolder(Path(scratch)))
            coordinator.train(None, silent)
            scoring.choose_threshold(coordinator, dataset)
            _, figures = scoring.evaluate(coordinator, dataset, "validation")
        # Nearly all windows are background, so plain accuracy would say little about events.
        metric = (
            "balanced_accuracy" if dataset.labels.task == "events" else coordinator.session.objective.metric
        )
        found = {
            "score": figures[metric],
            "without": figures["without"],
            "samples": dataset.sizes["validation"],
        }
        write_json(here(self.folder) / SCORE, found)


class Rehearsals:
    def __init__(self, study: Study, fingerprint: str) -> None:
        self._study, self._fingerprint, self.token = study, fingerprint, uuid4().hex

    def scores(self, stage: str, jobs: Sequence[Job]) -> list[Mapping[str, Any]]:
        """Those that an earlier call has left in the folder are not run again."""
        study, places = self._study, [self._study.place(self._name(job)) for job in jobs]
        missing = {
            place: job for place, job in zip(places, jobs, strict=True) if not (place / SCORE).exists()
        }
        # Here the same processes serve every round, and keep their samples.
        processes = study.workers.processes(jobs[0].experiment.plan.trials)
        tasks = [Rehearsal(job, place, self.token, processes) for place, job in missing.items()]
        study.progress(stage, 0, len(tasks))
        for done, _ in enumerate(study.workers.map(tasks, processes, files_of(jobs)) if tasks else (), 1):
            study.progress(stage, done, len(tasks))
        return [read_json(place / SCORE) for place in places]

    def _name(self, job: Job) -> str:
        values = {key: v for key, v in values_of(job.experiment).items() if not key.startswith("plan.")}
        return sha256(json.dumps([self._fingerprint, job.code, values], sort_keys=True).encode()).hexdigest()[
            :16
        ]
