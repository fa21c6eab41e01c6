"""What a step is. The training loop is the coordinator's, and is the same for all."""

from collections.abc import Sequence
from typing import Protocol

from splitsense.learning.averaging import Turns, WeightAveraging
from splitsense.learning.checkpoints import Shelf
from splitsense.learning.learner import Learner
from splitsense.learning.objective import Values
from splitsense.learning.session import Heard
from splitsense.learning.split_steps import SplitSteps
from splitsense.learning.uploading import FlippedLabels, UploadOnce
from splitsense.models import Shape
from splitsense.models.sizes import Size
from splitsense.protocol import messages as m


class Scheme(Protocol):
    learner: Learner | None
    """The coordinator's own network, if it has one."""
    size: Size
    input_shape: Shape
    """Of the first device. It sizes a network that is split."""

    def start(self, shelf: Shelf) -> None:
        """What comes before the first step."""

    def step(self, step: int, rows: m.Rows, devices: Sequence[str]) -> float | None:
        """Learn from these samples with these devices. Returns the loss, if anyone answered."""

    def finish(self) -> None:
        """What comes after the last step."""

    def estimate(self, heard: Heard, bounds: bool = True) -> Values:
        """With `bounds`, a forecast's interval follows its value."""

    def viewpoints(self, devices: Sequence[str]) -> list[list[str]]:
        """The subsets that make up the figure for these devices: all together, or each by itself."""

    def trust(self) -> dict[str, float]:
        """How much each device counts, where the scheme decides that."""


SCHEMES: dict[str, type[SplitSteps] | type[WeightAveraging]] = {
    "split": SplitSteps,
    "upload": UploadOnce,
    "turns": Turns,
    "flipped": FlippedLabels,
    "average": WeightAveraging,
}
