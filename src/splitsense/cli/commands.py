"""The commands. Each passes its options to the Python API and shows the result."""

import gc
import sys

import typer

from splitsense.cli import network, runs, sensors, studies
from splitsense.cli.options import Command
from splitsense.errors import InputError, printable

app = typer.Typer(
    help="Train one model across sensors that never share their raw data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


_COMMANDS: list[Command] = [runs.run, runs.check, runs.predict, runs.report, runs.audit, runs.export]
_COMMANDS += [studies.compare, studies.plan, studies.reproduce, sensors.simulate, sensors.spectrogram]
_COMMANDS += [network.keys, network.coordinator, network.device]
for command in _COMMANDS:
    app.command()(command)


def main() -> None:
    # Loading PyTorch makes a million objects that all stay, which the collector would keep going through.
    gc.set_threshold(200_000)
    try:
        app(prog_name="splitsense")
    except (InputError, OSError) as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()
