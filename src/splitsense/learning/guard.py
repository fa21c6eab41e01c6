"""What a device agrees to, when it does not trust the coordinator."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

from splitsense.data.store import Store
from splitsense.data.windows import WindowStore
from splitsense.errors import Refusal, vetting
from splitsense.learning.device import Device
from splitsense.protocol import messages as m
from splitsense.settings.schema import DeviceSettings

FEW_BITS = 256
"""A code of so few bits is allowed however small the sample is."""
SCALE_BITS = 64
MAX_CODE_BYTES = 48 << 20
MAX_BATCH_VALUES = 2**27
OVERLAP = 32
"""A reading lies in many windows, so it may be used this many times more often than one sample."""


@dataclass(frozen=True)
class Limits:
    max_bits: int
    """Of one sample's code."""
    max_requests: int
    """For one sample, over the whole run."""
    share_weights: bool


class Guard:
    def __init__(
        self, device: Device, store: Store, limits: Limits, asked: Counter[str], files: Mapping[str, str]
    ) -> None:
        """`asked` is kept up to date with the requests for each sample.

        The coordinator chooses ids and clocks, so samples are counted by their `files`, and windows by the
        readings that they hold.
        """
        self._device, self._store, self._limits = device, store, limits
        self._asked, self._files = asked, files
        self.settings: DeviceSettings | None = None
        self._keys: list[str] = []
        """For each id of the roster; empty where the device has no such sample."""
        self._spare = 0
        """So many more windows cannot bring any reading over its limit."""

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
        if self._bits > FEW_BITS + SCALE_BITS and values >= math.prod(self._store.form.shape):
            raise raw
        if self._bits > limits.max_bits:
            raise Refusal(
                f"The recipe wants {self._bits:,} bits a sample, and --max-bits is {limits.max_bits:,}."
            )
        self._most_at_once = min(
            8 * MAX_CODE_BYTES // max(self._bits, 1), MAX_BATCH_VALUES // math.prod(ready.input_shape)
        )
        self._keys, self.settings = self._keys_of(ids), settings
        return m.encode(ready)

    def _keys_of(self, ids: list[str]) -> list[str]:
        if isinstance(self._store, WindowStore) and self._store.timing.look_back_s is not None:
            held = self._store.readings(ids)
            return [f"{self._files[found[0]]}@{found[1]}-{found[2]}" if found else "" for found in held]
        return [self._files.get(sample, "") for sample in ids]

    def _count(self, request: m.Request) -> None:
        if request.count > self._most_at_once:
            raise ValueError(f"it asks for {request.count} samples at once")
        rows, most = self._device.requests.rows(request), self._limits.max_requests
        self._asked.update(keys := [key for row in rows.tolist() if (key := self._keys[row])])
        if any(self._asked[key] > most for key in keys):
            raise Refusal(f"A sample was asked for more than {most:,} times (--max-requests).")
        self._spare -= len(keys)
        if self._spare < 0:
            self._spare = OVERLAP * most - _most_uses(self._asked)
        if self._spare < 0:
            raise Refusal(
                f"A reading was asked for in more than {OVERLAP * most:,} windows "
                f"({OVERLAP} times --max-requests)."
            )


def _most_uses(asked: Counter[str]) -> int:
    """In how many of the requested windows the most used reading lay."""
    changes: Counter[tuple[str, int]] = Counter()
    for key, count in asked.items():
        if window := re.fullmatch(r"(.*)@(\d+)-(\d+)", key, re.DOTALL):
            changes[window[1], int(window[2])] += count
            changes[window[1], int(window[3]) + 1] -= count
    return max(accumulate(changes[place] for place in sorted(changes)), default=0)
