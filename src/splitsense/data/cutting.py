"""Where windows end, and what is to be predicted from each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from splitsense.data.events import Event
from splitsense.data.stamps import SECOND, Times, microseconds
from splitsense.data.windows import WindowStore, window_ids
from splitsense.errors import InputError, some, suggest
from splitsense.settings.windows import WindowSettings

MAX_WINDOWS = 5_000_000
Reals = NDArray[np.float64]


@dataclass(frozen=True)
class Target:
    """The channel that is forecast."""

    store: WindowStore
    column: int

    @classmethod
    def of(cls, windows: WindowSettings, stores: Mapping[str, WindowStore]) -> "Target | None":
        if not windows.forecast or windows.device not in stores:
            return None
        store, wanted = stores[windows.device], windows.column
        columns = [name.casefold() for name in store.timing.columns]
        where = f"--forecast {windows.forecast}:"
        if not columns:
            raise InputError(f"{where} that device has frames. A forecast is of a column of a series.")
        if not wanted and len(columns) > 1:
            named = store.timing.columns
            raise InputError(
                f"{where} name one of its columns, as in {store.device}:{named[0]}. It has {some(named, 12)}."
            )
        if wanted and wanted.casefold() not in columns:
            raise InputError(f"{where} there is no such column. {suggest(wanted, store.timing.columns)}")
        if (windows.horizon_s or 0) <= 0.5 * store.timing.interval_s:
            raise InputError(
                f"--horizon {windows.horizon_s:g}: '{store.device}' has a reading only every "
                f"{store.timing.interval_s:.4g} s. If its stamps are not seconds, set "
                f"clocks.{store.device}.unit_s."
            )
        return cls(store, columns.index(wanted.casefold()) if wanted else 0)

    def readings(self, recording: str) -> tuple[Times, Reals]:
        times, values = self.store.stream(recording)
        return times, values[:, self.column]

    def at(self, recording: str, moments: Times) -> tuple[Reals, Times]:
        """The nearest reading, or NaN if none is within half an interval; and its time."""
        times, values = self.readings(recording)
        nearest = ((times[1:] + times[:-1]) // 2).searchsorted(moments)
        near = abs(times[nearest] - moments) <= 0.51 * SECOND * self.store.timing.interval_s
        return np.where(near, values[nearest], np.nan), times[nearest]

    def latest(self, recording: str, ends: Times) -> Reals:
        """The last value in each window, or NaN."""
        times, values = self.readings(recording)
        times, values = (
            np.append(ends.min() - self.store.reach - 1, times[read := ~np.isnan(values)]),
            np.append(np.nan, values[read]),
        )
        last = times[1:].searchsorted(ends, "right")
        return np.where(ends - times[last] <= self.store.reach, values[last], np.nan)


def cut(
    stores: Mapping[str, WindowStore], recordings: Sequence[str], windows: WindowSettings
) -> dict[str, Times]:
    """The ends of each recording's windows: on the forecast device's readings, or else one every stride."""
    assert windows.stride_s and windows.look_back_s is not None
    stride, look_back = max(1, microseconds(windows.stride_s)), microseconds(windows.look_back_s)
    found, total = {}, 0
    for recording in recordings:
        holders = [store for store in stores.values() if recording in store.checksums]
        if (own := stores.get(windows.device)) in holders:
            assert own
            ends = np.unique(own.stream(recording)[0])
            ends = ends[own.covers(recording, ends)]
            if len(ends) and stride > 1.01 * (interval := microseconds(own.timing.interval_s)):
                ends = ends[np.unique((ends - ends[0] + interval // 2) // stride, return_index=True)[1]]
        else:
            # Only strides near a reading are tried, so that a long gap costs nothing.
            spans = [span for store in holders for span in _spans(store, recording)]
            _require_few(total + max(((last - first) // stride for first, last in spans), default=0))
            pieces = [
                np.arange(-(-(first + look_back) // stride), last // stride + 1) for first, last in spans
            ]
            ends = np.unique(np.concatenate([np.empty(0, np.int64), *pieces])) * stride
            ids = window_ids(recording, ends)
            ends = ends[np.any([store.positions(ids) >= 0 for store in holders], axis=0)] if holders else ends
        _require_few(total := total + len(ends))
        if len(ends):
            found[recording] = ends
    if not found:
        longest = max(b - a for s in stores.values() for name in s.checksums for a, b in _spans(s, name))
        raise InputError(
            f"No window fits: --look-back is {windows.look_back_s:g} s, and the longest stretch without a "
            f"gap lasts {longest / SECOND:g} s. windows.gap_s sets how long a pause must be to count as one."
        )
    return found


def _spans(store: WindowStore, recording: str) -> list[tuple[int, int]]:
    times, _ = store.stream(recording)
    breaks = np.flatnonzero(np.diff(times) > microseconds(store.timing.gap_s))
    return list(
        zip(times[np.append(0, breaks + 1)].tolist(), times[np.append(breaks, -1)].tolist(), strict=True)
    )


def _require_few(count: int) -> None:
    if count > MAX_WINDOWS:
        raise InputError(f"That makes more than {MAX_WINDOWS:,} windows, the limit. Give a longer --stride.")


def event_labels(moments: Times, events: Sequence[Event], stride: int, background: str) -> list[str]:
    """What goes on at each moment. Of two events, the later wins."""
    labels = np.full(len(moments), background, object)
    for event in events:
        labels[moments.searchsorted(event.start) : moments.searchsorted(event.last(stride), "right")] = (
            event.label
        )
    return list(labels)
