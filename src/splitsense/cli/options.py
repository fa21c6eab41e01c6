"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

if TYPE_CHECKING:
    from splitsense.settings.options import Options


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
Recipe = Annotated[
    str | None,
    option(
        "lean (the default), label-free, label-dp, "
        "vfl-a-ewa, vfl-a-cat, vfl-b-ewa, vfl-b-cat, h-feel, centralized, on-device, "
        "ed-1, ed-2, ..., hetslagg or hetslfedavg",
        "NAME",
    ),
]
Devices = Annotated[str | None, option("Use only these devices.", "A,B")]
Coordinator = Annotated[str | None, option("The sensor that also coordinates; by default none.", "DEVICE")]
Labels = Annotated[
    Path | None,
    option("A table with the columns id, label, optionally group, and for events start and end.", "FILE"),
]
TestIds = Annotated[
    Path | None, option("The test samples, one id a line; by default a seeded split.", "FILE")
]
Task = Annotated[
    str | None, option("classification or regression; by default as the labels suggest.", "NAME")
]
Forecast = Annotated[
    str | None, option("Predict this device's value; it then coordinates.", "DEVICE[:COLUMN]")
]
LookBack = Annotated[
    float | None, option("A window's seconds; by default twice the horizon or the usual event.", "S")
]
Horizon = Annotated[float | None, option("How many seconds after a window's end to predict.", "S")]
Stride = Annotated[
    float | None, option("Seconds from one window to the next; by default from the look-back.", "S")
]
Steps = Annotated[int | None, option("Training steps; by default sized from the data.", "N")]
Seed = Annotated[int | None, option("The seed of the split and of training; by default 0.", "N")]
StartFrom = Annotated[Path | None, option("Continue from this finished run's weights.", "RUN")]
Out = Annotated[Path | None, option("The folder to write; by default one under runs/.", "DIR")]
Jobs = Annotated[int | None, option("Processes at a time; by default one a core.", "N")]
Set = Annotated[
    list[str] | None, option("Any setting of the experiment file; may be repeated.", "KEY=VALUE", "--set")
]


def api_options(context: typer.Context) -> "Options":
    """The command's parameters that are options of the Python API."""
    from splitsense.settings.files import parse_assignments
    from splitsense.settings.options import Options

    given = {name: value for name, value in context.params.items() if name in Options.__annotations__}
    return cast(Options, given | {"settings": parse_assignments(given.get("settings") or ())})
