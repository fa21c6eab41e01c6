"""The figures of a finished run: how well it predicts, and what each party spent."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from splitsense.data.dataset import Dataset
from splitsense.learning.coordinator import Coordinator
from splitsense.learning.objective import Objective, Values
from splitsense.protocol.messages import Rows


def prediction_table(ids: Sequence[str], estimates: Values, objective: Objective) -> pd.DataFrame:
    guesses = objective.guesses(estimates)
    if not objective.classes:
        return pd.DataFrame({"id": ids, "prediction": guesses})
    table = pd.DataFrame(estimates.round(6), columns=[f"p_{name}" for name in objective.classes])
    table.insert(0, "prediction", [objective.classes[int(guess)] for guess in guesses])
    table.insert(0, "id", list(ids))
    return table


def evaluate(coordinator: Coordinator, dataset: Dataset) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The test part's predictions and figures. Test labels are used here and nowhere else."""
    objective, devices = coordinator.session.objective, coordinator.switchboard.devices
    rows = np.arange(len(dataset.ids) - dataset.sizes["test"], len(dataset.ids))
    truth = dataset.labels.values[rows]
    without = {name: [other for other in devices if other != name] for name in devices}
    groups = [devices, *without.values(), *([name] for name in devices)]
    subsets = list({tuple(subset): None for group in groups for subset in coordinator.viewpoints(group)})
    estimates, found = coordinator.answer(rows, subsets)
    answers = dict(zip(subsets, found, strict=True))

    def pooled(group: Sequence[str]) -> tuple[Values, Rows]:
        return coordinator.pool([answers[tuple(subset)] for subset in coordinator.viewpoints(group)], rows)

    def score(group: Sequence[str]) -> float | None:
        if not group:
            return None
        guesses, counted = pooled(group)
        return objective.score(guesses, dataset.labels.values[counted])

    def score_alone(name: str) -> float | None:
        guesses, heard = answers[name,]
        return objective.score(guesses[heard], truth[heard])

    heard = np.any([answers[name,].heard for name in devices], axis=0)
    prior = objective.guesses(np.array([objective.prior]))
    figures: dict[str, Any] = {"accuracy": None, "rmse": None, objective.metric: score(devices)}
    figures |= {
        "baseline": objective.score(prior.repeat(len(rows)), truth),
        "validation": coordinator.journal.history[-1][f"validation_{objective.metric}"],
        "without": {name: score(without[name]) for name in devices},
        "alone": {name: score_alone(name) for name in devices},
        "unanswered": int((~heard).sum()),
        "classes": objective.classes or None,
    }
    figures |= dict.fromkeys(("balanced_accuracy", "recall", "confusion"))
    if objective.classes and len(rows):
        guesses, counted = pooled(devices)
        predicted = [objective.classes[int(guess)] for guess in guesses]
        figures |= _by_class([dataset.labels.text[row] for row in counted], predicted)
    return prediction_table([dataset.ids[row] for row in rows], estimates, objective), figures


def _by_class(truth: list[str], predicted: list[str]) -> dict[str, Any]:
    pairs = Counter(zip(truth, predicted, strict=True))
    recall = {name: pairs[name, name] / count for name, count in sorted(Counter(truth).items())}
    return {
        "balanced_accuracy": float(np.mean(list(recall.values()))) if recall else None,
        "recall": recall,
        "confusion": [[*pair, count] for pair, count in sorted(pairs.items())],
    }


def costs(coordinator: Coordinator, dataset: Dataset) -> dict[str, Any]:
    session, ledger, size = coordinator.session, coordinator.switchboard.ledger, coordinator.scheme.size
    trust, channel = coordinator.scheme.trust(), session.switchboard.link.channel(coordinator.journal.step)
    devices = {}
    for name, account in ledger.devices.items():
        ready = session.ready[name]
        devices[name] = {
            "input": str(dataset.samples.stores[name].form),
            "samples": int(session.holds[name].sum()),
            "parameters": ready.parameters,
            "operations_per_sample": ready.operations,
            "training_operations": ready.training_operations * account.samples,
            "uplink_bits_per_sample": account.uplink.bits_per_sample,
            "downlink_bits_per_sample": account.downlink.bits_per_sample,
            "uplink_bits": account.uplink.bits,
            "downlink_bits": account.downlink.bits,
            "uplink_seconds": account.uplink.seconds,
            "downlink_seconds": account.downlink.seconds,
            "silent_steps": account.silent_steps,
            "trust": trust.get(name),
            "snr_db": channel.get(name, {}).get("snr_db"),
        }
    return {
        "train_seconds": coordinator.journal.seconds,
        "airtime_seconds": ledger.airtime_s["training"],
        "setup_airtime_seconds": ledger.airtime_s["setup"],
        "evaluation_airtime_seconds": ledger.airtime_s["evaluation"],
        "devices": devices,
        "coordinator": {
            "device": session.experiment.coordinator,
            "parameters": size.parameters,
            "operations_per_sample": size.operations,
            "training_operations": size.training_operations * ledger.head_samples,
            "downlink_bits": ledger.downlink.bits,
            "downlink_seconds": ledger.downlink.seconds,
        },
    }
