"""Which file is which device's view of which sample. Only names are read here."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from splitsense.data.records import Catalog, LeftOut, Record, clean, collect, spellings
from splitsense.data.samples import SUFFIXES
from splitsense.errors import InputError, some

_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir"}
_OUTPUTS: tuple[list[str], ...] = (
    ["run.json"],
    ["device.json"],
    ["comparison.json", "trials"],
    ["plan.json", "trials"],
)
_OUTPUTS += (["simulation.json", "scene.npz"],)
_TOKEN = re.compile(r"\{(\w+)(?::(\d+))?\}|\*")
_FRAME = re.compile(r"(-?[0-9]+(?:[.,][0-9]+)?(?:e[-+]?[0-9]{1,2})?)\.([A-Za-z]+)")
_FRAME_SUFFIXES = SUFFIXES - {"csv"}
MAX_PATTERN_FIELDS = 12
Filmed = Callable[[str, str], bool]
"""Whether a device's folder of numbered files, by these two names, is a recording and not a class."""


class _Place(NamedTuple):
    """What a path says."""

    device: str
    name: str
    label: str = ""
    group: str = ""


class Entry(NamedTuple):
    path: str
    """From the data folder. A folder's ends in a slash."""
    framed: bool = False
    """Whether it is a folder of frames."""


def read_layout(folder: Path, pattern: str | None, filmed: Filmed) -> Catalog:
    """Catalogue `<device>/[<class>/]<name>`, a file or a folder of frames; or what fits a pattern."""
    framed = re.fullmatch(r"(.*)/\{time\}(\.[^/]*)?", pattern or "")
    pattern = framed[1] if framed else pattern
    root = os.path.join(folder, "")  # noqa: PTH118 (a Path for each file would double the time)
    found = entries(root, pattern.count("/") if pattern else 2, None if pattern else filmed)
    catalog = catalogue(
        str(folder), root, found if framed or not pattern else (Entry(e.path) for e in found), pattern
    )
    for name in () if pattern else _device_folders(folder):
        catalog.sources.setdefault(name, {})
    return catalog


def entries(root: str, depth: int, filmed: Filmed | None) -> Iterator[Entry]:
    for path in _walk(root, "", depth, filmed):
        yield Entry(path, path.endswith("/") and bool(frames_in(root + path)))


def catalogue(origin: str, root: str, found: Iterable[Entry], pattern: str | None = None) -> Catalog:
    locate = _compile(pattern) if pattern else _locate
    placed: list[tuple[_Place, str]] = []
    left_out = []
    for relative, framed in found:
        stem, _, suffix = (relative[:-1], "", "") if relative.endswith("/") else relative.rpartition(".")
        if relative.endswith("/") and not framed:
            reason = "nested too deep: see data.pattern for other layouts"
        elif not framed and suffix.lower() not in SUFFIXES:
            reason = "not a sample: only pictures, .npy arrays and .csv series are read"
        elif place := locate(stem):
            placed.append((place, root + relative))
            continue
        else:
            reason = "does not fit the pattern"
        top, inside, _ = relative.partition("/")
        if inside:
            left_out.append(LeftOut("" if pattern else clean(top), root + relative, reason))
    catalog = collect(origin, _records(placed, left_out))
    catalog.left_out += left_out
    return catalog


def folder_key(name: str) -> str:
    """By which a folder is recognised in a table of labels."""
    return name.casefold().lstrip("0")


def _entries(folder: str | os.PathLike[str]) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            kept = [e for e in listing if not e.name.startswith(".") and e.name.lower() not in _CLUTTER]
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}.") from error
    return sorted(kept, key=lambda entry: entry.name)


def _is_output(folder: str) -> bool:
    """Whether this is a folder that splitsense wrote beside the devices, or holds such folders."""
    if Path(folder).name == "runs" and any(_is_output(e.path) for e in _entries(folder) if e.is_dir()):
        return True
    return any(all(Path(folder, name).exists() for name in marks) for marks in _OUTPUTS)


def _device_folders(folder: Path) -> list[str]:
    return [clean(entry.name) for entry in _entries(folder) if entry.is_dir() and not _is_output(entry.path)]


def frame_time(name: str) -> float | None:
    match = _FRAME.fullmatch(name)
    return float(match[1].replace(",", ".")) if match and match[2].lower() in _FRAME_SUFFIXES else None


