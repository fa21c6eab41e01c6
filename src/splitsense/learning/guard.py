"""What a device agrees to, when it does not trust the coordinator."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from splitsense.errors import Refusal, vetting
from splitsense.learning.device import Device
from splitsense.protocol import messages as m
from splitsense.settings.schema import MAX_BATCH, DeviceSettings

FEW_BITS = 256
"""A code of so few bits is allowed however small the sample is."""
SCALE_BITS = 64
MAX_CODE_BYTES = 48 << 20


@dataclass(frozen=True)
class Limits:
    max_bits: int
    """Of one sample's code."""
    max_requests: int
    """For one sample, over the whole run."""
    share_weights: bool


class Guard:
    def __init__(
        self, device: Device, values: int, limits: Limits, asked: Counter[str], files: Mapping[str, str]
    ) -> None:
        """`values` is the size of a sample. `tally` brings `asked`, the requests for each sample, up to date.

        The coordinator chooses the ids, so they are counted by their `files`.
        """
        self._files = files
        self._device, self._values, self._limits, self._asked = device, values, limits, asked
        self.settings: DeviceSettings | None = None
        self._ids: list[str] = []
        self._counts = self._before = np.zeros(0, np.int64)

    def handle(self, payload: bytes) -> bytes | None:
        with vetting("the coordinator", RuntimeError, TypeError, AssertionError):
            message = m.decode(payload)
            if isinstance(message, m.Setup):
                return self._set_up(message)
            if not self.settings:
                raise ValueError("it has not set the device up")
            if isinstance(message, m.Request):
                self._count(message)
            elif isinstance(message, m.Share | m.Weights) and self.settings.training.scheme != "turns":
                raise ValueError("it exchanges weights under a recipe that has none")
            elif isinstance(message, m.Labels | m.Ready | m.Codes | m.Stored | m.Diverged):
                raise ValueError(f"a device takes no {type(message).__name__}")
            elif isinstance(message, m.Checkpoint | m.Restore) and message.step < 0:
                raise ValueError("a step is negative")
            reply = self._device.answer(message)
        return None if reply is None else m.encode(reply)

    def _set_up(self, setup: m.Setup) -> bytes:
        self.tally()
        settings, limits = DeviceSettings.model_validate_json(setup.settings), self._limits
        self.settings = None
        model, ids = settings.model, m.unpack_roster(setup.roster)
        if not 0 <= setup.training <= len(ids) or len(set(ids)) < len(ids):
            raise ValueError("its roster is inconsistent")
        if settings.training.scheme == "average":
            raise Refusal("The recipe wants the device to hold the labels and the whole network.")
        if settings.training.scheme == "turns" and not limits.share_weights:
            raise Refusal("The recipe wants the encoder's weights. To consent, pass --share-weights.")
        raw = Refusal("The recipe wants raw data: its code is no smaller than the sample itself.")
        if settings.own or (model.split == 0 and not model.code_length):
            raise raw
        ready = self._device.answer(setup)
        assert isinstance(ready, m.Ready)
        values = math.prod(ready.code_shape)
        self._bits = self._device.code_bits(values)
        if self._bits > FEW_BITS + SCALE_BITS and values >= self._values:
            raise raw
        if self._bits > limits.max_bits:
            raise Refusal(
                f"The recipe wants {self._bits:,} bits a sample, and --max-bits is {limits.max_bits:,}."
            )
        parts = (sample.rpartition("@") for sample in ids)
        self._ids = [
            self._files.get(name + at + end) or self._files.get(name, name) + at + end
            for name, at, end in parts
        ]
        self.settings = settings
        self._before = np.array([self._asked[sample] for sample in self._ids], np.int64)
        self._counts = self._before.copy()
        return m.encode(ready)

    def _count(self, request: m.Request) -> None:
        if not 0 < request.count <= MAX_BATCH or request.count * self._bits > 8 * MAX_CODE_BYTES:
            raise ValueError(f"it asks for {request.count} samples at once")
        np.add.at(self._counts, rows := self._device.requests.rows(request), 1)
        if self._counts[rows].max() > self._limits.max_requests:
            raise Refusal(
                f"A sample was asked for more than {self._limits.max_requests:,} times (--max-requests)."
            )

    def tally(self) -> None:
        for row in np.flatnonzero(self._counts != self._before):
            self._asked[self._ids[row]] = int(self._counts[row])
        self._before = self._counts.copy()
