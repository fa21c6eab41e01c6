"""What the coordinator knows once the devices are set up, and how it asks them for codes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from splitsense.errors import Malformed, vetting
from splitsense.learning.batches import batches
from splitsense.learning.objective import Objective, Values
from splitsense.learning.switchboard import Switchboard
from splitsense.models import Shape
from splitsense.models.fusion import weighted
from splitsense.protocol import messages as m
from splitsense.protocol.codecs import Codec, decode_finite, make_codecs
from splitsense.protocol.ledger import Purpose
from splitsense.protocol.packing import unpack
from splitsense.protocol.requests import Epochs, Requests
from splitsense.settings.parts import Parts
from splitsense.settings.schema import Experiment
from splitsense.settings.windows import OTHER_HORIZONS

MOST_VALUES_A_MESSAGE = 500_000
MAX_INPUT_VALUES, MAX_CODE_VALUES = 2**26, 2**20


@dataclass(frozen=True)
class Roster:
    """The samples of a session: those for training, then those for validation, then the rest."""

    ids: Sequence[str]
    training: int
    labels: Values
    """Of the training and validation samples only. The coordinator never holds a test label."""
    others: Values | None = None
    """For a forecast, the training samples' values at other horizons; NaN where there is none."""


class Heard(NamedTuple):
    """A batch of codes, for every device of the model. Where none arrived, they are zeros."""

    codes: list[Tensor]
    present: Tensor
    """Samples x devices."""

    def only(self, mask: Tensor) -> "Heard":
        """As if the devices whose mask is 0 had been silent."""
        present = self.present * mask.to(self.present)
        return Heard(weighted(self.codes, present), present)


def _sound(reply: m.Message | None) -> m.Ready:
    if not isinstance(reply, m.Ready):
        raise ValueError("it did not answer the set-up")
    for shape, most in ((reply.input_shape, MAX_INPUT_VALUES), (reply.code_shape, MAX_CODE_VALUES)):
        if not 0 < len(shape) <= 5 or min(shape) < 1 or math.prod(shape) > most:
            raise ValueError(f"it has the shape {shape[:8]}")
    if (
        min(reply.parameters, reply.operations, reply.training_operations, reply.stored, reply.activations)
        < 0
    ):
        raise ValueError("it has a negative size")
    return reply


