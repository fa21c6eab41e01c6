"""The commands for particular sensors: simulated scenes, radar captures, and the papers' figures."""

from pathlib import Path
from typing import Annotated

import typer

import splitsense
from splitsense.cli.options import (
    Coordinator,
    Devices,
    Forecast,
    Horizon,
    Jobs,
    Labels,
    LookBack,
    Out,
    Seed,
    Set,
    Steps,
    Stride,
    TestIds,
    api_options,
    option,
)


def simulate(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="radar-room, camera-link, radar-camera, or an experiment's .toml file."
        ),
    ],
    out: Annotated[Path, option("The data folder to write.", "DIR")],
    samples: Annotated[
        int | None, option("By default 4,000 over all classes, or 3,840 readings of the power.", "N")
    ] = None,
    seed: Annotated[int | None, option("The seed of the people and the noise; by default 0.", "N")] = None,
    jobs: Jobs = None,
    settings: Set = None,
) -> None:
    """Write a data folder of simulated samples. Repeat the command to resume, or to add samples."""
    from splitsense.cli import display
    from splitsense.settings.files import parse_assignments

    values = parse_assignments(settings or ())
    with display.progress_bars() as progress:
        splitsense.simulate(
            source, out, samples=samples, seed=seed, jobs=jobs, settings=values, progress=progress
        )
    display.say(f"The samples are in {out}. The .png files there show the scene.")


def spectrogram(
    capture: Annotated[
        Path,
        typer.Argument(
            metavar="CAPTURE",
            help="A .bin, .npy or .mat file, an Infineon recording, or a folder of captures.",
        ),
    ],
    out: Annotated[
        Path, option("Values, a plot, or a folder of pictures to train on.", "FILE.npz|FILE.png|DIR")
    ],
    config: Annotated[
        Path | None, option("A TI .cfg or a .toml file; by default the one beside the capture.", "FILE")
    ] = None,
    device: Annotated[str | None, option("The device's name in the data folder.", "NAME")] = None,
    window: Annotated[float | None, option("Cut into time-stamped frames of this length.", "SECONDS")] = None,
    stride: Annotated[
        float | None, option("From one frame to the next; by default the window.", "SECONDS")
    ] = None,
    start_time: Annotated[
        str | None, option("When the capture began: seconds, or an ISO date with its zone.", "TIME")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other pictures in DIR.")] = False,
    settings: Annotated[
        list[str] | None,
        option("A capture.* or spectrogram.* setting; may be repeated.", "KEY=VALUE", "--set"),
    ] = None,
) -> None:
    """Turn raw radar captures into spectrograms. Approaching is positive."""
    from splitsense.cli import display
    from splitsense.settings.files import parse_assignments
    from splitsense.settings.radar import Conversion

    values = parse_assignments(settings or (), Conversion)
    with display.progress_bars() as progress:
        files = splitsense.convert(
            capture,
            out,
            config=config,
            settings=values,
            device=device,
            window_s=window,
            stride_s=stride,
            start_time=start_time,
            overwrite=overwrite,
            progress=progress,
        )
    display.say(f"Wrote {files[0]}" + (f" and {len(files) - 1:,} more" if files[1:] else ""))


def reproduce(
    context: typer.Context,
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
    jobs: Jobs = None,
    devices: Devices = None,
    coordinator: Coordinator = None,
    labels: Labels = None,
    test_ids: TestIds = None,
    forecast: Forecast = None,
    look_back: LookBack = None,
    horizon: Horizon = None,
    stride: Stride = None,
    steps: Steps = None,
    seed: Seed = None,
    out: Out = None,
    settings: Set = None,
) -> None:
    """Set a paper's schemes beside its published figures and lean. Repeat the command to resume."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        comparison = splitsense.reproduce(
            paper,
            data,
            repeats=repeats,
            quick=quick,
            full=full,
            jobs=jobs,
            out=out,
            progress=progress,
            **api_options(context),
        )
    display.show_comparison(comparison)
