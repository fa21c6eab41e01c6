"""Both ends of the survey: a device describes its samples, and the coordinator plans with that."""

import math
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import accumulate
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from splitsense.data.holders import OwnFolder
from splitsense.data.layouts import Entry
from splitsense.data.recordings import Recordings
from splitsense.data.records import LeftOut, Source, Stream, sendable
from splitsense.data.samples import MAX_VALUES, Array
from splitsense.data.store import Store
from splitsense.data.windows import WindowStore
from splitsense.errors import Malformed, vetting
from splitsense.network import survey
from splitsense.network.hub import Hub
from splitsense.network.wire_pb2 import Down
from splitsense.progress import Progress
from splitsense.protocol.packing import inflate
from splitsense.settings.files import build, values_of
from splitsense.settings.recipes import Values
from splitsense.settings.schema import Experiment

Reply = TypeVar("Reply", survey.Listing, survey.Inventory)
MAX_STAMPS = 100_000_000
"""Of one device, in all its recordings."""
_READING = ("data.max_pixels", "data.picture_size", "data.task", "windows.")


def reading_values(values: Values, name: str) -> Values:
    """The only settings that bear on how a device reads its samples, and so the only ones that it takes."""
    kept = {key: value for key, value in values.items() if key.startswith((*_READING, f"clocks.{name}."))}
    return {key: value for key, value in kept.items() if key != "data.task" or value == "events"}


class Surveyed:
    """The device's end. It reads its folder once, however often the coordinator begins anew."""

    def __init__(self, folder: OwnFolder, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._read: survey.Read | None = None
        self.store: Store | None = None
        self.reading: Values = {}
        self.files: Mapping[str, str] = {}

    def answer(self, payload: bytes) -> bytes:
        with vetting("the coordinator"):
            message = survey.decode(payload)
        if isinstance(message, survey.List):
            wanted = None if message.recordings is None else set(message.recordings)
            return survey.encode(survey.Listing(self._folder.list(wanted)))
        if not isinstance(message, survey.Read):
            raise Malformed("the coordinator", "it sent an answer")
        if message != self._read or not self.store:
            experiment = build(reading_values(message.settings, self._folder.name))
            self.store, self._read = self._folder.open(message.files, experiment, self._progress), message
        self.reading, self.files = reading_values(message.settings, self._folder.name), message.files
        return survey.encode(self._inventory(self.store))

    def _inventory(self, store: Store) -> survey.Inventory:
        timelines = []
        if isinstance(store, WindowStore) and store.timing.look_back_s is not None:
            for times, values in map(store.stream, store.checksums):
                read = ~np.isnan(values.reshape(len(times), -1)).all(1)
                timelines.append(
                    (
                        zlib.compress(np.diff(times, prepend=0).astype("<i8").tobytes()),
                        zlib.compress(read.tobytes()),
                    )
                )
        digest = int.from_bytes(blake2b(repr(store.checksums).encode(), digest_size=7).digest())
        # A reason can quote a file's content, so only its kind leaves the device.
        left_out = [
            LeftOut(e.device, sendable(e.item.replace(self._folder.root, f"{e.device}/")), e.kind)
            for e in store.left_out
        ]
        return survey.Inventory(store.form, list(store.checksums), digest, left_out, timelines)


class _Described:
    """A store whose samples are elsewhere."""

    def __init__(self, device: str, inventory: survey.Inventory) -> None:
        self.device, self.form, self.left_out = device, inventory.form, inventory.left_out
        self.checksums = dict.fromkeys(inventory.ids, inventory.digest)

    def positions(self, ids: Sequence[str]) -> NDArray[np.int64]:
        return np.array([0 if sample in self.checksums else -1 for sample in ids], np.int64)

    def take(self, positions: NDArray[np.int64]) -> Array:
        raise PermissionError(f"The samples of '{self.device}' never leave it.")


class RemoteFolder:
    """The coordinator's end."""

    def __init__(self, name: str, hub: Hub) -> None:
        self.name, self._hub = name, hub

    def _ask(self, message: survey.Message, expected: type[Reply]) -> Reply:
        order = Down(kind=Down.SURVEY, frames=[survey.encode(message)])
        payload = self._hub.converse(
            {self.name: order}, remember=True, pinned=isinstance(message, survey.List)
        )[self.name]
        with vetting(self.name):
            if not isinstance(reply := survey.decode(payload), expected):
                raise ValueError(f"it is no {expected.__name__}")
        return reply

    def list(self, recordings: Collection[str] | None) -> list[Entry]:
        return self._ask(
            survey.List(None if recordings is None else sorted(recordings)), survey.Listing
        ).entries

    def open(self, sources: Mapping[str, Source], experiment: Experiment, progress: Progress) -> Store:
        files = {sample: str(source) for sample, source in sources.items()}
        inventory = self._ask(
            survey.Read(files, reading_values(values_of(experiment), self.name)), survey.Inventory
        )
        form, timing = inventory.form, inventory.form.timing
        with vetting(self.name):
            if not inventory.ids or not files.keys() >= set(inventory.ids):
                raise ValueError("it lists samples that were not asked for")
            if not form.shape or min(form.shape) < 1 or math.prod(form.shape) > MAX_VALUES:
                raise ValueError(f"its samples have the shape {form.shape[:8]}")
            if timing and not all(
                0 < value < 1e10 for value in (timing.interval_s, timing.step_s, timing.gap_s)
            ):
                raise ValueError("its rate is impossible")
            if (timing and timing.look_back_s) != experiment.windows.look_back_s:
                raise ValueError("it cuts other windows")
            if not experiment.windowed:
                return _Described(self.name, inventory)
            streams = dict(zip(inventory.ids, _streams(inventory.timelines), strict=True))
            store = WindowStore(Recordings(self.name, streams, None, inventory.left_out), form)
        store.checksums = {name: crc ^ inventory.digest for name, crc in store.checksums.items()}
        return store


def _streams(timelines: Sequence[tuple[bytes, bytes]]) -> Iterator[Stream]:
    if any(total > MAX_STAMPS for total in accumulate(len(inflate(flags)) for _, flags in timelines)):
        raise ValueError(f"it has more than {MAX_STAMPS:,} readings, the limit")
    for packed, flags in timelines:
        read = np.frombuffer(inflate(flags), bool)
        steps = np.frombuffer(inflate(packed, 8 * len(read)), "<i8")
        if not 0 < len(steps) == len(read) or (steps[1:] < 0).any() or abs(steps.astype(float)).sum() > 2e17:
            raise ValueError("its time stamps are out of order")
        yield Stream(steps.cumsum(), np.where(read, 0.0, np.nan)[:, None])
