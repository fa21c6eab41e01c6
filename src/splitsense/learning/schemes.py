"""What a step is. The training loop is the coordinator's, and is the same for all."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from splitsense.errors import InputError, Malformed, vetting
from splitsense.learning.batches import repeats
from splitsense.learning.checkpoints import Shelf, State, inherit
from splitsense.learning.flipping import flip_chance, flipped, stored_secret
from splitsense.learning.learner import Learner, seed_torch
from splitsense.learning.objective import Values
from splitsense.learning.session import Heard, Session
from splitsense.learning.silence import rehearsals
from splitsense.learning.trust import calibrate_forecast, weigh
from splitsense.models import Shape
from splitsense.models.assembly import build_decider
from splitsense.models.deciders import Forecaster
from splitsense.models.sizes import Size, measure
from splitsense.protocol import messages as m
from splitsense.protocol.codecs import decode_finite
from splitsense.protocol.ledger import Purpose
from splitsense.seeds import generator

MOST_LINEAR_SAMPLES = 50_000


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

    def estimate(self, heard: Heard) -> Values: ...

    def viewpoints(self, devices: Sequence[str]) -> list[list[str]]:
        """The subsets that make up the figure for these devices: all together, or each by itself."""

    def trust(self) -> dict[str, float]:
        """How much each device counts, where the scheme decides that."""


class SplitSteps:
    """Codes go up, and their gradients come down with the next request."""

    learner: Learner | None

    def __init__(self, session: Session, trained: State | None) -> None:
        self.session = session
        experiment, shapes = session.experiment, session.code_shapes
        seed_torch(session.accelerator, experiment.seed, "coordinator")
        shown = [ready.input_shape for ready in session.ready.values()]
        self.input_shape = input_shape = (
            shown[0] if shown or not trained else tuple(trained.facts["input_shape"])
        )
        outputs = session.lessons.shape[1] if experiment.coverage else len(session.objective.prior)
        self.decider = build_decider(experiment, session.parts, input_shape, shapes, outputs)
        self._fresh = not trained
        sample = [torch.zeros(1, *shape, requires_grad=True) for shape in shapes.values()]
        self.size = (
            measure(self.decider, sample, torch.ones(1, len(shapes))) if session.roster.training else Size()
        )
        if trained:
            inherit(self.decider, trained.under("network."))
        self.learner = self._learner = Learner(self.decider, experiment.training, session.accelerator)

    def start(self, shelf: Shelf) -> None:
        session = self.session
        if self.decider.odds is not None:
            classes = session.roster.labels[: session.roster.training].astype(np.int64)
            extra = torch.tensor(repeats(classes, session.experiment.training.balance)).log()
            self.decider.odds.zero_()[classes] = -extra.to(self.decider.odds)
        if isinstance(self.decider, Forecaster) and self._fresh:
            rows = np.flatnonzero(session.holds[session.own][: session.roster.training])
            rows = rows[:: 1 + len(rows) // MOST_LINEAR_SAMPLES]
            heard = self._hear_all(rows, [session.own])
            self.decider.fit_linear(heard.codes[self.decider.own], session.lessons[rows])

    def _hear_all(self, rows: m.Rows, devices: Sequence[str]) -> Heard:
        session = self.session
        pieces = [
            session.hear(None, chunk, devices, "training", ("weigh", chunk[0]))
            for chunk in session.chunks(rows)
        ]
        codes = [torch.cat(column) for column in zip(*(piece.codes for piece in pieces), strict=True)]
        return Heard(codes, torch.cat([piece.present for piece in pieces]))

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
        targets, shares = session.lessons[rows], [1.0]
        if step == (training.steps or 0) // 3:
            self.decider.review(codes, present, targets)
        if training.rehearse_silence and len(codes) > 1:
            masks, shares = rehearsals(len(rows), len(codes), training.silence_share, rng)
            copies = Heard(
                [torch.cat([code] * len(shares)) for code in codes], present.repeat(len(shares), 1)
            )
            codes, present = copies.only(torch.from_numpy(masks).flatten(0, 1))
            targets = torch.cat([targets] * len(shares))
        counted = present.amax(1).view(len(shares), -1)
        weights = counted * present.new_tensor(shares)[:, None] / counted[0].sum()
        self._learner.mode(training=len(targets) > 1)
        errors = self.decider.losses(codes, present, targets, training).view_as(weights)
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
        weighs = session.experiment.training.weigh_devices
        if (weighs or session.experiment.coverage) and len(rows):
            heard, windows = self._hear_all(rows, session.switchboard.devices), session.experiment.windows
            # Windows that share readings err together, and count as one.
            alike = 1 + int(((windows.look_back_s or 0) + (windows.horizon_s or 0)) / (windows.stride_s or 1))
            self._learner.mode(training=False)
            if weighs:
                weigh(self.decider, *heard, session.targets[rows], alike)
            if isinstance(self.decider, Forecaster):
                calibrate_forecast(self.decider, *heard, session.targets[rows], alike)

    @torch.no_grad()
    def estimate(self, heard: Heard) -> Values:
        self._learner.mode(training=False)
        return self.session.objective.estimates(
            torch.cat([self.decider.predict(*heard), self.decider.bounds(*heard)], 1)
        )

    def viewpoints(self, devices: Sequence[str]) -> list[list[str]]:
        return [list(devices)]

    def trust(self) -> dict[str, float]:
        weights = zip(self.session.code_shapes, self.decider.trust.tolist(), strict=True)
        return {
            name: round(weight, 2)
            for name, weight in weights
            if self.session.experiment.training.weigh_devices
        }


class UploadOnce(SplitSteps):
    """Each training sample's code goes up once. The head then learns alone, and nothing comes back."""

    def start(self, shelf: Shelf) -> None:
        super().start(shelf)
        self._upload("training")

    def _upload(self, purpose: Purpose) -> None:
        session, count = self.session, self.session.roster.training
        self._present = torch.zeros(count, len(session.code_shapes), device=session.accelerator)
        self._codes = []
        for shape in session.code_shapes.values():
            # On disk, because raw views may exceed memory. The mapping outlives the file's handle.
            with tempfile.TemporaryFile() as file:
                self._codes.append(np.memmap(file, np.float32, "w+", shape=(count, *shape)))
        for rows in session.chunks(np.arange(count)):
            heard = session.hear(None, rows, session.switchboard.devices, purpose, ("upload", rows[0]))
            self._present[rows] = heard.present
            for stored, code in zip(self._codes, heard.codes, strict=True):
                stored[rows] = code.cpu().numpy()
        session.frozen = {} if session.experiment.private else None

    def step(self, step: int, rows: m.Rows, devices: Sequence[str]) -> float | None:
        session = self.session
        codes = [torch.from_numpy(np.asarray(stored[rows])).to(session.accelerator) for stored in self._codes]
        heard = Heard(codes, self._present[rows]).only(session.mask(devices))
        for name, arrived in zip(session.code_shapes, heard.present.any(0).tolist(), strict=True):
            if name in devices and not arrived and session.holds[name][rows].any():
                session.switchboard.ledger.devices[name].silent_steps += 1
        return self._learn(step, rows, heard, generator(session.experiment.seed, "coordinator", step))


