"""Settings to and from TOML and dotted keys, with mistakes explained."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import tomli_w
from pydantic import ValidationError

from splitsense.errors import InputError, suggest
from splitsense.settings.parts import BUILT_IN
from splitsense.settings.planning import PlanSettings
from splitsense.settings.recipes import RECIPES, Values, link_values, recipe_values
from splitsense.settings.scene import Room
from splitsense.settings.schema import Experiment
from splitsense.settings.section import Section

Schema = TypeVar("Schema", bound=Section)
ANY_NAME = "NAME"
"""Stands for the user's own names in tables such as `radars`."""
PATH_KEYS = ("start_from", "data.folder", "data.labels", "split.test_ids", "scene.motions", "privacy.secret")
MAX_FILE_BYTES = 1 << 20


@cache
def keys_of(schema: type[Section]) -> list[str]:
    keys = []
    for name, field in schema.model_fields.items():
        if isinstance(field.default, Section):
            keys += [f"{name}.{key}" for key in type(field.default).model_fields]
        elif get_origin(field.annotation) is dict:
            keys += [f"{name}.{ANY_NAME}.{key}" for key in get_args(field.annotation)[1].model_fields]
        else:
            keys.append(name)
    return keys


def flatten(nested: Mapping[str, Any], schema: type[Section] = Experiment) -> Values:
    """Dotted keys from sections; an unknown key is an error."""
    return dict(_leaves(nested, "", keys_of(schema)))


def _leaves(nested: Mapping[str, Any], prefix: str, keys: list[str]) -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        key = f"{prefix}{name}"
        table, _, own = key.partition(".")
        own = own if isinstance(value, Mapping) else own.rpartition(".")[0] or own
        known = (
            [k.replace(f"{table}.{ANY_NAME}.", f"{table}.{own}.") for k in keys]
            if own and key not in keys
            else keys
        )
        if key in known:
            yield key, value
        elif not (inside := [other for other in known if other.startswith(f"{key}.")]):
            raise InputError(_unknown(key, known))
        elif isinstance(value, Mapping):
            yield from _leaves(value, f"{key}.", keys)
        elif key == "devices":
            raise InputError("'devices' holds a table for each device. To choose some, set data.devices.")
        else:
            raise InputError(f"'{key}' is a section, not a setting. It holds {', '.join(inside)}.")


def _unknown(key: str, keys: list[str]) -> str:
    if (whole := key.rpartition(".")[0]).endswith(".position") or whole in keys:
        return f"There is no setting '{key}': '{whole}' is set as a whole."
    # The right name in the wrong section is as common as a slip of the finger.
    leaves = {known.rpartition(".")[2]: known for known in sorted(keys, key=lambda known: -known.count("."))}
    moved = get_close_matches(key.rpartition(".")[2].casefold(), leaves, n=1, cutoff=0.8)
    tops = dict.fromkeys(known.partition(".")[0] for known in keys)
    if moved and not get_close_matches(key.casefold(), [*keys, *tops], n=1, cutoff=0.9):
        return f"There is no setting '{key}'. Did you mean '{leaves[moved[0]]}'?"
    return f"There is no setting '{key}'. {suggest(key, keys if '.' in key else tops)}"


def read_values(path: Path, schema: type[Section] = Experiment) -> Values:
    """The settings in a file. Its paths count from the file's own folder."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("a settings file may hold at most 1 MiB")
        values = flatten(tomllib.loads(path.read_text(encoding="utf-8-sig")), schema)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
    for key in PATH_KEYS:
        if isinstance(values.get(key), str):
            values[key] = _path(key, values[key], path.parent)
    return values


def _path(key: str, given: str | PathLike[str], start: Path) -> Path:
    try:
        return (start / Path(given).expanduser()).resolve()
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(f"Setting {key} = {given!r} is no path: {error}") from error


def without_implied(values: Values) -> Values:
    """A run's or a plan's file states every setting, and would outrank any other recipe or link.

    So what only repeats its own recipe and link is left for them to say.
    """
    usual = {key for key, value in values_of(Experiment()).items() if value is not None}
    if len(usual & values.keys()) < len(usual) / 3:
        return values
    recipe = str(values.get("recipe", "lean"))
    own = values_of(Experiment()) | recipe_values(recipe) | link_values(values)
    links = (link_values({"link.kind": kind}) for kind in BUILT_IN["link.kind"])
    implied = {key for table in (*RECIPES.values(), *links) for key in table}
    return {key: value for key, value in values.items() if key not in implied or value != own[key]}


def parse_assignments(assignments: Iterable[str], schema: type[Section] = Experiment) -> Values:
    """`KEY=VALUE` words from a command line. The schema gives plain values their type."""
    values: Values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as training.batch_size=64.")
        try:
            structured = key.endswith(".split") or text.startswith(("[", "{", '"'))
            values[key] = tomllib.loads(f"value = {text}")["value"] if structured else text or None
        except (ValueError, RecursionError):
            values[key] = text or None
    return flatten(values, schema)


def validate(schema: type[Schema], values: Values) -> Schema:
    nested: dict[str, Any] = {}
    for key, value in values.items():
        # A user's name in the middle may hold dots of its own.
        sections, _, leaf = key.rpartition(".")
        inner = nested
        for section in filter(None, sections.split(".", 1)):
            inner = inner.setdefault(section, {})
        inner[leaf] = value
    try:
        return schema.model_validate(nested)
    except ValidationError as error:
        fault = error.errors()[0]
        place = [str(part) for part in fault["loc"]]
        key = next(filter(values.__contains__, (".".join(place[:end]) for end in (1, 2, 3))), "")
        cause = fault["msg"].removeprefix("Value error, ")
        where = (
            f"Setting {key} = {values[key]!r}"
            if key
            else f"Setting {'.'.join(place)}"
            if place
            else "Settings"
        )
        raise InputError(f"{where}: {cause}.") from error


def build(values: Values) -> Experiment:
    """An experiment from its recipe's values and these, which take precedence."""
    recipe = str(values.get("recipe") or "lean").strip().lower()
    merged = recipe_values(recipe) | link_values(values) | values | {"recipe": recipe}
    if isinstance(forecast := merged.get("windows.forecast"), str) and not merged.get("coordinator"):
        merged["coordinator"] = forecast.partition(":")[0].strip()
    for key in PATH_KEYS:
        if isinstance(merged.get(key), str | PathLike):
            merged[key] = _path(key, merged[key], Path())
    return validate(Experiment, merged)


def values_of(experiment: Experiment) -> Values:
    return flatten(experiment.model_dump(mode="json"))


def update(experiment: Experiment, values: Values) -> Experiment:
    return build(values_of(experiment) | flatten(values))


def to_toml(experiment: Experiment) -> str:
    sections = experiment.model_dump(mode="json", exclude_none=True)
    room = {name: sections.pop(name) for name in Room.model_fields}
    if not experiment.scene.kind and not experiment.radars:
        unchanged = Room().model_dump(mode="json", exclude_none=True)
        room = {name: section for name, section in room.items() if section != unchanged[name]}
    if experiment.plan == PlanSettings():
        del sections["plan"]
    return tomli_w.dumps({name: table for name, table in (sections | room).items() if table != {}})
