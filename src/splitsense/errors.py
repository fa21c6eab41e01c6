"""The error that users are meant to see, and the one that costs a party its connection."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from itertools import islice
from typing import Any


class InputError(ValueError):
    """A file or setting cannot be used. The message names it and the cause."""


class Refusal(InputError):
    """What a device will not do. The coordinator is told this, but no error that could quote a file."""


class Malformed(Exception):
    """A message cannot be used."""

    def __init__(self, party: str, cause: str) -> None:
        super().__init__(cause)
        self.party, self.cause = party, cause


@contextmanager
def vetting(party: str, *also: type[Exception]) -> Iterator[None]:
    """For reading what this party sent."""
    faults: tuple[type[Exception], ...] = (ValueError, IndexError, OverflowError, *also)
    try:
        yield
    except InputError:
        raise
    except faults as error:
        raise Malformed(party, str(error)[:200]) from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    known = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(word.casefold(), known, n=1):
        return f"Did you mean '{known[near[0]]}'?"
    return f"Choose from: {some(known.values(), 12)}."


def extra(module: str, name: str, needed_for: object, package: str | None = None) -> Any:
    """A module that only the optional extra `name` installs. `package` is pip's name for it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_for} needs splitsense's extra '{name}'. Install it, or: pip install {package or module}"
        ) from error


def some(items: Iterable[object], most: int = 3) -> str:
    """The first few items, for a message."""
    first = [str(item) for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def printable(text: object) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
