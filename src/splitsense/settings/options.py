"""The keyword options of the Python API and the command line, and the settings that they stand for."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

from splitsense.errors import InputError, suggest
from splitsense.settings.files import flatten
from splitsense.settings.parts import Factory
from splitsense.settings.recipes import Values

PathName = str | PathLike[str]


class Options(TypedDict, total=False):
    recipe: str | None
    devices: str | Sequence[str] | None
    coordinator: str | None
    task: str | None
    labels: PathName | None
    pattern: str | None
    reader: str | Factory | None
    test: float | None
    test_ids: PathName | None
    forecast: str | None
    look_back: float | None
    horizon: float | None
    stride: float | None
    steps: int | None
    seed: int | None
    start_from: PathName | None
    network: str | Factory | None
    split: int | str | None
    encoder: str | Factory | None
    fusion: str | Factory | None
    head: str | Factory | None
    codec: str | Factory | None
    link: str | Factory | None
    callback: str | Factory | None
    settings: Mapping[str, Any] | None
    """Any setting of the experiment file, by dotted key or in sections."""


_KEYS = (
    {name: [name] for name in ("recipe", "coordinator", "seed", "start_from")}
    | {name: [f"data.{name}"] for name in ("devices", "task", "labels", "pattern", "reader")}
    | {name: [f"split.{name}"] for name in ("test", "test_ids")}
    | {name: [f"model.{name}"] for name in ("network", "split", "encoder", "fusion", "head")}
    | {name: [f"training.{name}"] for name in ("steps", "callback")}
    | {name: [f"windows.{name}_s"] for name in ("look_back", "horizon", "stride")}
    | {"forecast": ["windows.forecast"]}
    | {"codec": ["codec.uplink", "codec.downlink"], "link": ["link.kind"]}
)


def option_values(options: Options) -> Values:
    values: Values = {}
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise InputError(f"There is no option '{name}'. {suggest(name, Options.__annotations__)}")
        if value is not None:
            values |= dict.fromkeys(_KEYS.get(name, ()), value)
    return values | flatten(options.get("settings") or {})
