"""Label tables and id lists, as people and spreadsheets save them."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from splitsense.data.records import clean
from splitsense.data.samples import SUFFIXES
from splitsense.errors import InputError

MAX_TABLE_BYTES = 512 << 20
HEADER_WITHIN_LINES = 100
_SEPARATORS = ",;\t| "
_COLUMNS = ("id", "label", "group", "start", "end")


class Row(NamedTuple):
    line: int
    id: str
    label: str = ""
    group: str = ""
    start: str = ""
    end: str = ""


def read_labels(path: Path) -> list[Row]:
    """The rows of a table with the columns `id`, `label` and perhaps `group`, `start` and `end`."""
    lines = _lines(path)
    rows = _table(path, lines, {"id", "label"})
    if rows is None:
        first = next((line.strip() for line in lines if line.strip()), "")
        raise InputError(
            f"{path} needs a header with the columns id and label; it begins with {first[:80]!r}."
        )
    return rows


def read_ids(path: Path) -> list[Row]:
    """One id a line, or the `id` column of a table."""
    lines = _lines(path)
    rows = _table(path, lines, {"id"})
    if rows is None:
        rows = [Row(number, clean(line).strip(",;\t").strip('"')) for number, line in enumerate(lines, 1)]
    return [row for row in rows if row.id]


def lists_events(path: Path) -> bool:
    with open_table(path) as file:
        found = headers(path, list(islice(file, HEADER_WITHIN_LINES)))
        return any({"id", "start", "end"} <= set(map(str.casefold, header)) for _, _, header in found)


@contextmanager
def open_table(path: Path) -> Iterator[TextIO]:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB.")
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _lines(path: Path) -> list[str]:
    with open_table(path) as file:
        return list(file)


def headers(path: Path, lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines under each separator, as it would read if it were the header."""
    for start, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        for separator in _SEPARATORS:
            yield (
                start,
                separator,
                [name for _, cells in _cells(path, [line], separator, start) for name in cells],
            )


def _cells(path: Path, lines: list[str], separator: str, start: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield start + reader.line_num, [clean(text) for text in cells]
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}.") from error


def _table(path: Path, lines: list[str], required: set[str]) -> list[Row] | None:
    """The rows below the first line that names the required columns, if there is such a line."""
    for start, separator, names in headers(path, lines):
        header = [name.casefold() for name in names]
        # A title such as "Label of each id" is no header.
        if required <= set(header) and (separator != " " or set(header) <= {*_COLUMNS, ""}):
            return list(_rows(path, header, _cells(path, lines[start + 1 :], separator, start + 1)))
    return None


def _rows(path: Path, header: list[str], records: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    for name in _COLUMNS:
        if header.count(name) > 1:
            raise InputError(f"{path} has two columns called '{name}'.")
    width = max(index for index, name in enumerate(header, 1) if name)
    for line, cells in records:
        if any(cells[len(header) :]) or (
            any(cells[width:]) and width < len(header) and header[width - 1] == "label"
        ):
            raise InputError(
                f"{path}, line {line} has more cells than the header. Put quotes round a value "
                "that holds the separator."
            )
        found = dict(zip(header, cells, strict=False))
        row = Row(line, *(found.get(name, "") for name in _COLUMNS))
        if "\n" in row.id + row.label + row.group:
            raise InputError(f"{path}, line {line}: a value runs over several lines. Is a quote left open?")
        if row.id and [text.casefold() for text in cells] != header:
            yield row


class IdFinder:
    """Finds the sample that a typed id means.

    An exact id always wins. Otherwise letter case, a file ending, backslashes, zeros that a spreadsheet
    dropped and a missing class folder are forgiven, as long as only one sample fits.
    """

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = ids
        self._loose: dict[str, list[str]] = defaultdict(list)

    def find(self, path: Path, row: Row) -> str | None:
        if row.id in self._ids:
            return row.id
        if not self._loose:
            for sample in self._ids:
                for key in {_loosen(sample), _loosen(sample.rpartition("/")[2])}:
                    self._loose[key].append(sample)
        fits = sorted(self._loose.get(_loosen(row.id), []))
        if len(fits) > 1:
            raise InputError(
                f"{path}, line {row.line}: the id '{row.id}' could mean '{fits[0]}' or '{fits[1]}'."
            )
        return fits[0] if fits else None


def _loosen(sample: str) -> str:
    text = sample.casefold().replace("\\", "/").lstrip("'")
    stem, dot, suffix = text.rpartition(".")
    if dot and (suffix in SUFFIXES or (stem.isdigit() and not suffix.strip("0"))):
        text = stem
    return re.sub(r"(?<![^/])0+(?=\d+(?:/|$))", "", text)
