"""What is known of a data set before any sample is read."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from splitsense.errors import InputError

_UNSEEN = str.maketrans("\r\u00a0", "\n ", "\0\u200b\u200e\u200f\ufeff")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


class Series(NamedTuple):
    """A recording in memory: one reading, row of channels or frame for each time, in seconds."""

    times: ArrayLike
    values: ArrayLike
    columns: Sequence[str] | None = None


class Stream(NamedTuple):
    """A recording as it has been read."""

    times: NDArray[np.int64]
    """Rising, in microseconds."""
    values: NDArray[Any]
    """Readings × channels, with NaN where one is missing; or frames, or the files that hold them."""
    columns: tuple[str, ...] = ()


class Unusable(Exception):
    """A sample cannot be used. The message is the reason."""


Source = str | PathLike[str] | NDArray[Any] | Callable[[], ArrayLike] | Series | Stream


class Record(NamedTuple):
    """One device's view of one sample. Records with the same id are views of the same event."""

    device: str
    id: str
    source: Source
    """A file, a folder of frames, a `Series`, an array, or a function that returns an array when needed."""
    label: str | float | None = None
    group: str | int | None = None


class LeftOut(NamedTuple):
    device: str
    item: str
    reason: str

    @property
    def kind(self) -> str:
        return self.reason.partition(":")[0]


@dataclass
class Catalog:
    origin: str
    sources: dict[str, dict[str, Source]] = field(default_factory=dict)
    """By device, then by id."""
    labels: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    openers: dict[str, Callable[..., Any]] = field(default_factory=dict)
    """For devices that read their own samples: each one's `Holder.open`."""


def sendable(name: str) -> str:
    """A file name that is not UTF-8 holds stand-ins for its bytes, which no message can carry."""
    return name.encode(errors="backslashreplace").decode()


def clean(text: object) -> str:
    """Text as it is compared: without outer space or what cannot be seen, and in one Unicode form."""
    if not (name := str(text)).isprintable():
        name = sendable(name).translate(_UNSEEN)
    return unicodedata.normalize("NFC", name).strip()


def cell(value: object) -> str:
    """A label or group as text; empty if there is none."""
    return "" if value is None or value != value else clean(value)


def caseless(word: str) -> str:
    """Words that differ only in case, width or a final full stop are the same, except single letters."""
    word = word if word.isascii() else word.translate(_FULL_WIDTH)
    word = word.removesuffix(".") or word
    return word.casefold() if len(word) > 1 else word


def spellings(words: Iterable[str]) -> dict[str, str]:
    """Each word's most common spelling."""
    chosen: dict[str, str] = {}
    counts = sorted(Counter(words).items(), key=lambda item: (-item[1], item[0]))
    return {word: chosen.setdefault(caseless(word), word) for word, _ in counts}


def describe(source: Source, sample: str) -> str:
    return str(source) if isinstance(source, str | PathLike) else f"sample {sample}"


def collect(origin: str, records: Iterable[Record]) -> Catalog:
    """Gather records by id, and leave out what they contradict each other about."""
    views: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if not isinstance(record, Record):
            raise InputError(f"{origin}: a reader must yield splitsense.Record, not {type(record).__name__}.")
        views[clean(record.id)].append(record)
    catalog = Catalog(origin)
    for sample, found in views.items():
        labels = {cell(record.label) for record in found} - {""}
        groups = {cell(record.group) for record in found} - {""}
        conflict = ""
        for what, values in (("labels", labels), ("groups", groups)):
            if len(set(map(caseless, values))) > 1:
                conflict = f"conflicting {what}: {' and '.join(sorted(values))}"
        devices = [clean(record.device) for record in found]
        for device, record in zip(devices, found, strict=True):
            sources = catalog.sources.setdefault(device, {})
            if conflict or devices.count(device) > 1:
                reason = conflict or f"duplicate id: this device has another sample called {sample}"
                catalog.left_out.append(LeftOut(device, describe(record.source, sample), reason))
            else:
                sources[sample] = record.source
        if labels:
            catalog.labels[sample] = min(labels)
        if groups:
            catalog.groups[sample] = min(groups)
    return catalog


def array_records(
    views: Mapping[str, ArrayLike], labels: ArrayLike | None = None, groups: ArrayLike | None = None
) -> Iterator[Record]:
    """Records for arrays whose first axis is the sample. A row that is all NaN is a missing view."""
    given = {f"device '{name}'": view for name, view in views.items()} | {"labels": labels, "groups": groups}
    try:
        arrays = {name: np.asarray(values) for name, values in given.items() if values is not None}
    except ValueError as error:
        raise InputError(f"Each device needs one array, with samples of one shape: {error}") from error
    lengths = {name: len(array) if array.ndim else 0 for name, array in arrays.items()}
    if not views or len(set(lengths.values())) > 1 or not all(lengths.values()):
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items()) or "there are none"
        raise InputError(f"Arrays need one row for each sample, but {counts}.")
    count = max(lengths.values())
    columns = []
    for name in ("labels", "groups"):
        column = arrays.get(name, np.full(count, None))
        if column.size != count:
            raise InputError(f"{name} must hold one value a sample, but has shape {column.shape}.")
        columns.append(column.ravel().tolist())
    for device in views:
        for index, (row, label, group) in enumerate(zip(arrays[f"device '{device}'"], *columns, strict=True)):
            row = np.asarray(row)
            if row.dtype.kind not in "fc" or not np.isnan(row).all():
                yield Record(device, str(index), row, label, group)
