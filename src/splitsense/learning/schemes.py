"""What a step is. The training loop is the coordinator's, and is the same for all."""

import math
import tempfile
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from splitsense.errors import InputError
from splitsense.learning.checkpoints import State, inherit
from splitsense.learning.learner import Learner, seed_torch
from splitsense.learning.objective import Values, losses
from splitsense.learning.session import Heard, Session
from splitsense.learning.silence import rehearsals
from splitsense.learning.trust import weigh
from splitsense.models.assembly import build_decider
from splitsense.models.sizes import Size, measure
from splitsense.protocol import messages as m
from splitsense.seeds import generator


class Scheme(Protocol):
    learner: Learner | None
    """The coordinator's own network, if it has one."""
    size: Size

    def start(self) -> None:
        """What comes before the first step."""

    def step(self, step: int, rows: m.Rows, devices: Sequence[str]) -> float | None:
        """Learn from these samples with these devices. Returns the loss, if anyone answered."""

    def finish(self) -> None:
        """What comes after the last step."""

    def estimate(self, heard: Heard) -> Values: ...

    def trust(self) -> dict[str, float]:
        """How much each device counts, where the scheme decides that."""


class SplitSteps:
    """Codes go up, and their gradients come down with the next request."""

    learner: Learner | None

    def __init__(self, session: Session, trained: State | None) -> None:
        self.session = session
        experiment, shapes = session.experiment, session.code_shapes
        seed_torch(session.accelerator, experiment.seed, "coordinator")
        input_shape = next(iter(session.ready.values())).input_shape
        self.decider = build_decider(
            experiment.model, session.parts, input_shape, shapes, len(session.objective.prior)
        )
        sample = [torch.zeros(1, *shape, requires_grad=True) for shape in shapes.values()]
        self.size = (
            measure(self.decider, sample, torch.ones(1, len(shapes))) if session.roster.training else Size()
        )
        if trained:
            inherit(self.decider, trained.under("network."))
        self.learner = self._learner = Learner(self.decider, experiment.training, session.accelerator)

    def start(self) -> None:
        pass

    def step(self, step: int, rows: m.Rows, devices: Sequence[str]) -> float | None:
        session = self.session
        heard = session.hear(step, rows, devices, "training", step)
        answered = heard.present.any(0).tolist()
        learning = {
            name: code.requires_grad_()
            for name, code, present in zip(session.code_shapes, heard.codes, answered, strict=True)
            if present and session.ready[name].parameters
        }
        rng = generator(session.experiment.seed, "coordinator", step)
        loss = self._learn(step, rows, heard, rng)

        # Devices whose gradients are the same, as under average fusion, share one broadcast.
        groups: list[tuple[Tensor, list[str]]] = []
        for name, code in learning.items():
            gradient = torch.zeros_like(code) if code.grad is None else code.grad
            if not (held := session.holds[name][rows]).all():
                gradient = gradient[torch.from_numpy(held)]
            same = next((names for other, names in groups if torch.equal(other, gradient)), None)
            if same is None:
                groups.append((gradient, same := []))
            same.append(name)
        for gradient, names in groups:
            payload = session.downlink.encode(gradient.flatten(1).cpu().numpy(), rng)
            session.switchboard.post(m.Gradient(step, payload), names, dict.fromkeys(names, len(gradient)))
        return loss

    def _learn(self, step: int, rows: m.Rows, heard: Heard, rng: np.random.Generator) -> float | None:
        session, training = self.session, self.session.experiment.training
        codes, present = heard
        if not present.any():
            return None
        seed_torch(session.accelerator, session.experiment.seed, "coordinator", step)
        targets, shares = session.targets[rows], [1.0]
        if training.rehearse_silence and len(codes) > 1:
            masks, shares = rehearsals(len(rows), len(codes), rng)
            copies = Heard(
                [torch.cat([code] * len(shares)) for code in codes], present.repeat(len(shares), 1)
            )
            codes, present = copies.only(torch.from_numpy(masks).flatten(0, 1))
            targets = targets.repeat(len(shares))
        counted = present.amax(1).view(len(shares), -1)
        weights = counted * present.new_tensor(shares)[:, None] / counted[0].sum()
        outputs = self._learner.mode(training=len(targets) > 1)(codes, present)
        errors = losses(outputs, targets, training.label_smoothing).view_as(weights)
        if not session.objective.classes and len(shares) > 1:
            # What silent devices would have explained is noise, which must not drown the full answer's error.
            spread = (errors.detach() * counted).sum(1) / counted.sum(1).clamp_min(1) + 1e-6
            weights = weights * (spread[0] / spread).clamp_max(1).sqrt()[:, None]
        loss = (errors * weights).sum()
        self._learner.learn(step, loss)
        session.switchboard.ledger.head_samples += len(targets)
        return loss.item()

    def finish(self) -> None:
        session = self.session
        rows = np.arange(session.roster.training, len(session.targets))
        if session.experiment.training.weigh_devices and len(rows):
            pieces = [
                session.hear(None, chunk, session.switchboard.devices, "training", ("weigh", chunk[0]))
                for chunk in session.chunks(rows)
            ]
            codes = [torch.cat(column) for column in zip(*(piece.codes for piece in pieces), strict=True)]
            self._learner.mode(training=False)
            weigh(self.decider, codes, torch.cat([piece.present for piece in pieces]), session.targets[rows])

    @torch.no_grad()
    def estimate(self, heard: Heard) -> Values:
        self._learner.mode(training=False)
        return self.session.objective.estimates(self.decider.predict(*heard))

    def trust(self) -> dict[str, float]:
        weights = zip(self.session.code_shapes, self.decider.trust.tolist(), strict=True)
        return {
            name: round(weight, 2)
            for name, weight in weights
            if self.session.experiment.training.weigh_devices
        }


