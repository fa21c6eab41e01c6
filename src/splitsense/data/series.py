"""One device's recording of some channels: from a CSV file, as loggers and spreadsheets save it."""

import re
import warnings
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from splitsense.data import stamps
from splitsense.data.labels import is_blank, numbers_among
from splitsense.data.records import Series, Stream, Unusable
from splitsense.data.stamps import Times
from splitsense.data.tables import HEADER_WITHIN_LINES, headers, open_table
from splitsense.errors import InputError

MAX_CHANNELS = 4096
MAX_COLUMNS = 16_384
"""With those that have no name: as many as a spreadsheet has."""
MAX_CELLS = 2**28
_DECIMAL_COMMA = r"{0}-?(?:\b0,\d+|\d+,(?:\d\d?|\d{{4,}}))\b{0}"
ODD_ROWS = 3
"""So many rows at either end may hold no time: units, a total, a remark."""


def read_csv(path: Path, unit_s: float | None) -> Stream:
    try:
        table, time, comma = _table(path)
        times = _times(table, time, unit_s or stamps.unit_of(time), comma)
        table = table.loc[
            times.index, [name for name in table.columns if name != time and not _is_clock(name)]
        ]
        channels = {
            name: found for name in table.columns if (found := _channel(table[name], comma)) is not None
        }
    except InputError as error:
        raise Unusable(f"unreadable: {str(error).removeprefix(str(path)).strip(' ,.')}") from error
    if not channels:
        raise Unusable("not usable: it has no column of numbers beside the time")
    for name in table.columns.difference(list(channels)):
        if (table[name].groupby(times).nunique() > 1).mean() > 0.5:
            raise Unusable(f"not usable: rows of one time differ in {name}. Give each sensor its own column")
    values = np.column_stack(list(channels.values()))
    # A logger that is stopped in the middle of a line leaves half a stamp.
    end = len(values) - bool(
        len(values) > 1 and np.isnan(values[-1]).all() and times.iloc[-1] < times.iloc[-2]
    )
    return in_order(np.asarray(times, np.int64)[:end], values[:end], tuple(channels))


def _is_clock(name: str) -> bool:
    """A T beside another time is a temperature."""
    return stamps.names_time(name) and name.casefold() != "t"


def from_arrays(series: Series, unit_s: float | None) -> Stream:
    try:
        times, values = np.asarray(series.times), np.asarray(series.values)
        if times.dtype.kind in "mM":
            times = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
        else:
            times = stamps.from_numbers(times.astype(float), unit_s)
        if times.ndim != 1 or values.shape[:1] != times.shape or not values.size:
            raise ValueError(f"times of shape {times.shape} do not fit values of shape {values.shape}")
        if values.ndim > 2:
            order = times.argsort(kind="stable")
            return Stream(times[order], values if (np.diff(order) == 1).all() else values[order])
        values = values.astype(float, casting="same_kind").reshape(len(times), -1)
        columns = tuple(map(str, series.columns or range(values.shape[1])))
        if len(set(columns)) != values.shape[1]:
            raise ValueError(
                f"{len(set(columns))} different column names do not fit {values.shape[1]} channels"
            )
    except (TypeError, ValueError) as error:
        raise Unusable(f"not usable: {error}") from error
    return in_order(times, values, columns)


