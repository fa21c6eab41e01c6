"""The commands that make many runs."""

from pathlib import Path
from typing import Annotated

import typer

import splitsense
from splitsense.cli.options import TRAINING, WORKERS, Given, Source, option, taking


@taking(*TRAINING, "start_from", *WORKERS, "out")
def compare(
    given: Given,
    source: Source,
    recipes: Annotated[
        str | None,
        option("By default lean; on-device stands for each device in turn.", "A,B", "--recipes", "--recipe"),
    ] = None,
    repeats: Annotated[int, option("Seeds for each recipe; by default 3.", "N")] = 3,
    sweep: Annotated[
        list[str] | None,
        option("Values to try for a setting, for codec or for sensors; repeat it for a grid.", "KEY=A,B"),
    ] = None,
    each_group: Annotated[bool, typer.Option("--each-group", help="Test on each group in turn.")] = False,
) -> None:
    """Run recipes, seeds and a grid of settings in parallel. Repeat the command to do what is missing."""
    from splitsense.cli import display
    from splitsense.settings.sweeps import parse_sweeps

    swept = parse_sweeps(sweep or ())
    with display.progress_bars() as progress:
        comparison = splitsense.compare(
            source, recipes, repeats, sweep=swept, each_group=each_group, progress=progress, **given
        )
    display.show_comparison(comparison)


@taking("recipe", *TRAINING, *WORKERS, "out")
def plan(
    given: Given,
    source: Source,
    latency: Annotated[float | None, option("The longest that a prediction may take.", "S")] = None,
    training_time: Annotated[float | None, option("The longest that training may take.", "S")] = None,
    airtime: Annotated[float | None, option("The most airtime of training.", "S")] = None,
    energy: Annotated[float | None, option("The most for a prediction, over all devices.", "JOULES")] = None,
    memory: Annotated[float | None, option("The most on any device, in training.", "BYTES")] = None,
    keep: Annotated[str | None, option("Devices that must stay, or all.", "A,B")] = None,
) -> None:
    """Choose the sensors, and each one's encoder size, split point and bits, within limits."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        result = splitsense.plan(
            source,
            latency_s=latency,
            training_s=training_time,
            airtime_s=airtime,
            energy_j=energy,
            memory_bytes=memory,
            keep=keep,
            progress=progress,
            **given,
        )
    display.show_plan(result)


@taking(*TRAINING, *WORKERS, "out")
def reproduce(
    given: Given,
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="radar or camera.")],
    data: Annotated[
        Path | None, option("A data folder or experiment file; by default the paper's scene.", "SOURCE")
    ] = None,
    repeats: Annotated[
        int | None, option("Runs of each scheme; by default 12 for radar and 3 for camera.", "N")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Two short runs of each, to see the report.")
    ] = False,
    full: Annotated[
        bool, typer.Option("--full", help="The camera paper's size: hours without a GPU.")
    ] = False,
) -> None:
    """Set a paper's schemes beside its published figures and lean. Repeat the command to resume."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        comparison = splitsense.reproduce(
            paper, data, repeats=repeats, quick=quick, full=full, progress=progress, **given
        )
    display.show_comparison(comparison)
