"""The first steps of a run again, with a record of what each device receives."""

import math
import shutil
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from splitsense.data.dataset import Dataset
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.job import Job
from splitsense.experiments.runs.training import prepare
from splitsense.learning.control import StepPlan, StepState
from splitsense.links.memory import MemoryLink
from splitsense.progress import Progress
from splitsense.protocol import messages as m
from splitsense.protocol.codecs import Matrix, make_codecs
from splitsense.protocol.link import Endpoint
from splitsense.protocol.packing import unpack
from splitsense.protocol.requests import Requests
from splitsense.settings.hardware import LinkSettings
from splitsense.settings.parts import Parts
from splitsense.settings.schema import DeviceSettings

MOST_STEPS = 40
MOST_SAMPLES = 2000
MOST_VALUES = 64 * 64 * 3
"""Of one sample's input, code or gradient. A colour picture of the default size stays whole."""
SECRET = "weights/label-secret"


def thinned(values: Matrix) -> Matrix:
    """Samples x values, with evenly spaced values left out where there are too many."""
    return values[:, :: math.ceil(values.shape[1] / MOST_VALUES)].copy()


class Tap:
    """Stands before a device and reads its messages, knowing nothing that they do not say."""

    def __init__(self, device: Endpoint, parts: Parts) -> None:
        self.ids: list[str] = []
        self.gradients: dict[int, Matrix] = {}
        """The first of each sample, by row. Later ones fade as the sample is learned."""
        self.labels: Matrix | None = None
        self.asked_in_steps = self.got_weights = self.sent_weights = False
        self._device, self._parts = device, parts
        self._asked: dict[int, m.Rows] = {}

    def __call__(self, payload: bytes) -> bytes | None:
        self._read(m.decode(payload))
        reply = self._device(payload)
        match reply and m.decode(reply):
            case m.Ready() as ready:
                self._holds = unpack(ready.holds, 1, len(self.ids)) == 1
                self._code_length = math.prod(ready.code_shape)
            case m.Weights():
                self.sent_weights = True
        return reply

    def _read(self, message: m.Message) -> None:
        match message:
            case m.Setup():
                self.ids = m.unpack_roster(message.roster)
                settings = DeviceSettings.model_validate_json(message.settings)
                _, self._codec = make_codecs(settings, self._parts)
                self._requests = Requests(len(self.ids), message.training, settings.seed)
            case m.Request(int(step)):
                rows = self._requests.rows(message)
                self._asked[step], self.asked_in_steps = rows[self._holds[rows]], True
            case m.Gradient(step, payload):
                rows = self._asked.pop(step)
                gradients = self._codec.decode(payload, (len(rows), self._code_length))
                room = MOST_SAMPLES - len(self.gradients)
                for row, gradient in zip(rows[:room].tolist(), thinned(gradients[:room]), strict=True):
                    self.gradients.setdefault(row, gradient)
            case m.Labels(payload):
                self.labels = np.frombuffer(payload, "<f4")
            case m.Weights():
                self.got_weights = True


def replay(
    job: Job, dataset: Dataset, run: RunFolder, scratch: RunFolder, steps: int, progress: Progress
) -> tuple[int, dict[str, Tap]]:
    """How many of the run's `steps` were repeated, and the tap of each device beyond the link.

    The link loses nothing here: a secret that rests on bad reception is none.
    """
    taps: dict[str, Tap] = {}
    steps = min(steps, MOST_STEPS, math.ceil(MOST_SAMPLES / (job.experiment.training.batch_size or 1)))

    def recording_link(endpoints: Mapping[str, Endpoint], settings: LinkSettings) -> MemoryLink:
        taps.update({name: Tap(endpoint, job.parts) for name, endpoint in endpoints.items()})
        return MemoryLink(taps, settings)

    def stop(state: StepState) -> StepPlan:
        return StepPlan(stop=state.step >= steps)

    if (secret := run.path / SECRET).exists():
        (scratch.path / SECRET).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(secret, scratch.path / SECRET)
    coordinator, _ = prepare(replace(job, stand_in=recording_link), dataset, scratch)
    coordinator.train(stop, lambda stage, done, total: progress("Replaying", done, steps))
    return coordinator.journal.step, taps
