"""Reading all of one device's recordings, and finding the form that windows of them take."""

import math
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np

from splitsense.data import series, stamps
from splitsense.data.layouts import frames_in
from splitsense.data.records import LeftOut, Series, Source, Stream, Unusable, describe
from splitsense.data.samples import MAX_VALUES, Form, Timing, read
from splitsense.data.stamps import SECOND, Times
from splitsense.data.store import SampleStore, find_form, require_usable
from splitsense.errors import InputError, some
from splitsense.progress import Progress
from splitsense.settings.schema import Experiment
from splitsense.settings.windows import Clock, WindowSettings

MAX_POINTS = 16_384
"""Of a series in one sample. More are thinned to that."""
GAP_INTERVALS = 3.5
GAP_SHARE = 0.1
"""A gap is a pause of more than so many intervals, and of more than this share of the look-back."""
LONGEST_PAUSE = 200
"""In a whole recording, in intervals."""
LONGEST = 4
"""A whole recording that is more than so many times the usual length is squeezed to that."""


@dataclass
class Recordings:
    device: str
    streams: dict[str, Stream] = field(default_factory=dict)
    """For frames, the values are their positions in `frames`."""
    frames: SampleStore | None = None
    left_out: list[LeftOut] = field(default_factory=list)

    def checksums(self) -> dict[str, int]:
        frames = np.array(list(self.frames.checksums.values())) if self.frames else None
        return {
            name: zlib.crc32(times.tobytes() + (values if frames is None else frames[values]).tobytes())
            for name, (times, values, _) in self.streams.items()
        }

    def interval_s(self) -> tuple[float, float]:
        """The usual time from one reading to the next, and the longest that is not rare."""
        steps = np.concatenate([np.diff(stream.times) for stream in self.streams.values()]) / SECOND
        if not steps.any():
            raise InputError(f"No recording of '{self.device}' has two readings at different times.")
        long = float(np.quantile(steps[steps > 0], 0.9))
        mean, median = steps[steps <= GAP_INTERVALS * long].mean(), np.quantile(steps, 0.5, method="lower")
        # The median sees past dropped frames, but not past readings that come in bursts.
        steady = abs(steps - median) <= median / 2
        return float(steps[steady].mean() if median > 0.7 * mean else mean), long


def read_recordings(
    device: str,
    sources: Mapping[str, Source],
    experiment: Experiment,
    trained: Form | None,
    cache_bytes: int,
    progress: Progress,
) -> Recordings:
    found, clock = Recordings(device), experiment.clocks.get(device, Clock())
    for done, (name, source) in enumerate(sources.items(), 1):
        try:
            stream = read_stream(source, clock.unit_s)
            times = stream.times - stamps.microseconds(clock.offset_s)
            found.streams[name] = stream._replace(times=times if experiment.windowed else _closed_up(times))
        except Unusable as fault:
            found.left_out.append(LeftOut(device, describe(source, name), str(fault)))
        progress(f"Opening {device}", done, len(sources))
    columns = trained.timing.columns if trained and trained.timing else _columns(found, experiment.windows)
    for name, stream in list(found.streams.items()):
        place = {column.casefold(): index for index, column in enumerate(stream.columns)}
        if bool(place) != bool(columns) or any(column.casefold() not in place for column in columns):
            has, usually = (some(names, 8) or "frames" for names in (stream.columns, columns))
            reason = f"wrong columns: {has}, where this device has {usually}"
            found.left_out.append(LeftOut(device, describe(sources[name], name), reason))
            del found.streams[name]
        elif columns:
            order = [place[column.casefold()] for column in columns]
            found.streams[name] = Stream(stream.times, stream.values[:, order], columns)
    # Where windows are cut, one recording can be most of the data.
    require_usable(device, found.left_out, len(sources), few=0 if experiment.windowed else 5)
    if not columns:
        _load_frames(found, experiment, trained, cache_bytes, progress)
    return found


