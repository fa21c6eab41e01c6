"""A table of events: in which recording, from when to when, and of what kind."""

import re
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pandas as pd

from splitsense.data import stamps
from splitsense.data.labels import is_blank, tidy_classes
from splitsense.data.records import Catalog, LeftOut, Unusable
from splitsense.data.tables import IdFinder, read_labels
from splitsense.errors import InputError, some

BACKGROUND = "background"
BRIEFEST_S = 0.01
"""Events that seem to be shorter are not timed in seconds."""


class Event(NamedTuple):
    recording: str
    start: int
    end: int
    label: str
    undated: bool = False
    """Whether its times are times of day."""

    def last(self, stride: int) -> int:
        """An event that is over within a stride still gets the next window."""
        return max(self.end, self.start + stride - 1)

    def after(self, moment: int) -> "Event":
        """Times of day, on the first day on which they are not over by this moment."""
        shift = -((self.end - moment) // stamps.DAY) * stamps.DAY * self.undated
        return Event(self.recording, self.start + shift, self.end + shift, self.label)


def read_events(path: Path, catalog: Catalog) -> list[Event]:
    """In order of time. The table's groups go into the catalogue."""
    recordings = {name for sources in catalog.sources.values() for name in sources}
    finder, rows = IdFinder(recordings), {}
    for row in read_labels(path):
        if (recording := finder.find(path, row)) is None:
            catalog.left_out.append(LeftOut("", f"{path}, line {row.line}", f"no such recording: {row.id}"))
            continue
        if row.group and catalog.groups.setdefault(recording, row.group).casefold() != row.group.casefold():
            raise InputError(f"{path}, line {row.line}: '{recording}' is in two groups.")
        if row.label.casefold() != BACKGROUND and (row.start or row.end or not is_blank(row.label)):
            rows[row.line] = row._replace(id=recording)
    if not rows:
        raise InputError(f"{path} has no event in any of the recordings ({some(sorted(recordings))}).")
    cells = pd.Series(
        [text.lstrip("'") for row in rows.values() for text in (row.start, row.end or row.start)]
    )
    try:
        times = stamps.from_cells(cells, None, running=False).to_dict()
    except (Unusable, InputError) as error:
        raise InputError(f"{path}: {str(error).rstrip('.')}.") from error
    events = set()
    labels = tidy_classes([row.label for row in rows.values()])
    for index, (row, label) in enumerate(zip(rows.values(), labels, strict=True)):
        start, end = times.get(2 * index), times.get(2 * index + 1)
        if (undated := bool(re.fullmatch(stamps.TIME_OF_DAY, row.start))) and start and end is not None:
            end += stamps.DAY * (start - end > stamps.DAY / 2)
        if start is None or end is None or end < start or is_blank(label):
            raise InputError(
                f"{path}, line {row.line}: an event needs a start, an end that is not before it, and a "
                f"label, not {row.start!r}, {row.end!r} and {row.label!r}."
            )
        events.add(Event(row.id, start, end, label, undated))
    if all(stamps.is_day_count(e.start / stamps.SECOND) for e in events) and (
        0 < median(e.end - e.start for e in events) < stamps.microseconds(BRIEFEST_S)
    ):
        raise InputError(f"{path}: the times look like a spreadsheet's count of days. Save them as dates.")
    return sorted(events)
