"""The scheme in which encoders and head learn together."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from splitsense.learning.batches import repeats
from splitsense.learning.checkpoints import Shelf, State, inherit
from splitsense.learning.learner import Learner, seed_torch
from splitsense.learning.objective import Values
from splitsense.learning.session import Heard, Session
from splitsense.learning.silence import rehearsals
from splitsense.learning.trust import calibrate_forecast, weigh
from splitsense.models.assembly import build_decider
from splitsense.models.deciders import Forecaster
from splitsense.models.sizes import Size, measure
from splitsense.protocol import messages as m
from splitsense.seeds import generator

MOST_LINEAR_SAMPLES = 50_000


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
        self._downlinks = {name: experiment.on(name, experiment.codec).downlink for name in shapes}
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
            alike = (group for group in groups if self._downlinks[group[1][0]] == self._downlinks[name])
            same = next((names for other, names in alike if torch.equal(other, gradient)), None)
            if same is None:
                groups.append((gradient, same := []))
            same.append(name)
        for gradient, names in groups:
            payload = session.downlinks[names[0]].encode(gradient.flatten(1).cpu().numpy(), rng)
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
    def estimate(self, heard: Heard, bounds: bool = True) -> Values:
        self._learner.mode(training=False)
        outputs = [self.decider.predict(*heard), *([self.decider.bounds(*heard)] if bounds else [])]
        return self.session.objective.estimates(torch.cat(outputs, 1))

    def viewpoints(self, devices: Sequence[str]) -> list[list[str]]:
        return [list(devices)]

    def trust(self) -> dict[str, float]:
        weights = zip(self.session.code_shapes, self.decider.trust.tolist(), strict=True)
        return {
            name: round(weight, 2)
            for name, weight in weights
            if self.session.experiment.training.weigh_devices
        }
