"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from itertools import islice
from typing import Any


class InputError(ValueError):
    """A file or setting cannot be used. The message names it and the cause."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    known = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(word.casefold(), known, n=1):
        return f"Did you mean '{known[near[0]]}'?"
    return f"Choose from: {some(known.values(), 12)}."


def extra(module: str, name: str, needed_for: object) -> Any:
    """A module that only the optional extra `name` installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_for} needs splitsense's extra '{name}'. Install it, or: pip install {module}"
        ) from error


def some(items: Iterable[object], most: int = 3) -> str:
    """The first few items, for a message."""
    first = [str(item) for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")
