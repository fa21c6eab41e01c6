"""The commands. Each passes its options to the Python API and shows the result."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import splitsense
from splitsense.cli import audit, export, network, sensors
from splitsense.cli.options import (
    Coordinator,
    Devices,
    Forecast,
    Horizon,
    Jobs,
    Labels,
    LookBack,
    Out,
    Recipe,
    RunFolder,
    Seed,
    Set,
    Source,
    StartFrom,
    Steps,
    Stride,
    Task,
    TestIds,
    api_options,
    option,
)
from splitsense.errors import InputError

app = typer.Typer(
    help="Train one model across sensors that never share their raw data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
    forecast: Forecast = None,
    look_back: LookBack = None,
    horizon: Horizon = None,
    stride: Stride = None,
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
        result = splitsense.run(
            source, out=out, overwrite=overwrite, progress=progress, **api_options(context)
        )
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
    forecast: Forecast = None,
    look_back: LookBack = None,
    horizon: Horizon = None,
    stride: Stride = None,
    steps: Steps = None,
    seed: Seed = None,
    start_from: StartFrom = None,
    everything: Annotated[bool, typer.Option("--all", help="List everything that was left out.")] = False,
    settings: Set = None,
) -> None:
    """Show what is read, matched and left out, without training."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        findings = splitsense.check(source, progress=progress, **api_options(context))
    display.show_findings(findings, everything)


@app.command()
def predict(
    context: typer.Context,
    folder: RunFolder,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A data folder; it may lack labels and devices.")
    ],
    out: Annotated[Path, option("The table to write.", "FILE.csv")],
    devices: Devices = None,
    settings: Set = None,
) -> None:
    """Predict for new data with a finished run."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        table = splitsense.predict(folder, data, out=out, progress=progress, **api_options(context))
    display.say(f"Wrote {len(table):,} predictions to {out}")


@app.command()
def compare(
    context: typer.Context,
    source: Source,
    recipes: Annotated[str, option("The recipes; on-device stands for each device in turn.", "A,B")],
    repeats: Annotated[int, option("Seeds for each recipe; by default 3.", "N")] = 3,
    each_group: Annotated[bool, typer.Option("--each-group", help="Test on each group in turn.")] = False,
    jobs: Jobs = None,
    devices: Devices = None,
    coordinator: Coordinator = None,
    labels: Labels = None,
    test_ids: TestIds = None,
    task: Task = None,
    forecast: Forecast = None,
    look_back: LookBack = None,
    horizon: Horizon = None,
    stride: Stride = None,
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
            **api_options(context),
        )
    display.show_comparison(comparison)


@app.command()
def report(folder: RunFolder) -> None:
    """Write a finished run's report.html and plots anew, as for one trial of a comparison."""
    typer.echo(splitsense.load(folder).report())


_MORE: list[Callable[..., None]] = [sensors.simulate, sensors.spectrogram, sensors.reproduce]
_MORE += [network.keys, network.coordinator, network.device, audit.audit, export.export]
for command in _MORE:
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="splitsense")
    except (InputError, OSError) as error:
        from splitsense.cli.display import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
