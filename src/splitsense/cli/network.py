"""The commands for devices on separate machines."""

import json
from pathlib import Path
from typing import Annotated

import typer

import splitsense
from splitsense.cli.options import LEARNING, Given, option, taking

Keys = Annotated[Path, option("This party's folder from `splitsense keys`.", "DIR")]
Live = Annotated[bool, typer.Option("--live", help="Once trained, predict for new data until stopped.")]


def keys(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Keep it private: it can sign for new devices.")
    ],
    devices: Annotated[str | None, option("The devices' names.", "A,B")] = None,
    host: Annotated[
        str | None, option("The names or addresses by which devices dial the coordinator.", "HOST")
    ] = None,
    add: Annotated[str | None, option("Make keys for more devices.", "C")] = None,
    revoke: Annotated[str | None, option("Shut these devices out.", "C")] = None,
) -> None:
    """Make keys for the coordinator and each device."""
    from splitsense.cli import display

    splitsense.keys(folder, devices, host, add=add, revoke=revoke)
    if devices or add:
        display.say(f"Give each party its own folder in {folder}, and no other.")
    if add or revoke:
        display.say(f"If the coordinator runs from a copy, copy {folder / 'coordinator/devices.json'} there.")


@taking("devices", *LEARNING)
def coordinator(
    given: Given,
    keys: Keys,
    listen: Annotated[str, option("Where the devices dial in.", "HOST:PORT")],
    out: Annotated[Path, option("The run folder.", "RUN")],
    data: Annotated[Path | None, option("The folder of a sensor of the coordinator's own.", "FOLDER")] = None,
    experiment: Annotated[Path | None, option("An experiment file to take settings from.", "FILE")] = None,
    recipe: Annotated[
        str | None, option("By default label-free, or lean if the devices' folders name the classes.", "NAME")
    ] = None,
    reveal_labels: Annotated[
        bool, typer.Option("--reveal-labels", help="Allow a recipe whose gradients give the labels away.")
    ] = False,
    wait: Annotated[float, option("How long to wait for a lost device; by default 120.", "SECONDS")] = 120,
    live: Live = False,
    deadline: Annotated[
        float, option("With --live, how long to wait for late devices; by default 0.5.", "SECONDS")
    ] = 0.5,
    coordinator: Annotated[
        str | None, option("The name of the sensor in --data; by default its folder's.", "DEVICE")
    ] = None,
) -> None:
    """Train with devices that dial in. Repeat the command to resume."""
    from splitsense.cli import display

    with display.progress_bars(news=True) as progress:
        if not (live and (out / "metrics.json").exists()):
            run = splitsense.coordinator(
                keys,
                listen,
                out,
                data=data,
                experiment=experiment,
                reveal_labels=reveal_labels,
                wait_s=wait,
                progress=progress,
                recipe=recipe,
                coordinator=coordinator,
                **given,
            )
    if not live:
        display.show_run(run)
        return
    display.mention_run(splitsense.load(out))
    with (
        display.progress_bars(),
        splitsense.LiveCoordinator(keys, listen, out, data=data, deadline_s=deadline) as found,
    ):
        for prediction in found:
            print(json.dumps(prediction), flush=True)


def device(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="This device's samples or recordings.")],
    keys: Keys,
    connect: Annotated[str, option("The coordinator.", "HOST:PORT")],
    out: Annotated[Path, option("The folder for its weights and checkpoints.", "STATE")],
    max_bits: Annotated[
        int | None, option("The most to send for one sample; by default 262,144.", "N")
    ] = None,
    max_requests: Annotated[
        int | None, option("How often one sample may be asked for; by default 10,000.", "N")
    ] = None,
    share_weights: Annotated[bool, typer.Option("--share-weights", help="Consent to hetslfedavg.")] = False,
    allow: Annotated[
        list[str] | None, option("An encoder or codec of your own that may be used.", "MODULE:NAME")
    ] = None,
    live: Live = False,
) -> None:
    """Take part in a coordinator's run. The samples never leave. Repeat the command to resume."""
    from splitsense.cli import display

    limits = {
        name: value
        for name, value in (("max_bits", max_bits), ("max_requests", max_requests))
        if value is not None
    }
    with display.progress_bars() as progress:
        if not (live and splitsense.LiveDevice.is_trained(out)):
            splitsense.device(
                folder,
                keys,
                connect,
                out,
                share_weights=share_weights,
                allow=allow or (),
                progress=progress,
                **limits,
            )
    if not live:
        display.say(f"The weights are in {out}.")
        return
    with (
        display.progress_bars(),
        splitsense.LiveDevice(keys, connect, out, folder=folder, allow=allow or ()) as sensor,
    ):
        sensor.wait()
