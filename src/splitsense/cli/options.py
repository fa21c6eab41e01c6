"""The options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

Command = Callable[..., None]
Given = dict[str, Any]
"""The shared options that a command was given, as the Python API takes them."""


def option(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A data folder, an experiment's .toml file, or radar-room, camera-link or radar-camera.",
    ),
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]

_SHARED: dict[str, tuple[Any, str, str]] = {
    "recipe": (
        str,
        "NAME",
        "lean (the default), label-free, label-dp, vfl-a-ewa, vfl-a-cat, vfl-b-ewa, vfl-b-cat, h-feel, "
        "centralized, on-device, ed-1, ed-2, ..., hetslagg or hetslfedavg",
    ),
    "devices": (str, "A,B", "Use only these devices."),
    "coordinator": (str, "DEVICE", "The sensor that also coordinates; by default none."),
    "labels": (
        Path,
        "FILE",
        "A table with the columns id, label, optionally group, and for events start and end.",
    ),
    "test_ids": (Path, "FILE", "The test samples, one id a line; by default a seeded split."),
    "task": (str, "NAME", "classification or regression; by default as the labels suggest."),
    "forecast": (str, "DEVICE[:COLUMN]", "Predict this device's value; it then coordinates."),
    "look_back": (float, "S", "A window's seconds; by default twice the horizon or the usual event."),
    "horizon": (float, "S", "How many seconds after a window's end to predict."),
    "stride": (float, "S", "Seconds from one window to the next; by default from the look-back."),
    "steps": (int, "N", "Training steps; by default sized from the data."),
    "seed": (int, "N", "The seed of the split and of training; by default 0."),
    "start_from": (Path, "RUN", "Continue from this finished run's weights."),
    "jobs": (int, "N", "Processes at a time; by default one a core."),
    "cluster": (str, "ADDRESS", "Work on the Dask cluster with this scheduler."),
    "out": (Path, "DIR", "The folder to write; by default one under runs/."),
    "settings": (list[str], "KEY=VALUE", "Any setting of the experiment file; may be repeated."),
}
LEARNING = ("labels", "test_ids", "task", "forecast", "look_back", "horizon", "stride", "steps", "seed")
TRAINING = ("devices", "coordinator", *LEARNING)
WORKERS = ("jobs", "cluster")


def taking(*names: str) -> Callable[[Command], Command]:
    """Adds these shared options and `--set` to a command, which gets them together as `given`."""

    def add(command: Command) -> Command:
        parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "given"]
        for name in (*names, "settings"):
            kind, metavar, text = _SHARED[name]
            annotation = Annotated[kind | None, option(text, metavar, *["--set"] * (name == "settings"))]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )

        @wraps(command)
        def with_shared(settings: list[str] | None, **own: Any) -> None:
            from splitsense.settings.files import parse_assignments

            given = {name: own.pop(name) for name in names}
            command(given | {"settings": parse_assignments(settings or ())}, **own)

        with_shared.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_shared.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_shared

    return add
