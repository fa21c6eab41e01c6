"""Each device's leaks, measured and written beside the run."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from splitsense.data.dataset import Dataset
from splitsense.data.records import caseless
from splitsense.experiments.audits import input_leaks, label_leaks
from splitsense.experiments.audits.probing import Probe
from splitsense.experiments.audits.reopening import SameData, reopen
from splitsense.experiments.audits.replaying import MOST_SAMPLES, Tap, replay
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.runs.parties import torch_settings
from splitsense.experiments.runs.trained import Run
from splitsense.learning.batches import repeats
from splitsense.learning.learner import seed_torch
from splitsense.progress import Progress
from splitsense.protocol.messages import Rows
from splitsense.report.audit import write_audit_report
from splitsense.report.audit_plots import Examples
from splitsense.seeds import derive, generator
from splitsense.settings.schema import Experiment
from splitsense.storage import write_json

FORMAT = 1
MOST_HELD_OUT = 500
FEWEST_HELD_OUT = 4
FEWEST_FITTED = 8
EXAMPLES = 6


def write_audit(run: Run, data: SameData | None, progress: Progress) -> Path:
    folder, metrics = RunFolder(run.folder), run.metrics
    label_leaks.sklearn("cluster")
    job, dataset = reopen(run, data, progress)
    experiment, devices, examples = job.experiment, {}, {}
    with TemporaryDirectory(prefix="splitsense-") as temporary, torch_settings(experiment):
        scratch = RunFolder(Path(temporary))
        steps, taps = replay(job, dataset, folder, scratch, metrics["steps"], progress)
        probe = Probe(job, dataset, folder, scratch)
        for done, (name, tap) in enumerate(taps.items()):
            progress("Auditing", done, len(taps))
            received = _received(tap, metrics["devices"][name])
            labels = {"received": received} | _labels(name, tap, probe, dataset, experiment.seed)
            inputs, examples[name] = _inputs(name, tap, probe, dataset, experiment.seed)
            devices[name] = {"labels": labels, "inputs": inputs}
            progress("Auditing", done + 1, len(taps))
    figures = {
        "format": FORMAT,
        **{key: metrics[key] for key in ("name", "recipe", "seed", "task")},
        "score": "balanced_accuracy" if dataset.labels.classes else "r2",
        "known_labels": label_leaks.KNOWN_A_CLASS if dataset.labels.classes else label_leaks.KNOWN_NUMBERS,
        "replayed_steps": steps,
        "devices": devices,
        "notes": _notes(taps, dataset, experiment),
    }
    write_audit_report(run.folder / "audit", figures, examples)
    write_json(run.folder / "audit" / "audit.json", figures)
    return run.folder / "audit"


def _received(tap: Tap, costs: Mapping[str, Any]) -> str:
    if tap.labels is not None:
        return "labels"
    if tap.gradients:
        return "gradients"
    # The replay is only the run's beginning, but the run counted all of it.
    return "other" if tap.got_weights or costs["downlink_bits_per_sample"] else "nothing"


def _some_of(rows: Rows, most: int, rng: np.random.Generator) -> Rows:
    return np.sort(rng.permutation(rows)[:most])


def _labels(name: str, tap: Tap, probe: Probe, dataset: Dataset, seed: int) -> dict[str, Any]:
    """Every kind of evidence is scored on the same samples, with the same labels known."""
    classes, truth = bool(dataset.labels.classes), dataset.labels.values
    rows = np.array(sorted(tap.gradients), np.int64)
    if not len(rows):
        rows = _some_of(probe.held(name, dataset.rows("train")), MOST_SAMPLES, generator(seed, "audit", name))
    rows = rows[label_leaks.scorable(truth[rows], classes)]
    found: dict[str, Any] = {"samples": len(rows)} | dict.fromkeys(
        ("chance", "own_data", "traffic", "encoder")
    )
    if len(rows):
        pairs = probe.pairs(name, rows)
        evidence = {"own_data": np.nan_to_num(pairs.inputs), "encoder": pairs.codes}
        if tap.gradients:
            evidence["traffic"] = np.stack([tap.gradients[row] for row in rows.tolist()])
        found["chance"] = 1 / len(np.unique(truth[rows])) if classes else 0.0
        for key, values in evidence.items():
            found[key] = label_leaks.recover(values, truth[rows], classes, derive(seed, "audit", name))
    if tap.labels is not None:
        sent, truth = tap.labels.astype(float), truth[: len(tap.labels)]
        # Numbers travel standardised.
        sent = sent if classes else truth.mean() + sent * truth.std() / (sent.std() or 1)
        exact = round(label_leaks.score(sent, truth, classes), 6)
        found["traffic"] = {"no_labels": exact, "few_labels": exact}
    return found


def _inputs(
    name: str, tap: Tap, probe: Probe, dataset: Dataset, seed: int
) -> tuple[dict[str, Any], Examples | None]:
    rng = generator(seed, "audit", name, "inputs")
    fitted = probe.held(name, dataset.rows("train"))
    scored = probe.held(name, np.arange(dataset.sizes["train"], len(dataset.ids)))
    if len(scored) < FEWEST_HELD_OUT:
        # Neighbouring windows share readings, so they are cut apart in time.
        order = fitted if dataset.moments else rng.permutation(fitted)
        fitted, scored = np.split(order, [len(order) * 4 // 5])
    fitted, scored = _some_of(fitted, MOST_SAMPLES, rng), _some_of(scored, MOST_HELD_OUT, rng)
    found: dict[str, Any] = {
        "sent": "weights" if tap.sent_weights else "codes",
        "fitted_samples": len(fitted),
        "held_out_samples": len(scored),
        "linear_r2": None,
        "trained_r2": None,
    }
    new = probe.pairs(name, scored) if len(scored) else None
    if new and new.raw is not None:
        found |= {"sent": "raw", "fitted_samples": 0}
        rebuilt = {"linear": new.raw, "trained": new.raw}
    elif new and len(fitted) >= FEWEST_FITTED and len(scored) >= FEWEST_HELD_OUT:
        known = probe.pairs(name, fitted)
        seed_torch(torch.device("cpu"), seed, "audit", name)
        rebuilt = input_leaks.rebuild(known.codes, known.inputs, new.codes)
    else:
        return found, None
    found |= {f"{key}_r2": input_leaks.explained(values, new.inputs) for key, values in rebuilt.items()}
    shown = np.linspace(0, len(scored) - 1, min(EXAMPLES, len(scored))).astype(int)
    versions = {"original": new.inputs} | (rebuilt if new.raw is None else {"received": new.raw})
    return found, {key: values[shown].reshape(-1, *new.shape) for key, values in versions.items()}


def _notes(taps: Mapping[str, Tap], dataset: Dataset, experiment: Experiment) -> list[str]:
    """What gives labels away beside the measured traffic, and where the replay is not the run."""
    notes, count, labels = [], dataset.sizes["train"], dataset.labels
    if taps and labels.classes:
        ids = next(iter(taps.values())).ids[:count]
        folders = [[caseless(part) for part in sample.split("/")[:-1]] for sample in ids]
        if (
            sum(caseless(text) in parts for text, parts in zip(labels.text, folders, strict=False))
            > count / 2
        ):
            notes.append(
                "The sample ids name their class, so every device has the labels already. The figures say "
                "what would leak with ids that do not."
            )
        asked = repeats(labels.values[:count].astype(np.int64), experiment.training.balance)
        if np.ptp(asked) and any(tap.asked_in_steps for tap in taps.values()):
            notes.append(
                "Samples of rare classes are asked for more often (training.balance), which a device can "
                "count. That is not in the figures."
            )
    if taps and experiment.training.callback:
        notes.append("The run's callback was not replayed: every device took part in every step.")
    return notes
