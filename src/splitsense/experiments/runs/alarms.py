"""Events scored as an operator would: caught or missed, how late, and how many false alarms."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from splitsense.data.events import Event
from splitsense.settings.windows import WindowSettings

Reals = NDArray[np.float64]
THRESHOLDS = np.concatenate([[0.02], np.arange(0.05, 0.96, 0.05), [0.97, 0.98, 0.99]]).round(2)
COLUMNS = ("id", "label", "outcome", "start", "end", "delay_s")


class Scorer:
    """An event is caught by a window that names its class, from the tolerance before it to that after it.

    Any other window that names an event is a false alarm, and mutes that class for twice the tolerance.
    So an alarm that never stops is counted again and again.
    """

    def __init__(
        self,
        recordings: Sequence[str],
        times: NDArray[np.int64],
        events: Sequence[Event],
        classes: Sequence[str],
        windows: WindowSettings,
    ) -> None:
        """`times` are the moments that the windows predict, in order within each recording."""
        self._recordings, self._times, self._classes = recordings, times, list(classes)
        self._horizon_s, stride_s = windows.horizon_s or 0, windows.stride_s or 0
        self.hours = len(times) * stride_s / 3600
        stride, tolerance = round(1e6 * stride_s), round(1e6 * (windows.tolerance_s or 0))
        self._mute = max(2 * tolerance, stride)
        spans, first = {}, 0
        for name, rows in groupby(recordings):
            spans[name] = first, (first := first + len(list(rows)))
        self.events: list[tuple[Event, slice]] = []
        self._excused = np.zeros((len(times), len(classes)), bool)
        for event in (event for event in events if event.recording in spans):
            first, end = spans[event.recording]
            last = event.last(stride)
            edges = event.start - tolerance - 1, event.start - 1, last, last + tolerance
            early, start, stop, late = first + times[first:end].searchsorted(edges, "right")
            if event.label in classes:
                self._excused[early:late, self._classes.index(event.label)] = True
            # An event that no window of this part falls in is not this part's to catch.
            if stop > start:
                self.events.append((event, slice(early, late)))

    def _rows(self, guesses: Reals) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        named = guesses.astype(int)
        for event, near in self.events:
            wanted = self._classes.index(event.label) if event.label in self._classes else -1
            hits = self._times[near][named[near] == wanted]
            delay_s = round((hits[0] - event.start) / 1e6 - self._horizon_s, 6) if len(hits) else np.nan
            outcome = "caught" if len(hits) else "missed"
            rows.append((event.recording, event.label, outcome, event.start / 1e6, event.end / 1e6, delay_s))
        muted: dict[tuple[str, int], int] = {}
        for row in np.flatnonzero((named > 0) & ~self._excused[np.arange(len(named)), named]):
            if (time := self._times[row]) > muted.get(
                key := (self._recordings[int(row)], int(named[row])), time - 1
            ):
                muted[key] = time + self._mute
                rows.append((key[0], self._classes[key[1]], "false alarm", time / 1e6, np.nan, np.nan))
        return rows

    def outcomes(self, guesses: Reals) -> pd.DataFrame:
        """One row for each event and each false alarm. A delay below zero is an alarm before the start."""
        return pd.DataFrame(self._rows(guesses), columns=list(COLUMNS)).sort_values(["id", "start"])

    def figures(self, outcomes: pd.DataFrame) -> dict[str, Any]:
        def of(rows: pd.DataFrame) -> dict[str, Any]:
            counts, delays_s = rows["outcome"].value_counts(), rows["delay_s"].dropna()
            return {
                "caught": int(counts.get("caught", 0)),
                "missed": int(counts.get("missed", 0)),
                "false_alarms": int(counts.get("false alarm", 0)),
                "false_alarms_per_hour": float(counts.get("false alarm", 0) / self.hours),
                "median_delay_s": float(delays_s.median()) if len(delays_s) else None,
                "longest_delay_s": float(delays_s.max()) if len(delays_s) else None,
            }

        by_class = {str(label): of(rows) for label, rows in outcomes.groupby("label")}
        return of(outcomes) | {"hours": self.hours, "classes": by_class}

    def best_threshold(self, estimates: Reals) -> float:
        """The middle one of those with the fewest misses and false alarms together."""
        if not self.events:
            return 0.5
        likeliest, chance = 1.0 + estimates[:, 1:].argmax(1), 1 - estimates[:, 0]
        errors = np.array(
            [sum(row[2] != "caught" for row in self._rows(likeliest * (chance >= t))) for t in THRESHOLDS]
        )
        best = THRESHOLDS[errors == errors.min()]
        return float(best[len(best) // 2])
