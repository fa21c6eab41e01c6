"""The command that writes trained models as ONNX."""

from pathlib import Path
from typing import Annotated

import typer

from splitsense.cli.options import option


def export(
    folder: Annotated[
        Path, typer.Argument(metavar="RUN", help="The folder of a finished run, or of a networked device.")
    ],
    out: Annotated[Path | None, option("The folder to write; by default RUN/onnx.", "DIR")] = None,
) -> None:
    """Write each party's model as ONNX, with its preprocessing, to run without PyTorch."""
    from splitsense.cli import display
    from splitsense.experiments import exporting

    with display.progress_bars() as progress:
        written = exporting.export(folder, out, progress=progress)
    display.say(f"The models are in {written}. export.json describes their inputs and outputs.")
