"""The commands for particular sensors: simulated scenes and radar captures."""

from pathlib import Path
from typing import Annotated

import typer

import splitsense
from splitsense.cli.options import WORKERS, Given, option, taking


@taking(*WORKERS)
def simulate(
    given: Given,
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
) -> None:
    """Write a data folder of simulated samples. Repeat the command to resume, or to add samples."""
    from splitsense.cli import display

    with display.progress_bars() as progress:
        splitsense.simulate(source, out, samples=samples, seed=seed, progress=progress, **given)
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
