"""The command that measures what a run gives away."""

from typing import Annotated

from splitsense.cli.options import RunFolder, option


def audit(
    folder: RunFolder,
    data: Annotated[
        str | None, option("The run's data folder or experiment file, if the data has moved.", "SOURCE")
    ] = None,
) -> None:
    """Measure what a finished run gives away: labels to the devices, and inputs to the coordinator."""
    from splitsense.cli import display
    from splitsense.experiments import auditing

    with display.progress_bars() as progress:
        result = auditing.audit(folder, data, progress)
    display.show_audit(result)
