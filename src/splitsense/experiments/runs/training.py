"""One run, from divided data to a finished run folder."""

import logging
from dataclasses import replace
from functools import partial

import pandas as pd

from splitsense.data.dataset import Dataset
from splitsense.data.records import LeftOut
from splitsense.errors import InputError
from splitsense.experiments.folder import FORMAT, RunFolder
from splitsense.experiments.job import Job, copy_examples
from splitsense.experiments.runs import scoring
from splitsense.experiments.runs.costs import run_costs
from splitsense.experiments.runs.parties import assemble, default_threads, torch_settings
from splitsense.learning.checkpoints import read_state
from splitsense.learning.coordinator import Coordinator, stored_model
from splitsense.learning.device import Device
from splitsense.learning.objective import Objective
from splitsense.learning.session import Roster
from splitsense.progress import Progress
from splitsense.settings.files import update
from splitsense.storage import locked, write_bytes, write_json, write_table

log = logging.getLogger("splitsense")
SILENCE_WORTH_A_NOTE = 0.05


def with_threads(job: Job, folder: RunFolder) -> Job:
    """Fix the thread count, on which the last digits depend. A resumed run keeps the one it had."""
    begun = folder.interrupted or folder.finished
    threads = job.experiment.threads or (folder.experiment().threads if begun else default_threads())
    return replace(job, experiment=update(job.experiment, {"threads": threads}))


def prepare(job: Job, dataset: Dataset, folder: RunFolder) -> tuple[Coordinator, dict[str, Device]]:
    """The parties, ready to train on the data set."""
    labels, training = dataset.labels, dataset.sizes["train"]
    known = labels.values[: training + dataset.sizes["validation"]].copy()
    roster = Roster(dataset.ids, training, known, dataset.moments.others if dataset.moments else None)
    objective = Objective.of(labels.task, labels.classes, roster.labels[:training], job.experiment.coverage)
    earlier = RunFolder(job.experiment.start_from) if job.experiment.start_from else None
    if earlier and not labels.classes:
        # The trained head speaks in the earlier run's units.
        objective, _ = stored_model(read_state(earlier.party()[0]))
    return assemble(job, dataset.samples.stores, roster, objective, folder, earlier)


def train(job: Job, dataset: Dataset, folder: RunFolder, progress: Progress, report: bool) -> list[str]:
    """Train, or resume, and test. The folder counts as finished only once everything is in it.

    Returns what the user should be told, beyond the data set's notes.
    """
    experiment, fingerprint = job.experiment, dataset.fingerprint()
    name = experiment.training.callback
    callback = job.parts.find("training.callback", name, {}) if name else None
    with torch_settings(experiment):
        coordinator, _ = prepare(job, dataset, folder)
        with locked(folder.path):
            folder.require_free(overwrite=False)
            if not folder.interrupted:
                folder.drop_checkpoints()
            elif difference := folder.difference(experiment, fingerprint):
                raise InputError(
                    f"{folder.path} holds an interrupted run with {difference}. Repeat its command to resume "
                    f"it, or choose another --out{'' if job.link else ', or pass --overwrite'}."
                )
            else:
                log.info("Resuming the run in %s.", folder.path)
            folder.begin(experiment, fingerprint, job.label_type, job.code)
            watch = (
                partial(scoring.test_point, coordinator, dataset) if experiment.training.test_curve else dict
            )
            coordinator.train(callback, progress, watch)
            notes = _conclude(job, dataset, folder, coordinator, report)
            folder.drop_checkpoints()
    return notes


def _conclude(
    job: Job, dataset: Dataset, folder: RunFolder, coordinator: Coordinator, report: bool
) -> list[str]:
    experiment = job.experiment
    notes = scoring.choose_threshold(coordinator, dataset)
    away = coordinator.save()
    if experiment.start_from:
        for name in job.forms.keys() - dataset.samples.stores.keys():
            write_bytes(folder.party(name)[0], RunFolder(experiment.start_from).party(name)[0].read_bytes())
    tables, figures = scoring.evaluate(coordinator, dataset)
    notes += [
        f"{name} was away at the end: it has no final weights, and no part in the test." for name in away
    ]
    if figures["unanswered"]:
        notes.append(
            f"No device was heard for {figures['unanswered']} test samples; they got the baseline's answer."
        )
    for name, account in coordinator.switchboard.ledger.devices.items():
        if account.silent_steps > SILENCE_WORTH_A_NOTE * coordinator.journal.step * (not job.link):
            notes.append(
                f"{name} was not heard in {account.silent_steps:,} of {coordinator.journal.step:,} steps."
            )
    copy_examples(job, folder.path)
    metrics = {
        "format": FORMAT,
        "name": job.name,
        "recipe": experiment.recipe,
        "seed": experiment.seed,
        "epsilon": experiment.privacy.epsilon if experiment.training.scheme == "flipped" else None,
        "task": dataset.labels.task,
        "steps": coordinator.journal.step,
        "batch_size": experiment.training.batch_size,
        **{f"{part}_samples": size for part, size in dataset.sizes.items()},
        **figures,
        **run_costs(coordinator, dataset),
        "left_out": len(dataset.left_out),
        "notes": [*dataset.notes, *notes],
    }
    groups = [dataset.groups.get(sample, "") for sample in dataset.ids]
    tables |= {
        "history": pd.DataFrame(coordinator.journal.history),
        "samples": pd.DataFrame(
            dataset.columns() | {"part": dataset.parts, "label": dataset.labels.text, "group": groups}
        ),
        "left-out": pd.DataFrame(dataset.left_out, columns=list(LeftOut._fields)),
    }
    if not dataset.labels.classes:
        tables["samples"]["label"] = dataset.labels.values
    for name, table in tables.items():
        write_table(folder.path / f"{name}.csv", table)
    if report:
        from splitsense.report.pages import write_run_report

        write_run_report(folder.path, metrics)
    write_json(folder.path / "metrics.json", metrics)
    return notes
