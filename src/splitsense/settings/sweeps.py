"""A grid of settings to try."""

import itertools
import math
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from splitsense.errors import InputError
from splitsense.settings.section import names

SENSORS = "sensors"
"""Sweeps the number of devices: the first so many."""

Sweep = Mapping[str, Iterable[Any]]
"""The values to try, by a setting's dotted key, an option's name or `SENSORS`."""


def parse_sweeps(assignments: Iterable[str]) -> dict[str, list[Any]]:
    """`KEY=A,B` words from a command line. Values that are lists themselves stand in brackets."""
    sweep: dict[str, list[Any]] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or key in sweep:
            cause = f"{key} is swept twice" if equals else "expected KEY=A,B, such as codec=int2,int4"
            raise InputError(f"--sweep {assignment}: {cause}.")
        if not text.startswith("["):
            sweep[key] = list(map(_value, names(text)))
        elif isinstance(listed := _value(f"[{text}]"), list):
            bracketed = len(listed) == 1 and all(isinstance(value, list) for value in listed[0])
            sweep[key] = listed[0] if bracketed else listed
        else:
            raise InputError(f'--sweep {assignment}: write lists as [0,0,1],[3,1,1] or ["a"],["a","b"].')
    return sweep


def _value(text: str) -> Any:
    try:
        found = tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text
    return found if isinstance(found, int | float | str | list) else text


def grid(sweep: Sweep, most: int) -> list[dict[str, Any]]:
    """Every combination of the values."""
    axes = {}
    for key, given in sweep.items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise InputError(f"The sweep of {key} needs a list of values, not {given!r}.")
        values = [v.tolist() if hasattr(v, "tolist") else v for v in itertools.islice(given, most + 1)]
        if not values or len(set(map(spelled, values))) < len(values):
            raise InputError(f"The sweep of {key} has {'a value twice' if values else 'no values'}.")
        axes[key] = values
    if (count := math.prod(map(len, axes.values()))) > most:
        raise InputError(f"The sweep has {count:,} points; the limit is {most:,}.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def spelled(value: object) -> str:
    """A value as it stands in a table or a name."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    return f"{value:.12g}" if isinstance(value, float) else str(getattr(value, "__name__", value))
