"""Writing files so that a crash or a full disk leaves the old version or the new one, never a part."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from splitsense.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PARTIAL = ".partial"
_FORMULA = re.compile(r"^(?=\s*[=+\-@])(?![+-]?\d*\.?\d+$)")


@contextmanager
def writing(path: Path, durable: bool = True, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes its name once it is complete. Unless `durable`, a power cut may still empty it.

    A `private` one is never readable by others.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        if private:
            partial.unlink(missing_ok=True)
            partial.touch(0o600, exist_ok=False)
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, durable: bool = True, private: bool = False) -> None:
    with writing(path, durable, private) as file:
        file.write(content)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def write_table(path: Path, table: "pd.DataFrame") -> None:
    write_bytes(path, table_bytes(table))


def table_bytes(table: "pd.DataFrame", header: bool = True) -> bytes:
    """CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.copy()
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        safe[name] = column.map(lambda cell: _FORMULA.sub("'", cell) if isinstance(cell, str) else cell)
    return safe.to_csv(index=False, header=header, lineterminator="\n").encode()


def read_table(path: Path) -> "pd.DataFrame":
    """A table that `write_table` wrote, with every cell as text."""
    import pandas as pd

    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    return table.replace(r"^'(?=\s*[=+\-@])", "", regex=True)