def _table(path: Path) -> tuple[pd.DataFrame, str, bool]:
    """The named columns, indexed by line; which of them is the time; and whether commas are decimal."""
    with open_table(path) as file:
        lines = list(islice(file, 10 * HEADER_WITHIN_LINES))
        for start, separator, header in headers(path, lines):
            named, below = [name for name in header if name], "".join(lines[start + 1 :])
            time = next(filter(_is_clock, named), None) or next(filter(stamps.names_time, named), None)
            # A title such as "Power over time" is no header, unless as many numbers follow.
            spaced = re.match(
                rf"\s*(?:[-+.\d]\S*[ ]+)(?:\S+[ ]+){{{max(0, len(named) - 2)}}}\S+[ ]*$", below, re.M
            )
            if not time or len(named) < 2 or (separator == " " and not spaced):
                continue
            if len(named) > MAX_CHANNELS or len(header) > MAX_COLUMNS:
                raise InputError(f"it has {len(header):,} columns; the limit is {MAX_CHANNELS:,}")
            if len({name.casefold() for name in named}) < len(named):
                raise InputError("its columns need different names")
            # Short and empty rows are filled up, so a small file can make a huge table.
            if path.stat().st_size > (rows := MAX_CELLS // len(header)) and any(islice(file, rows, None)):
                raise InputError(f"it has more than {MAX_CELLS:,} cells, the limit")
            comma = bool(re.search(_DECIMAL_COMMA.format('"' if separator == "," else ""), below))
            file.seek(0)
            table = _rows(file, start, separator, len(header), comma and separator != ",")
            return table.set_axis(header, axis=1)[named].dropna(how="all"), time, comma
    raise InputError("it needs a header with a column called time, and one column for each channel")


def _rows(file: TextIO, start: int, separator: str, width: int, comma: bool) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore"):
            table = pd.read_csv(
                file,
                sep=separator,
                decimal="," if comma else ".",
                names=range(width + 1),
                index_col=False,
                skiprows=start + 1,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
    except pd.errors.ParserError as error:
        raise InputError(str(error).rpartition("error: ")[2].strip()) from error
    table.index += start + 2
    if (line := table[width].first_valid_index()) is not None:
        raise InputError(f"line {line!r} has more cells than the header. Is the separator in a value?")
    return table.drop(columns=width)


def _text(column: "pd.Series[Any]") -> "pd.Series[str]":
    return column.astype(object).fillna("").astype(str).str.strip().str.lstrip("'")


def _times(table: pd.DataFrame, time: str, unit_s: float | None, comma: bool) -> "pd.Series[int]":
    column = table[time]
    if column.dtype.kind in "if":
        times = pd.Series(stamps.from_numbers(column.dropna().to_numpy(float), unit_s), column.dropna().index)
    else:
        cells = _text(column)
        remarks = [text for text in cells[cells.str.startswith("#")] if not is_blank(text)]
        column = cells = cells[~cells.isin([time, *remarks])]
        date = next((name for name in table.columns if name.casefold() == "date"), None)
        if date and cells.str.match(r"\d\d?:").any():
            cells = _text(table.pop(date))[cells.index] + " " + cells
        times = stamps.from_cells(
            cells, unit_s or stamps.unit_of(f"time {cells.iloc[:1].sum()}"), comma=comma
        )
    if times.empty:
        raise InputError(f"the column {time} holds no numbers, dates or times of day")
    odd = column.index.difference(times.index)
    odd = odd[table.loc[odd].apply(_text).ne("").any(axis=1).to_numpy(bool)] if odd.size else odd
    # A total may end the file, but a row of numbers that begins it is a reading.
    numbers = table.loc[odd].drop(columns=time).apply(pd.to_numeric, errors="coerce").notna().any(axis=1)
    inside = odd[((odd > times.index[0]) | numbers.to_numpy(bool)) & (odd < times.index[-1])]
    if inside.size or odd.size > 2 * ODD_ROWS:
        line = (inside if inside.size else odd)[0]
        raise InputError(f"line {line} has no time that can be read: {_text(column)[line]!r}")
    return times


def _channel(column: "pd.Series[Any]", comma: bool) -> NDArray[np.float64] | None:
    """Nothing for a column of remarks."""
    if column.dtype.kind in "bif":
        return column.to_numpy(float)
    cells = _text(column).replace(
        {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}
    )
    written = [text for text in cells.unique() if text not in ("-", "none", "None") and not is_blank(text)]
    values = cells.map(numbers_among(written, f"the column {column.name}", comma)).astype(float)
    words = cells[cells.isin(written) & values.isna()]
    if len(words) > values.count() and not words.str.match(r"[-+−(]?\d").all():
        return None
    if len(words):
        raise InputError(f"line {words.index[0]} has {words.iloc[0]!r} for {column.name}, which is no number")
    return np.asarray(values, np.float64)


def in_order(times: Times, values: NDArray[np.float64], columns: tuple[str, ...]) -> Stream:
    """Sorted by time, with copies of a row left out. Other readings that share a stamp follow it evenly."""
    values = np.where(abs(values) < 1e30, values, np.nan)
    if (np.diff(times) > 0).all():
        return Stream(times, values, columns)
    if (np.diff(times) <= 0).all() and times[0] > times[-1]:
        times, values = times[::-1], values[::-1]
    kept = ~pd.DataFrame(values).assign(time=times).duplicated().to_numpy()
    # Where stamps are coarser than the readings, a reading may well equal the one before.
    if len(np.unique(times)) > 0.9 * kept.sum():
        times, values = times[kept], values[kept]
    order, runs = times.argsort(kind="stable"), np.cumsum(np.diff(times, prepend=times[0]) < 0)
    # Rows out of order sort into place. Two passes over the same span would be shuffled into each other.
    if np.count_nonzero(np.diff(runs[order])) > 10 * (runs[-1] + 1):
        back = int(np.diff(times).argmin())
        raise Unusable(
            f"not usable: time goes back from {times[back] / stamps.SECOND:g} to "
            f"{times[back + 1] / stamps.SECOND:g} s and passes again. Give each pass its own file"
        )
    distinct, firsts, counts = np.unique(times[order], return_index=True, return_counts=True)
    steps = np.diff(distinct) if len(distinct) > 1 else np.array([stamps.SECOND])
    room = np.minimum(np.append(steps, steps[-1])[: len(distinct)], int(np.median(steps)))
    places = np.arange(len(times)) - firsts.repeat(counts)
    return Stream(
        times[order] + places * room.repeat(counts) // counts.repeat(counts), values[order], columns
    )
