"""The figures of a finished run: how well it predicts. Test labels are used here and nowhere else."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from splitsense.data.dataset import Dataset
from splitsense.experiments.runs import alarms
from splitsense.learning.coordinator import Answers, Coordinator
from splitsense.learning.objective import Objective, Values
from splitsense.links.air import AirLink
from splitsense.links.mixed import link_of
from splitsense.protocol.messages import Rows


def prediction_table(
    columns: Mapping[str, NDArray[Any]], estimates: Values, objective: Objective
) -> pd.DataFrame:
    """`columns` identify the samples."""
    table, guesses = pd.DataFrame(columns), objective.guesses(estimates)
    if not objective.classes:
        return table.assign(**dict(zip(("prediction", "lower", "upper"), estimates.T, strict=False)))
    table["prediction"] = [objective.classes[int(guess)] for guess in guesses]
    return table.join(pd.DataFrame(estimates.round(6), columns=[f"p_{name}" for name in objective.classes]))


def test_point(coordinator: Coordinator, dataset: Dataset) -> dict[str, float | None]:
    """The test figure while training goes on. It is only recorded: nothing is decided by it."""
    objective, rows = coordinator.session.objective, dataset.rows("test")
    _, answers = coordinator.answer(rows, coordinator.scheme.viewpoints(coordinator.switchboard.devices))
    guesses, counted = coordinator.pool(answers, rows)
    return {f"test_{objective.metric}": objective.score(guesses, dataset.labels.values[counted])}


def _scorer(coordinator: Coordinator, dataset: Dataset, part: str) -> alarms.Scorer:
    assert dataset.moments
    rows, moments = dataset.rows(part), dataset.moments
    return alarms.Scorer(
        [moments.recordings[row] for row in rows],
        moments.times[rows],
        moments.events,
        coordinator.session.objective.classes,
        coordinator.session.experiment.windows,
    )


def choose_threshold(coordinator: Coordinator, dataset: Dataset) -> list[str]:
    """For events, on the validation part. Returns a note if that has none."""
    if dataset.labels.task != "events":
        return []
    session, scorer = coordinator.session, _scorer(coordinator, dataset, "validation")
    estimates, _ = coordinator.answer(dataset.rows("validation"), [])
    session.objective = msgspec.structs.replace(session.objective, threshold=scorer.best_threshold(estimates))
    return (
        []
        if scorer.events
        else ["The validation part has no event, so the alarm threshold could not be chosen."]
    )


def evaluate(
    coordinator: Coordinator, dataset: Dataset, part: str = "test"
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """A part's tables and figures."""
    objective, devices = coordinator.session.objective, coordinator.switchboard.devices
    rows = dataset.rows(part)
    truth = dataset.labels.values[rows]
    without = {name: [other for other in devices if other != name] for name in devices}
    groups = [devices, *without.values(), *([name] for name in devices)]
    subsets = list(
        {tuple(subset): None for group in groups for subset in coordinator.scheme.viewpoints(group)}
    )
    estimates, found = _answer(coordinator, rows, subsets)
    answers = dict(zip(subsets, found, strict=True))

    def pooled(group: Sequence[str]) -> tuple[Values, Rows]:
        return coordinator.pool(
            [answers[tuple(subset)] for subset in coordinator.scheme.viewpoints(group)], rows
        )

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
    columns = {name: column[rows] for name, column in dataset.columns().items()}
    tables = {"predictions": prediction_table(columns, estimates, objective)}
    figures |= dict.fromkeys(("last_value_baseline", "interval", "events"))
    if dataset.moments and dataset.moments.last is not None:
        last = np.nan_to_num(dataset.moments.last[rows], nan=objective.prior[0])
        figures["last_value_baseline"] = objective.score(last, truth)
    if objective.bounds and len(rows):
        _, lower, upper = estimates.T
        figures["interval"] = {
            "level": coordinator.session.experiment.coverage,
            "coverage": float(np.mean((lower <= truth) & (truth <= upper))),
            "mean_width": float(np.mean(upper - lower)),
        }
    if objective.threshold is not None and len(rows):
        scorer = _scorer(coordinator, dataset, part)
        tables["events"] = outcomes = scorer.outcomes(objective.guesses(estimates))
        figures["events"] = scorer.figures(outcomes) | {"threshold": objective.threshold}
    return tables, figures


def _answer(
    coordinator: Coordinator, rows: Rows, subsets: Sequence[Sequence[str]]
) -> tuple[Values, list[Answers]]:
    """What the air has added up cannot be taken apart, so there each subset sends for itself."""
    estimates, found = coordinator.answer(rows, subsets)
    links = (link_of(coordinator.switchboard.link, name) for name in coordinator.switchboard.devices)
    if air := next((link for link in links if isinstance(link, AirLink)), None):
        for index, subset in enumerate(subsets):
            air.muted = set(air.endpoints) - set(subset)
            found[index] = coordinator.answer(rows, [subset])[1][0] if air.muted else found[index]
        air.muted = set()
    return estimates, found


def _by_class(truth: list[str], predicted: list[str]) -> dict[str, Any]:
    pairs = Counter(zip(truth, predicted, strict=True))
    recall = {name: pairs[name, name] / count for name, count in sorted(Counter(truth).items())}
    return {
        "balanced_accuracy": float(np.mean(list(recall.values()))) if recall else None,
        "recall": recall,
        "confusion": [[*pair, count] for pair, count in sorted(pairs.items())],
    }