def frames_in(folder: str | os.PathLike[str]) -> list[tuple[float, str]]:
    """The files that are named by a time, with that time."""
    found = _entries(folder) if Path(folder).is_dir() else ()
    return [(time, entry.path) for entry in found if (time := frame_time(entry.name)) is not None]


def _walk(root: str, inside: str, depth: int, filmed: Filmed | None) -> Iterator[str]:
    """Files by their path from `root`; and, ending in a slash, recordings and folders that lie too deep."""
    for entry in _entries(root + inside):
        if not entry.is_dir():
            yield inside + entry.name
        elif depth == 0 or (
            depth == 1 and filmed and filmed(clean(inside[:-1]), clean(entry.name)) and frames_in(entry.path)
        ):
            yield f"{inside}{entry.name}/"
        elif inside or not _is_output(entry.path):
            yield from _walk(root, f"{inside}{entry.name}/", depth - 1, filmed)


def _locate(stem: str) -> _Place | None:
    match stem.split("/"):
        case [device, name]:
            return _Place(device, name)
        case [device, label, name]:
            return _Place(device, name, label)
    return None


def _compile(pattern: str) -> Callable[[str], _Place | None]:
    """`{field}` is any text within a name, `{field:4}` is four characters, and `*` is skipped."""
    stem, dot, suffix = pattern.rpartition(".")
    body = stem if dot and (suffix.lower() in SUFFIXES or suffix == "*") else pattern
    expression, position = "", 0
    fields: list[str] = []
    for token in _TOKEN.finditer(body):
        name, width = token.groups()
        expression += re.escape(body[position : token.start()])
        position = token.end()
        if name is None:
            expression += "[^/]*?"
        elif name in fields:
            expression += f"(?:\\{fields.index(name) + 1})"
        else:
            fields.append(name)
            expression += f"([^/]{{{width}}})" if width else "([^/]+?)"
    id_parts = [name for name in fields if name not in ("device", "label")]
    if "device" not in fields or not set(id_parts) - {"group"}:
        raise InputError(
            f"Setting data.pattern: '{pattern}' needs {{device}} and a field that names the sample, "
            "as in '{label}/{id}_{device}.png'."
        )
    if len(_TOKEN.findall(body)) > MAX_PATTERN_FIELDS:
        raise InputError(f"Setting data.pattern: at most {MAX_PATTERN_FIELDS} fields and stars are allowed.")
    compiled = re.compile(expression + re.escape(body[position:]), re.IGNORECASE)

    def locate(stem: str) -> _Place | None:
        if not (match := compiled.fullmatch(stem)):
            return None
        found = dict(zip(fields, match.groups(), strict=True))
        name = "/".join(found[part] for part in id_parts)
        return _Place(found["device"], name, found.get("label", ""), found.get("group", ""))

    return locate


def _records(placed: list[tuple[_Place, str]], left_out: list[LeftOut]) -> Iterator[Record]:
    spelling = spellings(clean(place.label) for place, _ in placed)
    conflicts = _filed_differently(
        [place._replace(label=spelling[clean(place.label)]) for place, _ in placed]
    )
    for place, path in placed:
        label = spelling[clean(place.label)]
        if place.name in conflicts:
            left_out.append(LeftOut(place.device, path, f"conflicting labels: {conflicts[place.name]}"))
        else:
            yield Record(
                place.device, f"{label}/{place.name}" if label else place.name, path, label, place.group
            )


def _filed_differently(places: list[_Place]) -> dict[str, str]:
    """Names that lie under more than one class, where names otherwise identify a sample.

    Where each class numbers its own samples, the same name under two classes is two samples.
    """
    classes: dict[str, set[str]] = defaultdict(set)
    for place in places:
        classes[place.name].add(place.label)
    on_device = Counter((name, device) for device, name, _ in {place[:3] for place in places})
    reused = {name for (name, _), count in on_device.items() if count > 1}
    # With numbering by class, nearly all names of the smallest class recur in the others.
    sizes = Counter(label for labels in classes.values() for label in labels)
    recurring = Counter(label for name in reused for label in classes[name])
    if any(2 * count > sizes[label] for label, count in recurring.items()):
        return {}
    return {
        name: f"'{name}' is filed under {some(sorted(labels))}"
        for name, labels in classes.items()
        if len(labels) > 1 and name not in reused
    }
