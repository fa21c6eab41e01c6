"""A plan's search: prune by cost, try what is left in short runs, and the best of those in longer ones."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from splitsense.data.dataset import Dataset
from splitsense.data.matching import Samples
from splitsense.errors import InputError, some
from splitsense.experiments.job import Job
from splitsense.experiments.plans.choices import Choice, descent, spread, subsets
from splitsense.experiments.plans.foreseeing import CostModel
from splitsense.experiments.plans.limits import Costs, broken, figures_of, limits_of
from splitsense.experiments.plans.pricing import Prices
from splitsense.experiments.plans.rehearsing import Rehearsals
from splitsense.experiments.reading import read_dataset
from splitsense.experiments.studies.trials import Study
from splitsense.progress import silent
from splitsense.report import wording
from splitsense.settings.files import update
from splitsense.settings.planning import PlanSettings
from splitsense.settings.recipes import Values
from splitsense.settings.schema import Experiment

ROUNDS = ((8, 100), (3, 300))
"""For the short runs and the longer ones: what the steps are divided by, and their least."""
VALIDATION_SHARE, VALIDATION_MOST = 0.2, 5000
"""More than a run holds out, since close settings must be told apart."""
BEYOND = 2
"""Settings over the limits that are tried, to show what the limits cost."""
FINALISTS = 3
"""Of the most accurate, and as many of the cheapest that come near them."""
NEAR = 10
"""In tolerances. Short runs are less kind to few bits than a whole one is."""


@dataclass
class Candidate:
    choice: Choice
    costs: Costs
    excess: list[tuple[float, str]]
    """The limits that it breaks."""


class Outcome(NamedTuple):
    experiment: Experiment
    settings: Values
    figures: dict[str, Any]
    candidates: pd.DataFrame


class Search:
    def __init__(self, job: Job, decided: Job, dataset: Dataset, keep: list[str], study: Study) -> None:
        """`job` is as the user gave it. Raises an error if nothing can keep to its limits."""
        self._job, self._dataset, self._experiment = job, dataset, decided.experiment
        experiment = decided.experiment
        own_limits = [own.memory_bytes for own in experiment.devices.values()]
        self._axis = next(iter(limits_of(experiment)), "memory_bytes" if any(own_limits) else "training_s")
        self._keep = keep
        self._prices = Prices(decided, dataset)
        self._rehearsals = Rehearsals(study, dataset.fingerprint())
        self._lower_is_better = not dataset.labels.classes
        self._rows: list[dict[str, Any]] = []
        least = (
            self._priced(descent(self._prices.space, self._prices.completed(subset), self._prices.load)[-1])
            for subset in ([self._keep] if self._keep else [[name] for name in self._prices.devices])
        )
        self._least = min(least, key=lambda found: max(found.excess, default=(0, ""))[0])
        if self._least.excess:
            raise self._refusal(self._least)

    def run(self) -> Outcome:
        devices = self._prices.devices
        full = self._descent(devices)
        first = self._try("Trying all devices", [full[0], full[-1]], 0)[0]
        worth = {
            name: -self._merit(score) if score is not None else 0 for name, score in first["without"].items()
        }
        lightest = {name: -self._prices.load(name, full[-1].choice[name]) for name in devices}
        wanted = map(self._prices.completed, subsets(devices, self._keep, worth, lightest))
        fewer = list(map(self._descent, list(dict.fromkeys(map(tuple, wanted)))[1:]))
        tried = self._shortlist(full, [*fewer, [self._least]])
        scored = zip(tried, self._try("Short runs", tried, 0), strict=True)
        finalists = self._finalists([(found, run["score"]) for found, run in scored if not found.excess])
        scores = [run["score"] for run in self._try("Longer runs", finalists, 1)]
        near = self._near(list(zip(finalists, scores, strict=True)), 1)
        rest = sorted(zip(finalists, scores, strict=True), key=lambda pair: -self._merit(pair[1]))
        # Pruning prices a mixed head only roughly, so the exact costs have the last word.
        for found, score in [*near, *rest, (self._least, None)]:
            model = self._exact(found.choice)
            if not (exact := self._judged(found.choice, model.costs())).excess:
                return self._outcome(exact, score, model)
        raise self._refusal(exact)

    def _priced(self, choice: Choice) -> Candidate:
        return self._judged(choice, self._prices.costs(choice))

    def _judged(self, choice: Choice, costs: Costs) -> Candidate:
        return Candidate(choice, costs, broken(self._experiment, costs))

    def _cost(self, found: Candidate) -> float:
        return figures_of(found.costs)[self._axis]

    def _merit(self, score: float) -> float:
        return -score if self._lower_is_better else score

    def _refusal(self, least: Candidate) -> InputError:
        figures, limits, training = (
            figures_of(least.costs),
            limits_of(self._experiment),
            self._experiment.training,
        )
        advice = [text for _, text in sorted(least.excess, reverse=True)[:6]]
        share = min(
            (
                limits[key] / figures[key]
                for key in ("training_s", "airtime_s")
                if figures[key] > limits.get(key, math.inf)
            ),
            default=0,
        )
        if training.scheme == "split" and (steps := int(0.8 * share * (training.steps or 0))):
            advice.append(f"Training would also fit in about {steps:,} steps of {training.batch_size}.")
        if len(self._keep) > 1:
            advice.append("Keeping fewer devices may do, too.")
        smallest = f"the smallest with {some(least.choice, 8)}"
        return InputError(f"No setting keeps to the limits, not even {smallest}. {' '.join(advice)}")

    def _descent(self, devices: Sequence[str]) -> list[Candidate]:
        """A step down that spares one device, and changes nothing overall, is passed over."""
        found: list[Candidate] = []
        for priced in map(self._priced, descent(self._prices.space, devices, self._prices.load)):
            if (
                not found
                or self._cost(priced) < 0.95 * self._cost(found[-1])
                or len(priced.excess) < len(found[-1].excess)
            ):
                found.append(priced)
        return found

    def _shortlist(self, full: list[Candidate], fewer: list[list[Candidate]]) -> list[Candidate]:
        fitting = [kept for chain in fewer if (kept := [found for found in chain if not found.excess])]
        budget, own = self._experiment.plan.trials, [found for found in full if not found.excess]
        chosen = spread(own, budget - min(budget // 2, sum(map(len, fitting))))
        for index, chain in enumerate(fitting):
            chosen += spread(chain, -((len(chosen) - budget) // (len(fitting) - index)))
        chosen += spread([found for found in full if found.excess][::-1], BEYOND)
        return list({repr(found.choice): found for found in chosen}.values())

    def _near(self, scored: list[tuple[Candidate, float]], tolerances: int) -> list[tuple[Candidate, float]]:
        """Those that come so near the best, the cheapest first."""
        best = max(self._merit(score) for _, score in scored)
        margin = (
            tolerances * self._experiment.plan.tolerance * (10 * abs(best) if self._lower_is_better else 1)
        )
        near = [pair for pair in scored if self._merit(pair[1]) >= best - margin]
        return sorted(near, key=lambda pair: (self._cost(pair[0]), len(pair[0].choice)))

    def _finalists(self, scored: list[tuple[Candidate, float]]) -> list[Candidate]:
        best = [found for found, _ in sorted(scored, key=lambda pair: -self._merit(pair[1]))[:FINALISTS]]
        return best + spread([found for found, _ in self._near(scored, NEAR) if found not in best], FINALISTS)

    def _settings(self, choice: Choice) -> Values:
        devices = self._prices.space.apply(self._experiment, choice).devices
        settings: Values = {"data.devices": list(choice)} if len(choice) < len(self._prices.devices) else {}
        if weights := self._experiment.model.fusion_weights:
            settings["model.fusion_weights"] = {name: weights[name] for name in choice if name in weights}
        for name in choice:
            own = devices[name].model_dump(exclude_none=True)
            settings |= {f"devices.{name}.{key}": value for key, value in own.items()}
        return settings

    def _try(self, stage: str, candidates: Sequence[Candidate], number: int) -> list[Mapping[str, Any]]:
        training, sizes, (divisor, least) = self._experiment.training, self._dataset.sizes, ROUNDS[number]
        steps = min(training.steps or 1, max(least, (training.steps or 1) // divisor))
        share = min(VALIDATION_SHARE, VALIDATION_MOST / (sizes["train"] + sizes["validation"]))
        short: Values = {"training.steps": steps, "training.evaluate_every": steps, "threads": 1}
        short |= {
            "training.batch_size": training.batch_size,
            "split.validation": max(share, self._experiment.split.validation or 0),
        }
        jobs = [
            replace(self._job, experiment=update(self._job.experiment, short | self._settings(found.choice)))
            for found in candidates
        ]
        runs = self._rehearsals.scores(stage, jobs)
        for found, run in zip(candidates, runs, strict=True):
            if run["score"] is None:
                raise InputError("There are too few samples to hold any out, and so to compare settings on.")
            row = {"steps": steps, "score": run["score"], "fits": not found.excess, **figures_of(found.costs)}
            self._rows.append(row | self._described(found.choice))
        self._validated = runs[0]["samples"]
        return runs

    def _described(self, choice: Choice) -> dict[str, str]:
        experiment = self._prices.space.apply(self._experiment, choice)
        return {
            f"devices.{name}": wording.encoding(experiment.device_settings(name))
            if name in choice
            else "left out"
            for name in self._prices.devices
        }

    def _exact(self, choice: Choice) -> CostModel:
        job = replace(self._job, experiment=update(self._job.experiment, self._settings(choice)))
        samples: Samples | None = self._dataset.samples if len(choice) == len(self._prices.devices) else None
        return CostModel(*read_dataset(job, silent, samples))

    def _outcome(self, chosen: Candidate, score: float | None, model: CostModel) -> Outcome:
        settings, described = self._settings(chosen.choice), self._described(chosen.choice)
        table = pd.DataFrame(self._rows).drop_duplicates(["steps", *described], ignore_index=True)
        table.insert(3, "chosen", (table[list(described)] == pd.Series(described)).all(axis=1))
        exact = figures_of(chosen.costs)
        table.loc[table["chosen"], list(exact)] = list(exact.values())
        figures = {
            "task": self._dataset.labels.task,
            "axis": self._axis,
            "limits": limits_of(self._experiment),
            "score": score,
            "validation_samples": self._validated,
            "steps": model.own.experiment.training.steps,
            "step_seconds_here": model.step_seconds_here(),
            "chosen": {name.removeprefix("devices."): text for name, text in described.items()},
            "figures": exact,
            "costs": chosen.costs,
        }
        experiment = update(self._job.experiment, settings).model_copy(update={"plan": PlanSettings()})
        return Outcome(experiment, settings, figures, table)
