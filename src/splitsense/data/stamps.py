"""Time stamps as people write them. Inside splitsense a time is a whole number of microseconds."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from splitsense.data.labels import numbers_among
from splitsense.data.records import Unusable

Times = NDArray[np.int64]
SECOND = 1_000_000
DAY = 86_400 * SECOND
LATEST_S = 1e11
_UNITS_S = {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "min": 60.0, "minutes": 60.0}
_UNITS_S |= {"ms": 1e-3, "millis": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "μs": 1e-6, "microseconds": 1e-6}
_UNITS_S |= {"ns": 1e-9, "nanoseconds": 1e-9}
_NAME = re.compile(rf"#?\s*(?:(?:date)?[ _]?time(?:[ _]?stamp)?|t)(?:[\W_]+({'|'.join(_UNITS_S)})\W*)?")
TIME_OF_DAY = r"\d{1,2}:\d\d:\d\d(?:[.,]\d+)?"


def microseconds(seconds: float) -> int:
    return round(seconds * SECOND)


def names_time(name: str) -> bool:
    return bool(_NAME.fullmatch(name.casefold()))


def unit_of(name: str) -> float | None:
    """In seconds, from a column's name such as `time (ms)`."""
    return _UNITS_S.get(match[1]) if (match := _NAME.fullmatch(name.casefold())) else None


def is_day_count(value: float) -> bool:
    """Whether a spreadsheet would show it as a date in this century."""
    return 36_526 < value < 73_051


def from_numbers(values: NDArray[np.floating], unit_s: float | None) -> Times:
    """Without a unit they are seconds, unless only a finer unit makes them a date before the year 5000."""
    if not np.isfinite(values).all():
        raise Unusable("not usable: a time is NaN or infinite")
    largest = float(abs(values).max(initial=0))
    if not unit_s and re.fullmatch(r"20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d(\d{3})?", f"{largest:.0f}"):
        raise Unusable(
            f"not usable: the time {largest:.0f} looks like a date. Write it as 2026-01-31 12:00:00"
        )
    if (
        not unit_s
        and len(values) > 1
        and is_day_count(largest)
        and 0 < abs(np.median(np.diff(values))) < 2e-4
    ):
        raise Unusable(
            f"not usable: the time {largest:.11g} looks like a spreadsheet's count of days. Save it as a "
            "date, or set clocks.NAME.unit_s = 86400"
        )
    unit_s = unit_s or next((unit for unit in (1, 1e-3, 1e-6) if largest * unit < LATEST_S), 1e-9)
    if largest * unit_s >= LATEST_S:
        raise Unusable(f"not usable: the time {largest:g}, in units of {unit_s:g} s, is past the year 5000")
    return np.rint(values * (unit_s * SECOND)).astype(np.int64)


def from_cells(
    cells: "pd.Series[str]", unit_s: float | None, running: bool = True, comma: bool = False
) -> "pd.Series[int]":
    """Numbers, dates or times of day, whichever most cells are. The other cells are left out.

    `running` cells are one clock's, in turn. `comma` says that their file has decimal commas.
    """
    values = cells.map(numbers_among(cells.unique().tolist(), "the times", comma)).dropna()
    if 2 * len(values) >= len(cells):
        return pd.Series(from_numbers(values.to_numpy(float), unit_s), values.index)
    cells = cells[cells.str.contains(r"\d[-/.:]\d")].str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    if 2 * (of_day := cells.str.fullmatch(TIME_OF_DAY)).sum() > len(cells):
        seconds = pd.to_timedelta(cells[of_day], errors="coerce").dropna().dt.total_seconds()
        # A step back by most of a day is midnight.
        midnights = (seconds.diff() < -0.9 * 86_400).cumsum() * running
        return pd.Series(from_numbers((seconds + 86_400 * midnights).to_numpy(), 1), seconds.index)
    # In "GMT+0100" people mean an hour ahead, and the parser an hour behind.
    cells = cells.str.replace(r"\s*(?:GMT|UTC)(?=[+-]\d)|\s*\(.*\)$", "", regex=True)
    if (short := cells[cells.str.match(r"\d\d-\d\d-\d\d\b")]).size:
        raise Unusable(f"not usable: '{short.iloc[0]}' could have the year first or last. Write 2026-01-31")
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    if 2 * dates.isna().sum() > len(cells):
        cells = cells[cells.str.contains(r"\d[-/.]\d+[-/.]\d|[A-Za-z]{3}.*\d{4}")]
        dates = pd.to_datetime(cells, format="mixed", dayfirst=_day_first(cells), utc=True, errors="coerce")
    return dates.dropna().dt.as_unit("us").astype(np.int64)


def _day_first(cells: "pd.Series[str]") -> bool:
    parts = cells.str.extract(r"^(\d\d?)([-/.])(\d\d?)\2\d").dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    if (first > 12).any() or (parts[1] == ".").any():
        return True
    if (second <= 12).all() and (unclear := parts.index[first != second]).size:
        raise Unusable(
            f"not usable: '{cells[unclear[0]]}' could have the day or the month first. Write 2026-01-31"
        )
    return False