def _columns(found: Recordings, windows: WindowSettings) -> tuple[str, ...]:
    """Those that most recordings have, unless they are empty in all. The one to forecast comes first."""
    kinds = Counter(frozenset(map(str.casefold, stream.columns)) for stream in found.streams.values())
    usual = max(kinds, key=kinds.__getitem__, default=frozenset())
    filled = {
        name.casefold(): name
        for stream in reversed(found.streams.values())
        for index, name in enumerate(stream.columns)
        if not np.isnan(stream.values[:, index]).all()
    }
    if usual and not usual & filled.keys():
        raise InputError(f"The series of '{found.device}' hold no numbers.")
    first = windows.column.casefold() if windows.device == found.device else ""
    return tuple(
        filled[name] for name in sorted(usual & filled.keys(), key=lambda name: (name != first, name))
    )


def _closed_up(times: Times) -> Times:
    """A whole recording's long pauses are shortened, or one stray stamp would make it nearly all pause."""
    steps = np.diff(times, prepend=times[0])
    usual = int(np.median(steps[steps > 0])) if steps.any() else 0
    return np.asarray(times[0] + steps.clip(max=LONGEST_PAUSE * usual).cumsum())


def read_stream(source: Source, unit_s: float | None) -> Stream:
    if isinstance(source, Stream):
        return source
    if isinstance(source, Series):
        return series.from_arrays(source, unit_s)
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".csv":
        return series.read_csv(Path(source), unit_s)
    if not isinstance(source, str | PathLike) or not (frames := frames_in(source)):
        raise Unusable("not a recording: that is a .csv file, or a folder of frames named by their time")
    times = stamps.from_numbers(np.array([time for time, _ in frames]), unit_s)
    order = times.argsort(kind="stable")
    files = np.array([path for _, path in frames], object)[order]
    for first in np.flatnonzero(np.diff(times[order]) == 0):
        if not np.array_equal(read(files[first]), read(files[first + 1])):
            raise Unusable(
                f"not usable: {some(Path(f).name for f in files[first : first + 2])} have one time"
            )
    return Stream(times[order], files)


def _load_frames(
    found: Recordings, experiment: Experiment, trained: Form | None, cache_bytes: int, progress: Progress
) -> None:
    """A frame that cannot be read is a dropped frame."""
    ids = {name: [f"{name}, frame {k}" for k in range(len(s.times))] for name, s in found.streams.items()}
    sources = {
        frame: source
        for name, stream in found.streams.items()
        for frame, source in zip(ids[name], stream.values, strict=True)
    }
    form = trained.timing.frame if trained and trained.timing else None
    form = form or find_form(found.device, sources, experiment.data)
    found.frames = store = SampleStore(found.device, sources, form, cache_bytes, progress)
    found.left_out += store.left_out
    positions = np.split(store.positions(list(sources)), np.cumsum([len(frames) for frames in ids.values()]))
    found.streams = {
        name: Stream(stream.times[at >= 0], at[at >= 0])
        for (name, stream), at in zip(found.streams.items(), positions, strict=False)
        if (at >= 0).any()
    }


def form_of(recordings: Recordings, windows: WindowSettings) -> Form:
    """Windows hold the look-back at the device's own rate. Without one, a sample is a whole recording."""
    interval_s, long_s = recordings.interval_s()
    lengths_s = [float(np.ptp(stream.times)) / SECOND for stream in recordings.streams.values()]
    span_s = windows.look_back_s
    if span_s is None:
        span_s = min(max(lengths_s), LONGEST * float(np.median(lengths_s))) + interval_s / 2
    frame = recordings.frames.form if recordings.frames else None
    columns = next(iter(recordings.streams.values())).columns
    # A frame with one axis is a reading of so many channels. A picture gets one more channel: its age.
    each: tuple[int, ...] = (len(columns),) if frame is None else (math.prod(frame.shape),)
    most = MAX_POINTS
    if frame and len(frame.shape) == 3:
        each, most = (*frame.shape[:2], frame.shape[2] + 1), windows.max_frames
    points = int(span_s / interval_s + 0.2) + 1
    if (values := min(points, most) * math.prod(each)) > MAX_VALUES:
        raise InputError(
            f"A sample of '{recordings.device}' would have {values:,} values; the limit is {MAX_VALUES:,}."
        )
    step_s = interval_s if points <= most else span_s / (most - 1)
    gap_s = windows.gap_s or max(GAP_INTERVALS * interval_s, 1.5 * long_s, GAP_SHARE * span_s)
    timing = Timing(interval_s, step_s, gap_s, windows.look_back_s, columns, frame)
    return Form(False, each, "float32", (min(points, most), *each), timing)
