"""What is being learned: the loss, and what a network's outputs mean."""

from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from splitsense.settings.schema import Task

Values = NDArray[np.float64]


def losses(outputs: Tensor, targets: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Each sample's loss: squared error for one output, cross-entropy for several."""
    if outputs.shape[1] == 1:
        return (outputs[:, 0] - targets).square()
    return functional.cross_entropy(
        outputs, targets.long(), reduction="none", label_smoothing=label_smoothing
    )


class Objective(msgspec.Struct, frozen=True):
    task: Task
    classes: list[str]
    prior: list[float]
    """The answer when no device is heard: each class's share, or the mean value."""
    deviation: float = 1.0

    @classmethod
    def of(cls, task: Task, classes: list[str], training: Values) -> Self:
        if task == "regression":
            return cls(task, [], [float(training.mean())], float(training.std()) or 1.0)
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
        """Class probabilities, or one column of values in the labels' unit."""
        outputs = outputs.cpu().double()
        return (outputs.softmax(1) if self.classes else outputs * self.deviation + self.prior[0]).numpy()

    def guesses(self, estimates: Values) -> Values:
        return estimates.argmax(1).astype(float) if self.classes else estimates[:, 0]

    def score(self, guesses: Values, truth: Values) -> float | None:
        if not len(truth):
            return None
        return float(np.mean(guesses == truth) if self.classes else np.sqrt(np.mean((guesses - truth) ** 2)))
