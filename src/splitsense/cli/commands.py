"""The commands. Each passes its options to the Python API and shows the result."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import splitsense
from splitsense.errors import InputError

if TYPE_CHECKING:
    from splitsense.settings.options import Options

app = typer.Typer(
    help="Train one model across sensors that never share their raw data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A data folder, an experiment's .toml file, or 'demo'.")
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
Recipe = Annotated[
    str | None,
    _option(
        "lean (the default), vfl-a-ewa, vfl-a-cat, vfl-b-ewa, vfl-b-cat, h-feel, centralized, on-device "
        "or ed-1, ed-2, ...",
        "NAME",
    ),
]
Devices = Annotated[str | None, _option("Use only these devices.", "A,B")]
Coordinator = Annotated[str | None, _option("The sensor that also coordinates; by default none.", "DEVICE")]
Labels = Annotated[Path | None, _option("A table with the columns id, label and optionally group.", "FILE")]
TestIds = Annotated[
    Path | None, _option("The test samples, one id a line; by default a seeded split.", "FILE")
]
Task = Annotated[
    str | None, _option("classification or regression; by default as the labels suggest.", "NAME")
]
Steps = Annotated[int | None, _option("Training steps; by default sized from the data.", "N")]
Seed = Annotated[int | None, _option("The seed of the split and of training; by default 0.", "N")]
StartFrom = Annotated[Path | None, _option("Continue from this finished run's weights.", "RUN")]
Out = Annotated[Path | None, _option("The folder to write; by default one under runs/.", "DIR")]
Set = Annotated[
    list[str] | None, _option("Any setting of the experiment file; may be repeated.", "KEY=VALUE", "--set")
]


def _options(context: typer.Context) -> "Options":
    """The command's parameters that are options of the Python API."""
    from splitsense.settings.files import parse_assignments
    from splitsense.settings.options import Options

    given = {name: value for name, value in context.params.items() if name in Options.__annotations__}
    return cast(Options, given | {"settings": parse_assignments(given.get("settings") or ())})


@app.command()
def run(
    context: typer.Context,
    source: Source,
    recipe: Recipe = None,
    devices: Devices = None,
    coordinator: Coordinator = None,
    labels: Labels = None,
    test_ids: TestIds = None,
    task: Task = None,
    steps: Steps = None,
    seed: Seed = None,
    start_from: StartFrom = None,
    out: Out = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in --out.")] = False,
    settings: Set = None,
) -> None:
    """Train, test, and write a run folder. Repeat the command to resume an interrupted run."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        result = splitsense.run(source, out=out, overwrite=overwrite, progress=progress, **_options(context))
    display.show_run(result)


@app.command()
def check(
    context: typer.Context,
    source: Source,
    recipe: Recipe = None,
    devices: Devices = None,
    coordinator: Coordinator = None,
    labels: Labels = None,
    test_ids: TestIds = None,
    task: Task = None,
    steps: Steps = None,
    seed: Seed = None,
    start_from: StartFrom = None,
    everything: Annotated[bool, typer.Option("--all", help="List everything that was left out.")] = False,
    settings: Set = None,
) -> None:
    """Show what is read, matched and left out, without training."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        findings = splitsense.check(source, progress=progress, **_options(context))
    display.show_findings(findings, everything)


@app.command()
def predict(
    context: typer.Context,
    folder: RunFolder,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A data folder; it may lack labels and devices.")
    ],
    out: Annotated[Path, _option("The table to write.", "FILE.csv")],
    devices: Devices = None,
    settings: Set = None,
) -> None:
    """Predict for new data with a finished run."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        table = splitsense.predict(folder, data, out=out, progress=progress, **_options(context))
    display.say(f"Wrote {len(table):,} predictions to {out}")


@app.command()
def compare(
    context: typer.Context,
    source: Source,
    recipes: Annotated[str, _option("The recipes; on-device stands for each device in turn.", "A,B")],
    repeats: Annotated[int, _option("Seeds for each recipe; by default 3.", "N")] = 3,
    each_group: Annotated[bool, typer.Option("--each-group", help="Test on each group in turn.")] = False,
    jobs: Annotated[int | None, _option("Trials at a time; by default one a core.", "N")] = None,
    devices: Devices = None,
    coordinator: Coordinator = None,
    labels: Labels = None,
    test_ids: TestIds = None,
    task: Task = None,
    steps: Steps = None,
    seed: Seed = None,
    start_from: StartFrom = None,
    out: Out = None,
    settings: Set = None,
) -> None:
    """Run several recipes and seeds in parallel. Repeat the command to do what is missing."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        comparison = splitsense.compare(
            source,
            recipes,
            repeats,
            each_group=each_group,
            jobs=jobs,
            out=out,
            progress=progress,
            **_options(context),
        )
    display.show_comparison(comparison)


@app.command()
def report(folder: RunFolder) -> None:
    """Write a finished run's report.html and plots anew, as for one trial of a comparison."""
    typer.echo(splitsense.load(folder).report())


def main() -> None:
    try:
        app(prog_name="splitsense")
    except (InputError, OSError) as error:
        from splitsense.cli.display import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
