"""Writing files so that a crash or a full disk leaves the old version or the new one, never a part."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from splitsense.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

LONGEST_NAME = 160
"""In bytes, which leaves room for endings."""
LOCK = ".lock"
PARTIAL = ".partial"
_FORMULA = r"(?='*\s*[=+\-@])(?![+-]?\d*\.?\d+$)"
_TO_QUOTE, _QUOTED = re.compile(f"^{_FORMULA}"), re.compile(f"^'{_FORMULA}")


@contextmanager
def writing(path: Path, durable: bool = True, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes its name once it is complete. Unless `durable`, a power cut may still empty it.

    A `private` one is never readable by others.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}{PARTIAL}")
    try:
        if private:
            unfinished.unlink(missing_ok=True)
            unfinished.touch(0o600, exist_ok=False)
        with unfinished.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, durable: bool = True, private: bool = False) -> None:
    with writing(path, durable, private) as file:
        file.write(content)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    write_bytes(path, text.encode(errors="backslashreplace"))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def require_known_format(facts: Mapping[str, Any], newest: int, path: Path) -> None:
    if not isinstance(found := facts.get("format", newest), int) or found > newest:
        raise InputError(f"{path} was written by a newer splitsense. Upgrade to open it.")


def read_facts(path: Path, newest: int) -> dict[str, Any]:
    """What a folder records about itself, in a format up to the `newest`."""
    require_known_format(facts := read_json(path), newest, path.parent)
    return facts


def write_table(path: Path, table: "pd.DataFrame") -> None:
    write_bytes(path, table_bytes(table))


def table_bytes(table: "pd.DataFrame", header: bool = True) -> bytes:
    """CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.copy()
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        safe[name] = _changed(column, _as_text)
    text = safe.rename(columns=_as_text).to_csv(index=False, header=header, lineterminator="\n")
    return text.encode(errors="backslashreplace")


def _as_text(cell: Any) -> Any:
    # The csv module leaves a lone carriage return without quotes, and readers begin a new row there.
    return _TO_QUOTE.sub("'", cell).replace("\r", "\n") if isinstance(cell, str) else cell


def read_table(path: Path) -> "pd.DataFrame":
    """A table that `write_table` wrote, with every cell as text."""
    import pandas as pd

    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    plain = partial(_QUOTED.sub, "")
    return pd.DataFrame({plain(str(name)): _changed(column, plain) for name, column in table.items()})


def _changed(column: "pd.Series[Any]", change: Callable[[Any], Any]) -> "pd.Series[Any]":
    """Looks at each distinct text once, since a long column has few, and hardly any needs changing."""
    if all(change(cell) == cell for cell in column.unique().tolist() if isinstance(cell, str)):
        return column
    return column.map(change)


def file_name(name: str, also: str = "") -> str:
    """Safe as one part of a path, and different for different names. It may `also` hold these signs."""
    safe = "".join(
        c
        if c.isalnum() or c in f"-_{also}"
        else "".join(f"%{b:02X}" for b in c.encode(errors="surrogatepass"))
        for c in name
    )
    if len(encoded := safe.encode()) > LONGEST_NAME:
        return f"{encoded[: LONGEST_NAME - 17].decode(errors='ignore')}~{sha256(encoded).hexdigest()[:16]}"
    return safe


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"{folder} is in use by another run.") from error
    with lock:
        yield
    (folder / LOCK).unlink(missing_ok=True)
