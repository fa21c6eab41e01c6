"""A trained device that encodes what is new: samples, or the windows that new readings complete."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import watchfiles

from splitsense.data.layouts import frame_time
from splitsense.data.matching import open_store
from splitsense.data.recordings import read_stream
from splitsense.data.records import Source, Stream, Unusable, clean
from splitsense.data.samples import SUFFIXES, load
from splitsense.data.stamps import SECOND, from_numbers, microseconds
from splitsense.data.store import SampleStore
from splitsense.data.windows import window_ids
from splitsense.errors import InputError
from splitsense.learning.checkpoints import Shelf, read_state
from splitsense.learning.device import Device, stored_form
from splitsense.network.wire_pb2 import Sighting
from splitsense.progress import silent
from splitsense.protocol import messages as m
from splitsense.settings.parts import Parts
from splitsense.settings.schema import DeviceSettings, Experiment
from splitsense.settings.windows import Clock

log = logging.getLogger("splitsense")
UNIX_TIME = 10**9 * SECOND
"""Stamps beyond this come from the device's own clock, and not from the start of a recording."""
MOST_WINDOWS_AT_ONCE = 256
MOST_RECORDINGS = 64
MOST_UNSENT = 16_384
HEAD_BYTES, TAIL_BYTES = 1 << 14, 1 << 18


class Sensor:
    def __init__(
        self,
        name: str,
        weights: Path,
        settings: DeviceSettings,
        reading: Experiment,
        parts: Parts,
        tell: Callable[[Sighting], None],
    ) -> None:
        self.name, self._tell = name, tell
        self.offset_s = 0.0
        """How far its clock is ahead, as last measured."""
        self.stride_s = reading.windows.stride_s or 0.0
        """From one window to the next. Without it, readings are only collected."""
        self._clock, self._reading = (
            reading.clocks.get(name, Clock()),
            reading.model_copy(
                update={"clocks": {name: Clock(unit_s=reading.clocks.get(name, Clock()).unit_s)}}
            ),
        )
        self._form = stored_form(trained := read_state(weights))
        empty = SampleStore(name, {}, self._form, 0)
        self._device = Device(empty, parts, torch.device("cpu"), Shelf(weights, weights.parent), trained)
        self._device.answer(m.Setup(settings.model_dump_json().encode(), m.pack_roster([]), 0))
        self._recent: dict[str, tuple[Stream, int | None]] = {}
        """Each recording's last readings, and the last end that was encoded."""
        self._lock = threading.Lock()

    @property
    def windowed(self) -> bool:
        return self._reading.windowed

    def push(self, name: str, source: Source) -> None:
        """A whole sample; or, for windows, a recording's newest readings."""
        try:
            with self._lock:
                if self.windowed:
                    return self._extend(name, read_stream(source, self._clock.unit_s))
                if self._form.timing:
                    store = open_store(self.name, {name: source}, self._reading, self._form, 1 << 26, silent)
                    sample = store.take(store.positions([name]))
                else:
                    sample = np.array(load(source, self._form)[None])
                self._tell(Sighting(id=name, code=self._device.encode(sample)))
        except Unusable as fault:
            raise InputError(f"{name}: {fault}.") from fault

    def _extend(self, recording: str, new: Stream) -> None:
        timing = self._form.timing
        assert timing
        stream, done = self._recent.pop(recording, (None, None))
        if new.values.ndim > 2:
            new = new._replace(values=np.fromiter(new.values, object, len(new.times)))
        if stream and stream.columns == new.columns:
            later = new.times > stream.times[-1]
            times, values = (
                np.concatenate([old, found[later]]) for old, found in zip(stream[:2], new[:2], strict=True)
            )
            new = Stream(times, values, new.columns)
        if not microseconds(self.stride_s):
            self._recent[recording] = (
                Stream(new.times[-MOST_UNSENT:], new.values[-MOST_UNSENT:], new.columns),
                done,
            )
            return
        offset = microseconds(self.offset_s if new.times[-1] > UNIX_TIME else self._clock.offset_s)
        stride, reach = microseconds(self.stride_s), microseconds((timing.look_back_s or 0) + timing.gap_s)
        # A window is complete once no further reading is due in it.
        last = (int(new.times[-1]) - offset + microseconds(0.5 * timing.interval_s)) // stride
        first = (
            max(
                last - MOST_WINDOWS_AT_ONCE,
                (int(new.times[0]) - offset) // stride - 1 if done is None else done,
            )
            + 1
        )
        kept = slice(
            max(0, int(new.times.searchsorted(min(first, last) * stride + offset - reach)) - 1), None
        )
        new = Stream(new.times[kept], new.values[kept], new.columns)
        self._recent[recording] = new, max(last, first - 1)
        if len(self._recent) > MOST_RECORDINGS:
            del self._recent[next(iter(self._recent))]
        if len(ends := np.arange(first, last + 1) * stride):
            readings = {recording: new._replace(times=new.times - offset)}
            store = open_store(self.name, readings, self._reading, self._form, 1 << 26, silent)
            for end, position in zip(ends, store.positions(window_ids(recording, ends)), strict=True):
                if position >= 0:
                    self._tell(
                        Sighting(
                            id=recording, end=int(end), code=self._device.encode(store.take(position[None]))
                        )
                    )

    def take_files(self, root: Path, paths: Sequence[Path]) -> dict[Path, Exception]:
        """Returns those that cannot be read yet, and why."""
        unread: dict[Path, Exception] = {}
        frames: dict[str, list[tuple[float, Path]]] = {}
        for path in paths:
            name = clean(path.relative_to(root).with_suffix("").as_posix())
            try:
                if not self.windowed:
                    self.push(name, path)
                elif path.suffix.lower() == ".csv":
                    self._push_tail(name, path)
                elif (time := frame_time(path.name)) is not None:
                    frames.setdefault(clean(path.parent.relative_to(root).as_posix()), []).append(
                        (time, path)
                    )
            except (InputError, OSError) as fault:
                unread[path] = fault
        for name, found in frames.items():
            for time, path in sorted(found):
                try:
                    assert self._form.timing and self._form.timing.frame, "this device has series, not frames"
                    load(path, self._form.timing.frame)
                    self.push(
                        name,
                        Stream(from_numbers(np.array([time]), self._clock.unit_s), np.array([path], object)),
                    )
                except (InputError, Unusable, AssertionError) as fault:
                    unread[path] = fault
        return unread

    def _push_tail(self, name: str, path: Path) -> None:
        """Of a growing file, only the header and the last whole lines are read."""
        with path.open("rb") as file, TemporaryDirectory() as scratch:
            text, size = file.read(HEAD_BYTES), file.seek(0, 2)
            file.seek(start := max(len(text), size - TAIL_BYTES))
            rest = file.read()
            text = (
                text + rest
                if start == len(text)
                else text.rpartition(b"\n")[0] + b"\n" + rest.partition(b"\n")[2]
            )
            (tail := Path(scratch, path.name)).write_bytes(text.rpartition(b"\n")[0])
            self.push(name, tail)