def chunks(rows: m.Rows, devices: Iterable[m.Ready]) -> list[m.Rows]:
    """The rows in pieces that are small enough for one request."""
    largest = max(math.prod(shape) for ready in devices for shape in (ready.input_shape, ready.code_shape))
    size = max(1, min(1024, MOST_VALUES_A_MESSAGE // largest))
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class Session:
    def __init__(
        self,
        experiment: Experiment,
        roster: Roster,
        objective: Objective,
        switchboard: Switchboard,
        parts: Parts,
        accelerator: torch.device,
        known: dict[str, Shape],
    ) -> None:
        """`known` holds the code shapes of a trained model's devices, which may not all be here."""
        self.experiment = experiment
        self.roster = roster
        self.objective = objective
        self.switchboard = switchboard
        self.parts = parts
        self.accelerator = accelerator
        self.targets = torch.from_numpy(objective.targets(roster.labels)).to(accelerator)
        self.lessons = self.targets
        """What the network learns to give: for a forecast with an interval, at every horizon."""
        if experiment.coverage:
            others = np.empty((0, len(OTHER_HORIZONS))) if roster.others is None else roster.others
            wanted = np.column_stack([roster.labels[: roster.training], others])
            self.lessons = torch.from_numpy(objective.targets(wanted)).to(accelerator)

        self.own = experiment.windows.device
        self.requests = Requests(len(roster.ids), roster.training, experiment.seed)
        self.place = 0
        """Of this step's batch, in the stream of training samples."""
        self.uplinks: dict[str, Codec] = {}
        self.downlinks: dict[str, Codec] = {}
        alike: dict[str, list[str]] = {}
        for name in switchboard.devices:
            alike.setdefault(
                experiment.device_settings(name).model_dump_json(exclude_defaults=True), []
            ).append(name)
        ids = m.pack_roster(roster.ids)
        outputs = len(objective.prior) if experiment.training.scheme == "average" else 0
        for told, names in alike.items():
            switchboard.post(m.Setup(told.encode(), ids, roster.training, outputs), names)
            uplink, downlink = make_codecs(experiment.device_settings(names[0]), parts)
            self.uplinks |= dict.fromkeys(names, uplink)
            self.downlinks |= dict.fromkeys(names, downlink)
        replies = switchboard.exchange("setup")
        self.ready, self.holds = {}, {}
        for name in switchboard.devices:
            with vetting(name):
                self.ready[name] = ready = _sound(replies.get(name))
                self.holds[name] = unpack(ready.holds, 1, len(roster.ids)) == 1
        self._sample_s = {
            name: ready.training_operations / experiment.on(name, experiment.processor).operations_per_s
            for name, ready in self.ready.items()
        }
        self.frozen: dict[bytes, Heard] | None = None
        """Once the encoders no longer change, the validation samples' codes, which then cross only once."""
        self.code_shapes = known | {name: ready.code_shape for name, ready in self.ready.items()}

    def batches(self) -> Epochs:
        count, experiment = self.roster.training, self.experiment
        classes = self.roster.labels[:count].astype(np.int64) if self.objective.classes else None
        return batches(count, classes, experiment.training.balance, experiment.seed)

    def mask(self, devices: Sequence[str]) -> Tensor:
        return torch.tensor([float(name in devices) for name in self.code_shapes])

    def chunks(self, rows: m.Rows) -> list[m.Rows]:
        return chunks(rows, self.ready.values())

    def ask(
        self, step: int | None, rows: m.Rows, devices: Sequence[str], purpose: Purpose, moment: object
    ) -> dict[str, m.Message]:
        """Send a request, with whatever is queued, to those of the devices that hold any of the rows."""
        held = {name: count for name in devices if (count := int(self.holds[name][rows].sum()))}
        self.switchboard.post(self.requests.of(step, rows, self.place), list(held))
        replies = self.switchboard.exchange(purpose, moment, held)
        if purpose == "training":
            self.switchboard.ledger.compute_s += max(
                (self._sample_s[name] * count for name, count in held.items()), default=0
            )
            for name, count in held.items():
                account = self.switchboard.ledger.devices[name]
                account.requests += 1
                account.samples += count if name in replies else 0
                account.silent_steps += name not in replies and step is not None
        return replies

    def hear(
        self, step: int | None, rows: m.Rows, devices: Sequence[str], purpose: Purpose, moment: object
    ) -> Heard:
        validation = len(rows) and self.roster.training <= rows[0] <= rows[-1] < len(self.targets)
        if self.frozen is None or not validation:
            return self._hear(step, rows, devices, purpose, moment)
        if (key := rows.tobytes()) not in self.frozen:
            self.frozen[key] = self._hear(step, rows, devices, "evaluation", moment)
        return self.frozen[key]

    def _hear(
        self, step: int | None, rows: m.Rows, devices: Sequence[str], purpose: Purpose, moment: object
    ) -> Heard:
        replies = self.ask(step, rows, devices, purpose, moment)
        codes, present = [], np.zeros((len(rows), len(self.code_shapes)), np.float32)
        for column, (name, shape) in enumerate(self.code_shapes.items()):
            values = np.zeros((len(rows), math.prod(shape)), np.float32)
            if (reply := replies.get(name)) is not None:
                if not isinstance(reply, m.Codes):
                    raise Malformed(name, f"it answered a request with {type(reply).__name__}")
                present[:, column] = held = self.holds[name][rows]
                with vetting(name):
                    values[held] = decode_finite(
                        self.uplinks[name], reply.payload, (int(held.sum()), values.shape[1])
                    )
            codes.append(torch.from_numpy(values).view(-1, *shape).to(self.accelerator))
        return Heard(codes, torch.from_numpy(present).to(self.accelerator))
