"""Experiments to and from TOML and dotted keys, with mistakes explained."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from splitsense.errors import InputError, suggest
from splitsense.settings.recipes import Values, recipe_values
from splitsense.settings.schema import Experiment, Section

SECTIONS = {
    name: type(field.default)
    for name, field in Experiment.model_fields.items()
    if isinstance(field.default, Section)
}
KEYS = [name for name in Experiment.model_fields if name not in SECTIONS] + [
    f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields
]
PATH_KEYS = ("start_from", "data.folder", "data.labels", "split.test_ids")
LIST_KEYS = ("data.devices", "split.test_groups")
MAX_FILE_BYTES = 1 << 20


def flatten(nested: Mapping[str, Any]) -> Values:
    """Dotted keys from sections; an unknown key is an error."""
    values: Values = {}
    for name, value in nested.items():
        if name in SECTIONS and isinstance(value, Mapping):
            values |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            values[name] = value
    for key in values:
        if key not in KEYS:
            raise InputError(_unknown(key))
    return values


def _unknown(key: str) -> str:
    if key in SECTIONS:
        inside = ", ".join(known for known in KEYS if known.startswith(f"{key}."))
        return f"'{key}' is a section, not a setting. It holds {inside}."
    # The right name in the wrong section is as common as a slip of the finger.
    leaves = {known.rpartition(".")[2]: known for known in reversed(KEYS)}
    moved = get_close_matches(key.rpartition(".")[2].casefold(), leaves, n=1, cutoff=0.8)
    if moved and not get_close_matches(key.casefold(), KEYS, n=1, cutoff=0.9):
        return f"There is no setting '{key}'. Did you mean '{leaves[moved[0]]}'?"
    return f"There is no setting '{key}'. {suggest(key, SECTIONS if '.' not in key and not moved else KEYS)}"


def read_values(path: Path) -> Values:
    """The settings in an experiment file. Its paths count from the file's own folder."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("an experiment file may hold at most 1 MiB")
        values = flatten(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
    for key in PATH_KEYS:
        if isinstance(values.get(key), str):
            values[key] = path.parent / Path(values[key]).expanduser()
    return values


def parse_assignments(assignments: Iterable[str]) -> Values:
    """`KEY=VALUE` words from a command line. The schema gives plain values their type."""
    values: Values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as training.batch_size=64.")
        try:
            structured = key == "model.split" or text.startswith(("[", "{", '"'))
            values[key] = tomllib.loads(f"value = {text}")["value"] if structured else text or None
        except tomllib.TOMLDecodeError:
            values[key] = text or None
    return flatten(values)


def build(values: Values) -> Experiment:
    """An experiment from its recipe's values and these, which take precedence."""
    recipe = str(values.get("recipe") or "lean").strip().lower()
    merged = recipe_values(recipe) | values | {"recipe": recipe}
    for key in PATH_KEYS:
        if isinstance(merged.get(key), str | PathLike):
            merged[key] = Path(merged[key]).expanduser().resolve()
    for key in LIST_KEYS:
        if isinstance(merged.get(key), str):
            merged[key] = names(merged[key])
    nested: dict[str, Any] = {}
    for key, value in merged.items():
        section, _, leaf = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[leaf] = value
    try:
        return Experiment.model_validate(nested)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"][:2]))
        cause = fault["msg"].removeprefix("Value error, ")
        where = f"Setting {key} = {fault['input']!r}" if key in KEYS else "Settings"
        raise InputError(f"{where}: {cause}.") from error


def names(text: str) -> list[str]:
    """The items of a comma-separated list."""
    return [name.strip() for name in text.split(",") if name.strip()]


def values_of(experiment: Experiment) -> Values:
    return flatten(experiment.model_dump(mode="json"))


def update(experiment: Experiment, values: Values) -> Experiment:
    return build(values_of(experiment) | values)


def to_toml(experiment: Experiment) -> str:
    return tomli_w.dumps(experiment.model_dump(mode="json", exclude_none=True))
