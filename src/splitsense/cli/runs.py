"""The commands for one run."""

from pathlib import Path
from typing import Annotated

import typer

import splitsense
from splitsense.cli.options import TRAINING, Given, RunFolder, Source, option, taking


@taking("recipe", *TRAINING, "start_from", "out")
def run(
    given: Given,
    source: Source,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in --out.")] = False,
) -> None:
    """Train, test, and write a run folder. Repeat the command to resume an interrupted run."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        result = splitsense.run(source, overwrite=overwrite, progress=progress, **given)
    display.show_run(result)


@taking("recipe", *TRAINING, "start_from")
def check(
    given: Given,
    source: Source,
    everything: Annotated[bool, typer.Option("--all", help="List everything that was left out.")] = False,
) -> None:
    """Show what is read, matched and left out, without training."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        findings = splitsense.check(source, progress=progress, **given)
    display.show_findings(findings, everything)


@taking("devices")
def predict(
    given: Given,
    folder: RunFolder,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A data folder; it may lack labels and devices.")
    ],
    out: Annotated[Path, option("The table to write.", "FILE.csv")],
) -> None:
    """Predict for new data with a finished run."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        table = splitsense.predict(folder, data, out=out, progress=progress, **given)
    display.say(f"Wrote {len(table):,} predictions to {out}")


def report(folder: RunFolder) -> None:
    """Write a finished run's report.html and plots anew, as for one trial of a comparison."""
    typer.echo(splitsense.load(folder).report())


def audit(
    folder: RunFolder,
    data: Annotated[
        str | None, option("The run's data folder or experiment file, if the data has moved.", "SOURCE")
    ] = None,
) -> None:
    """Measure what a finished run gives away: labels to the devices, and inputs to the coordinator."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        result = splitsense.audit(folder, data, progress)
    display.show_audit(result)


def export(
    folder: Annotated[
        Path, typer.Argument(metavar="RUN", help="The folder of a finished run, or of a networked device.")
    ],
    out: Annotated[Path | None, option("The folder to write; by default RUN/onnx.", "DIR")] = None,
) -> None:
    """Write each party's model as ONNX, with its preprocessing, to run without PyTorch."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        written = splitsense.export(folder, out, progress=progress)
    display.say(f"The models are in {written}. export.json describes their inputs and outputs.")
