"""The schemes in which devices average their weights."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from splitsense.errors import InputError, Malformed, vetting
from splitsense.learning.checkpoints import Shelf, State
from splitsense.learning.learner import Learner
from splitsense.learning.objective import Values
from splitsense.learning.session import Heard, Session
from splitsense.learning.split_steps import SplitSteps
from splitsense.models import Shape
from splitsense.models.sizes import Size
from splitsense.protocol import messages as m
from splitsense.protocol.codecs import decode_finite
from splitsense.seeds import generator


class Turns(SplitSteps):
    """The head learns from one device at a time, beside its own sensor. Their weights are then averaged."""

    def __init__(self, session: Session, trained: State | None) -> None:
        super().__init__(session, trained)
        if len({ready.parameters for name, ready in session.ready.items() if name != session.own}) > 1:
            raise InputError(
                "Weight averaging needs encoders of one size, and so pictures with the same channels."
            )

    def viewpoints(self, devices: Sequence[str]) -> list[list[str]]:
        own = self.session.own
        return [[name for name in devices if name in (one, own)] for one in devices if one != own] or [
            list(devices)
        ]

    def step(self, step: int, rows: m.Rows, devices: Sequence[str]) -> float | None:
        session, board = self.session, self.session.switchboard
        found = [SplitSteps.step(self, step, rows, view) for view in self.viewpoints(devices)]
        if len(sharing := [name for name in devices if name != session.own]) > 1:
            board.post(m.Share(), sharing)
            replies = board.exchange("training", ("share", step), dict.fromkeys(sharing, 0))
            if updates := {name: reply for name, reply in replies.items() if isinstance(reply, m.Weights)}:
                everyone = [name for name in board.devices if name != session.own]
                shares = dict.fromkeys(updates, 1 / len(updates))
                board.post(_average(session, step, updates, shares), everyone, dict.fromkeys(everyone, 0))
        losses = [loss for loss in found if loss is not None]
        return math.fsum(losses) / len(losses) if losses else None

    def estimate(self, heard: Heard, bounds: bool = True) -> Values:
        """The mean of the single views' estimates. The own sensor alone counts only if no other is heard."""
        session, names = self.session, list(self.session.code_shapes)
        views = [heard.only(session.mask(view)) for view in self.viewpoints(names)]
        others = session.mask([name for name in names if name != session.own])
        shares = np.stack([view.only(others).present.sum(1).cpu().numpy() + 1e-12 for view in views])
        estimates = np.stack([SplitSteps.estimate(self, view, bounds) for view in views])
        return np.asarray(np.einsum("dso,ds->so", estimates, shares / shares.sum(0)))


def _average(
    session: Session, step: int, updates: Mapping[str, m.Weights], shares: Mapping[str, float]
) -> m.Weights:
    parts = []
    for name, update in updates.items():
        # Beside its parameters, a network has at most as many running statistics.
        if not 0 <= update.count - session.ready[name].parameters <= update.count / 2 + 1024:
            raise Malformed(name, f"it sent {update.count:,} weights")
        with vetting(name):
            parts.append(
                decode_finite(session.uplinks[name], update.payload, (1, update.count))
                * np.float32(shares[name])
            )
        if parts[-1].shape != parts[0].shape:
            raise Malformed(name, "its weights do not match the others'")
    first, *others = parts
    rng = generator(session.experiment.seed, "coordinator", step)
    return m.Weights(first.size, session.downlinks[next(iter(updates))].encode(sum(others, first), rng))


class WeightAveraging:
    """Each device steps the whole network on its own view; the weights are averaged after every step."""

    learner: Learner | None = None
    size = Size()
    input_shape: Shape = ()

    def __init__(self, session: Session, trained: State | None) -> None:
        self.session = session
        shapes = {name: ready.input_shape for name, ready in session.ready.items()}
        if len(set(shapes.values())) > 1:
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            raise InputError(f"Weight averaging needs the same input shape on every device, not {listed}.")

    def start(self, shelf: Shelf) -> None:
        session = self.session
        targets = session.targets[: session.roster.training].cpu().numpy()
        session.switchboard.command(m.Labels(targets.astype("<f4").tobytes()), "setup")

    def step(self, step: int, rows: m.Rows, devices: Sequence[str]) -> float | None:
        session = self.session
        replies = session.ask(step, rows, devices, "training", step)
        updates = {name: reply for name, reply in replies.items() if isinstance(reply, m.Weights)}
        if not updates:
            return None
        held = {name: int(session.holds[name][rows].sum()) for name in updates}
        shares = {name: count / sum(held.values()) for name, count in held.items()}
        session.switchboard.post(_average(session, step, updates, shares), session.switchboard.devices, held)
        return math.fsum(update.loss * shares[name] for name, update in updates.items())

    def finish(self) -> None:
        pass

    def estimate(self, heard: Heard, bounds: bool = True) -> Values:
        """Here a code is a device's own output, and several are combined by averaging their estimates."""
        shares = (heard.present / heard.present.sum(1, keepdim=True).clamp_min(1)).cpu().numpy()
        views = np.stack([self.session.objective.estimates(outputs) for outputs in heard.codes])
        estimates: Values = np.einsum("dso,sd->so", views, shares)
        return estimates

    def viewpoints(self, devices: Sequence[str]) -> list[list[str]]:
        return [[name] for name in devices]

    def trust(self) -> dict[str, float]:
        return {}