class UploadOnce(SplitSteps):
    """Each training sample's code goes up once. The head then learns alone, and nothing comes back."""

    def start(self) -> None:
        session, count = self.session, self.session.roster.training
        self._present = torch.zeros(count, len(session.code_shapes), device=session.accelerator)
        self._codes = []
        for shape in session.code_shapes.values():
            # On disk, because raw views may exceed memory. The mapping outlives the file's handle.
            with tempfile.TemporaryFile() as file:
                self._codes.append(np.memmap(file, np.float32, "w+", shape=(count, *shape)))
        for rows in session.chunks(np.arange(count)):
            heard = session.hear(None, rows, session.switchboard.devices, "training", ("upload", rows[0]))
            self._present[rows] = heard.present
            for stored, code in zip(self._codes, heard.codes, strict=True):
                stored[rows] = code.cpu().numpy()

    def step(self, step: int, rows: m.Rows, devices: Sequence[str]) -> float | None:
        session = self.session
        codes = [torch.from_numpy(np.asarray(stored[rows])).to(session.accelerator) for stored in self._codes]
        heard = Heard(codes, self._present[rows]).only(session.mask(devices))
        return self._learn(step, rows, heard, generator(session.experiment.seed, "coordinator", step))


class WeightAveraging:
    """Each device steps the whole network on its own view; the weights are averaged after every step."""

    learner: Learner | None = None
    size = Size()

    def __init__(self, session: Session, trained: State | None) -> None:
        self.session = session
        shapes = {name: ready.input_shape for name, ready in session.ready.items()}
        if len(set(shapes.values())) > 1:
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            raise InputError(f"Weight averaging needs the same input shape on every device, not {listed}.")

    def start(self) -> None:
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
        first, *others = (
            session.uplink.decode(update.payload, (1, update.count)) * np.float32(shares[name])
            for name, update in updates.items()
        )
        payload = session.downlink.encode(
            sum(others, first), generator(session.experiment.seed, "coordinator", step)
        )
        session.switchboard.post(m.Weights(first.size, payload), session.switchboard.devices, held)
        return math.fsum(update.loss * shares[name] for name, update in updates.items())

    def finish(self) -> None:
        pass

    def estimate(self, heard: Heard) -> Values:
        """Here a code is a device's own output, and several are combined by averaging their estimates."""
        shares = (heard.present / heard.present.sum(1, keepdim=True).clamp_min(1)).cpu().numpy()
        views = np.stack([self.session.objective.estimates(outputs) for outputs in heard.codes])
        estimates: Values = np.einsum("dso,sd->so", views, shares)
        return estimates

    def trust(self) -> dict[str, float]:
        return {}


SCHEMES: dict[str, type[SplitSteps] | type[WeightAveraging]] = {
    "split": SplitSteps,
    "upload": UploadOnce,
    "average": WeightAveraging,
}
