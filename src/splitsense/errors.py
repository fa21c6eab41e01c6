"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice


class InputError(ValueError):
    """A file or setting cannot be used. The message names it and the cause."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    known = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(word.casefold(), known, n=1):
        return f"Did you mean '{known[near[0]]}'?"
    return f"Choose from: {some(known.values(), 12)}."


def some(items: Iterable[object], most: int = 3) -> str:
    """The first few items, for a message."""
    first = [str(item) for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")
