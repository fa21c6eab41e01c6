"""One device's recordings, from which it cuts a sample whenever one is asked for."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from splitsense.data.recordings import Recordings
from splitsense.data.samples import Array, Form
from splitsense.data.stamps import SECOND, Times, microseconds

EARLY = 0.25
"""A reading counts as in a window up to this share of an interval before its start."""
Indices = NDArray[np.int64]


def window_ids(recording: str, ends: Times) -> list[str]:
    return [f"{recording}@{end}" for end in ends.tolist()]


class WindowStore:
    """All recordings lie on one time line, with gaps between them. Each reading is kept once."""

    def __init__(self, recordings: Recordings, form: Form) -> None:
        assert form.timing
        self.device, self.form, self.timing = recordings.device, form, form.timing
        self.left_out, self.checksums = recordings.left_out, recordings.checksums()
        self._frames = recordings.frames
        self._gap = microseconds(self.timing.gap_s)
        # Of a device that is slower than the look-back is long, a window holds the latest reading.
        self._span = microseconds(self.timing.look_back_s or 0) * (form.shape[0] > 1)
        self._early = microseconds(EARLY * self.timing.interval_s)

        streams = recordings.streams
        self._number = {name: number for number, name in enumerate(streams)}
        self._bounds = np.cumsum([0, *(len(stream.times) for stream in streams.values())])
        self._origins = np.array([stream.times[0] for stream in streams.values()])
        self._lengths = np.array([np.ptp(stream.times) for stream in streams.values()])
        apart = 2 * self._gap + self._span + SECOND
        self._shifts = np.cumsum(self._lengths + apart) - self._lengths - self._origins
        self._times = np.concatenate(
            [s.times + by for s, by in zip(streams.values(), self._shifts, strict=True)]
        )
        self._values = np.concatenate([stream.values for stream in streams.values()])
        self._middles = (self._times[1:] + self._times[:-1]) // 2
        self._gaps_before = np.cumsum(np.diff(self._times, prepend=0) > self._gap)
        read = np.ones(len(self._times), bool) if self._frames else ~np.isnan(self._values).all(1)
        self._read_before = np.concatenate([[0], read.cumsum()])

    @property
    def reach(self) -> int:
        """How long before its end a window's readings can lie."""
        return self._span + self._early if self._span else self._gap

    def stream(self, recording: str) -> tuple[Times, Array]:
        number = self._number[recording]
        rows = slice(*self._bounds[number : number + 2])
        return self._times[rows] - self._shifts[number], self._values[rows]

    def positions(self, ids: Sequence[str]) -> Indices:
        """Where `take` finds each of these samples; -1 for those that the device lacks."""
        if self.timing.look_back_s is None:
            return np.array([self._number.get(sample, -1) for sample in ids], np.int64)
        parts = [sample.rpartition("@") for sample in ids]
        numbers = np.array([self._number.get(recording, -1) for recording, _, _ in parts], np.int64)
        ends = self._on_line(numbers, np.array([int(end) for _, _, end in parts], np.int64))
        first, last = self._inside(ends)
        read = (self._read_before[last + 1] > self._read_before[first]) & (
            ends - self._times[last] <= self.reach
        )
        return np.where(self._unbroken(ends, 0) & read, ends, -1)

    def readings(self, ids: Sequence[str]) -> Iterator[tuple[str, int, int] | None]:
        """Each window's recording, and the numbers in it of its first and last reading; if it is held."""
        names, ends = list(self._number), self.positions(ids)
        first, last = self._inside(ends)
        numbers = self._bounds.searchsorted(last, "right") - 1
        rows = (ends, numbers, first - self._bounds[numbers], last - self._bounds[numbers])
        for end, number, start, stop in zip(*(row.tolist() for row in rows), strict=True):
            yield (names[number], start, stop) if end >= 0 else None

    def covers(self, recording: str, ends: Times, beyond: int = 0) -> NDArray[np.bool_]:
        """Whether readings go on without a gap from each window's start to this long after its end."""
        return self._unbroken(
            self._on_line(np.full(len(ends), self._number.get(recording, -1)), ends), beyond
        )

    def _on_line(self, numbers: Indices, ends: Times) -> Times:
        since = ends - self._origins[numbers]
        known = (numbers >= 0) & (since >= 0) & (since <= self._lengths[numbers] + self._gap)
        return np.where(known, ends + self._shifts[numbers], 0)

    def _latest(self, times: Times) -> Indices:
        return self._times.searchsorted(times, "right") - 1

    def _unbroken(self, ends: Times, beyond: int) -> NDArray[np.bool_]:
        first, last = (
            self._latest(np.minimum(ends - self._span + 2 * self._early, ends)),
            self._latest(ends + beyond),
        )
        fresh = ends + beyond - self._times[last] <= self._gap
        return np.asarray(
            (ends > 0) & (first >= 0) & fresh & (self._gaps_before[first] == self._gaps_before[last])
        )

    def _inside(self, ends: Times) -> tuple[Indices, Indices]:
        """The first and the last reading of each window."""
        last = self._latest(ends)
        return np.minimum(self._times.searchsorted(ends - self._span - self._early), last), last

    def take(self, positions: Indices) -> Array:
        points, step = self.form.shape[0], self.timing.step_s * SECOND
        if self.timing.look_back_s is None:
            first, last = self._bounds[positions], self._bounds[positions + 1] - 1
            ends, steps = self._times[last], self._lengths[positions] / max(1, points - 1)
            # A clip's frames spread over its length. A series keeps its rate, unless it is too long.
            steps = steps if len(self.form.shape) == 4 else np.maximum(steps, step)
            grid = self._times[first, None] + (steps[:, None] * np.arange(points)).astype(np.int64)
        else:
            ends, (first, last) = positions, self._inside(positions)
            newest = np.maximum(self._times[last], ends - microseconds(self.timing.interval_s))
            grid = newest[:, None] - (step * np.arange(points)[::-1]).astype(np.int64)
        rows = self._middles.searchsorted(grid).clip(first[:, None], last[:, None])
        if len(self.form.shape) == 4:
            return self._clips(rows, (ends[:, None] - self._times[rows]) / SECOND)
        values = self._frames.take(self._values[rows].ravel()) if self._frames else self._values[rows]
        values = _held(values.reshape(len(rows), *self.form.shape))
        if self.timing.look_back_s is None:
            values[grid > ends[:, None] + step / 2] = np.nan
        return values

    def _clips(self, rows: Indices, ages_s: Array) -> Array:
        assert self._frames
        # Laid out with channels first, which is how encoders read them.
        clips = np.empty((len(rows), self.form.shape[-1], *self.form.shape[:-1]), np.float32)
        pictures = np.moveaxis(
            self._frames.take(self._values[rows].ravel()).reshape(*clips[:, 0].shape, -1), -1, 1
        )
        clips[:, :-1], clips[:, -1] = pictures, ages_s[..., None, None]
        if self._frames.form.depth:
            np.putmask(clips[:, :-1], pictures == 0, np.nan)
        return np.moveaxis(clips, 1, -1)


def _held(values: Array) -> Array:
    """A missing value becomes the one before it in its sample, or else the first that the sample has."""
    rows = np.flatnonzero(np.isnan(values).any((1, 2)))
    read = ~np.isnan(values[rows])
    latest = np.where(read, np.arange(values.shape[1])[:, None], read.argmax(1)[:, None])
    values[rows] = np.take_along_axis(values[rows], np.maximum.accumulate(latest, 1), 1)
    return values
