"""What is being learned, and what a network's outputs mean."""

from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from splitsense.settings.schema import Task

Values = NDArray[np.float64]


class Objective(msgspec.Struct, frozen=True):
    task: Task
    classes: list[str]
    prior: list[float]
    """The answer when no device is heard: each class's share, or the mean value."""
    deviation: float = 1.0
    bounds: list[float] = []
    """The interval when no device is heard, where forecasts have one."""
    threshold: float | None = None
    """For events: the probability, of anything but background, that raises an alarm."""

    @classmethod
    def of(cls, task: Task, classes: list[str], training: Values, coverage: float | None = None) -> Self:
        if not classes:
            bounds = (
                np.quantile(training, [(1 - coverage) / 2, (1 + coverage) / 2]).tolist() if coverage else []
            )
            return cls(task, [], [float(training.mean())], float(training.std()) or 1.0, bounds)
        return cls(
            task,
            classes,
            (np.bincount(training.astype(int), minlength=len(classes)) / len(training)).tolist(),
        )

    @property
    def metric(self) -> str:
        return "accuracy" if self.classes else "rmse"

    def targets(self, labels: Values) -> NDArray[np.float32]:
        """What the network is to output. Numbers are standardised, so that their unit does not matter."""
        return (labels if self.classes else (labels - self.prior[0]) / self.deviation).astype(np.float32)

    def estimates(self, outputs: Tensor) -> Values:
        """Class probabilities, or values in the labels' unit, with the ends of their interval if any."""
        outputs = outputs.cpu().double()
        return (outputs.softmax(1) if self.classes else outputs * self.deviation + self.prior[0]).numpy()

    def guesses(self, estimates: Values) -> Values:
        if self.threshold is not None:
            return np.where(1 - estimates[:, 0] >= self.threshold, 1.0 + estimates[:, 1:].argmax(1), 0)
        return estimates.argmax(1).astype(float) if self.classes else estimates[:, 0]

    def score(self, guesses: Values, truth: Values) -> float | None:
        if not len(truth):
            return None
        return float(np.mean(guesses == truth) if self.classes else np.sqrt(np.mean((guesses - truth) ** 2)))