class Watcher:
    """Notes the files that appear or grow in a folder."""

    def __init__(self, root: Path, since_s: float) -> None:
        """`since_s` is the Unix time from which files count as new, for loading a model takes a while."""
        if not root.is_dir():
            raise InputError(f"{root} is not a folder.")
        self.root, self.stopped = root.resolve(), threading.Event()
        self._changes = watchfiles.watch(
            self.root,
            watch_filter=None,
            debounce=10,
            step=2,
            stop_event=self.stopped,
            rust_timeout=50,
            yield_on_timeout=True,
        )
        first = next(self._changes)
        for folder, _, names in os.walk(self.root):
            for path in (f"{folder}{os.sep}{name}" for name in names):
                with suppress(OSError):
                    if os.lstat(path).st_ctime >= since_s:
                        first.add((watchfiles.Change.modified, path))
        self._first = first

    def feed(self, sensor: Sensor) -> None:
        """Until `stopped`. A file that is still being written is tried again when it changes."""
        sent: dict[Path, tuple[int, int]] = {}
        for changes in chain([self._first], self._changes):
            paths = {Path(path) for change, path in changes if change != watchfiles.Change.deleted}
            # Files can be in a new folder before it is watched.
            new = [Path(path) for change, path in changes if change == watchfiles.Change.added]
            paths.update(inner for folder in new if folder.is_dir() for inner in folder.rglob("*"))
            marks = {
                path: mark for path in sorted(paths) if (mark := self._mark(path)) and sent.get(path) != mark
            }
            for path, fault in sensor.take_files(self.root, list(marks)).items():
                log.warning("%s cannot be used as it is now: %s", path, fault)
            sent |= marks
            if len(sent) > 10_000:
                sent = dict(list(sent.items())[-5000:])

    def _mark(self, path: Path) -> tuple[int, int] | None:
        hidden = any(part.startswith(".") for part in path.relative_to(self.root).parts)
        try:
            found = path.stat()
        except OSError:
            return None
        usable = not hidden and found.st_size and path.suffix[1:].lower() in SUFFIXES
        return (found.st_size, found.st_mtime_ns) if usable else None