class FlippedLabels(UploadOnce):
    """Split steps on labels that were flipped at random; then the head learns alone, from the true ones."""

    def start(self, shelf: Shelf) -> None:
        SplitSteps.start(self, shelf)
        session, privacy = self.session, self.session.experiment.privacy
        count, classes = session.roster.training, len(session.objective.classes)
        secret = stored_secret(privacy.secret or shelf.weights.with_name("label-secret"))
        labels = flipped(
            session.roster.ids[:count], session.roster.labels[:count], classes, privacy.epsilon, secret
        )
        session.lessons = torch.from_numpy(session.objective.targets(labels)).to(session.accelerator)
        self.decider.flip = flip_chance(privacy.epsilon, classes)
        self._learner.cycle = range(session.experiment.device_steps or 1)

    def step(self, step: int, rows: m.Rows, devices: Sequence[str]) -> float | None:
        session = self.session
        if step < (switch := session.experiment.device_steps or 1):
            return SplitSteps.step(self, step, rows, devices)
        if self.decider.flip:
            # After a restart the codes cross again, but were counted the first time.
            self._upload("training" if step == switch else "evaluation")
            session.lessons, self.decider.flip = session.targets, 0.0
            self._learner.cycle = range(switch, session.experiment.training.steps or 1)
        return super().step(step, rows, devices)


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

    def estimate(self, heard: Heard) -> Values:
        """The mean of the single views' estimates. The own sensor alone counts only if no other is heard."""
        session, names = self.session, list(self.session.code_shapes)
        views = [heard.only(session.mask(view)) for view in self.viewpoints(names)]
        others = session.mask([name for name in names if name != session.own])
        shares = np.stack([view.only(others).present.sum(1).cpu().numpy() + 1e-12 for view in views])
        estimates = np.stack([SplitSteps.estimate(self, view) for view in views])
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
                decode_finite(session.uplink, update.payload, (1, update.count)) * np.float32(shares[name])
            )
        if parts[-1].shape != parts[0].shape:
            raise Malformed(name, "its weights do not match the others'")
    first, *others = parts
    rng = generator(session.experiment.seed, "coordinator", step)
    return m.Weights(first.size, session.downlink.encode(sum(others, first), rng))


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

    def estimate(self, heard: Heard) -> Values:
        """Here a code is a device's own output, and several are combined by averaging their estimates."""
        shares = (heard.present / heard.present.sum(1, keepdim=True).clamp_min(1)).cpu().numpy()
        views = np.stack([self.session.objective.estimates(outputs) for outputs in heard.codes])
        estimates: Values = np.einsum("dso,sd->so", views, shares)
        return estimates

    def viewpoints(self, devices: Sequence[str]) -> list[list[str]]:
        return [[name] for name in devices]

    def trust(self) -> dict[str, float]:
        return {}


SCHEMES: dict[str, type[SplitSteps] | type[WeightAveraging]] = {
    "split": SplitSteps,
    "upload": UploadOnce,
    "turns": Turns,
    "flipped": FlippedLabels,
    "average": WeightAveraging,
}
