"""The schemes in which the head learns alone, from codes that crossed once."""

import tempfile
from collections.abc import Sequence

import numpy as np
import torch

from splitsense.learning.checkpoints import Shelf
from splitsense.learning.flipping import flip_chance, flipped, stored_secret
from splitsense.learning.session import Heard
from splitsense.learning.split_steps import SplitSteps
from splitsense.protocol import messages as m
from splitsense.protocol.ledger import Purpose
from splitsense.seeds import generator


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
