"""What the commands print."""

import logging
import os
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from splitsense.errors import printable, some
from splitsense.progress import Progress
from splitsense.report import wording

if TYPE_CHECKING:
    from splitsense.experiments.audits.auditing import Audit
    from splitsense.experiments.checking import Findings
    from splitsense.experiments.plans.planning import Plan
    from splitsense.experiments.runs.trained import Run
    from splitsense.experiments.studies.comparing import Comparison

LOG_EVERY_S = 30
"""Where there is no terminal for bars."""
MOST_LISTED = 5
MOST_NAME_WIDTH = 40
_OUT = Console(markup=False, highlight=False, emoji=False)
_ERR = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str = "", style: str | None = None) -> None:
    _OUT.print(printable(text), style=style, soft_wrap=True)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        _ERR.print(printable(record.getMessage()), style=style, soft_wrap=True)


@contextmanager
def progress_bars(news: bool = False) -> Iterator[Progress]:
    """Bars on a terminal, and the library's messages above them; with `news`, also the learning curve."""
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
    )
    shown = bars.Progress(
        *columns,
        bars.TimeRemainingColumn(),
        console=_ERR,
        transient=True,
        refresh_per_second=4,
        disable=not _ERR.is_terminal,
    )
    tasks: dict[str, bars.TaskID] = {}
    told = time.monotonic()

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal told
        if not _ERR.is_terminal and not news and time.monotonic() - told > LOG_EVERY_S:
            told = time.monotonic()
            _ERR.print(printable(f"{stage}: {done:,} of {total:,}"))
        if stage not in tasks:
            tasks[stage] = shown.add_task(printable(stage), total=total, completed=done)
        shown.update(tasks[stage], completed=done)

    log, handler = logging.getLogger("splitsense"), _Messages()
    logs = [log, logging.getLogger("splitsense.steps")][: 1 + news]
    for each in logs:
        each.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with shown:
            yield progress
    finally:
        for each in logs:
            each.removeHandler(handler)


def _table(header: Sequence[str], rows: Sequence[Sequence[object]], text_columns: int = 1) -> None:
    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        least = min(MOST_NAME_WIDTH, max(len(str(row[0])) for row in [header, *rows])) if index == 0 else None
        table.add_column(
            name, justify="left" if index < text_columns else "right", overflow="fold", min_width=least
        )
    for row in rows:
        table.add_row(*map(printable, row))
    say()
    _OUT.print(table, crop=False)
    say()


def _near(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def show_run(run: "Run") -> None:
    metrics = run.metrics
    figure = wording.figure_format(metrics["task"])
    say(wording.headline(metrics), "bold")
    for line in wording.forecast_lines(metrics):
        say(line)
    if (events := metrics["events"]) and events["caught"]:
        say(f"The median alarm is {wording.delay(events['median_delay_s'])}. The table counts windows.")
    rows = [
        (
            name,
            " / ".join(wording.number(device[f"{way}link_bits_per_sample"]) for way in ("up", "down")),
            f"{device['parameters']:,}",
            figure(metrics["alone"][name]),
            figure(metrics["without"][name]),
        )
        for name, device in metrics["devices"].items()
    ]
    _table(("device", "bits a sample, up / down", "parameters", "alone", "without it"), rows)
    say(
        f"{metrics['steps']:,} steps of {metrics['recipe']} took {wording.duration(metrics['train_seconds'])}"
        f" and {wording.duration(metrics['airtime_seconds'])} of airtime."
    )
    if metrics["channel_uses"] is not None:
        say(f"The analog uplink took {metrics['channel_uses']:,} channel uses.")
    if run.experiment.devices:
        for line in wording.bottleneck_lines(metrics):
            say(line)
    say(f"Report: {_near(run.folder / 'report.html')}")


def mention_run(run: "Run") -> None:
    """Briefly, where the output is for predictions."""
    _ERR.print(
        printable(f"{wording.headline(run.metrics)}. Report: {_near(run.folder / 'report.html')}"),
        soft_wrap=True,
    )


def show_findings(findings: "Findings", everything: bool) -> None:
    experiment, total = findings.experiment, sum(findings.sizes.values())
    say(
        f"{total:,} samples for {experiment.data.task}; {findings.complete:,} of them are on every device.",
        "bold",
    )
    rows = [
        (name, found.input, f"{found.samples:,}", f"{len(found.lacks):,}")
        for name, found in findings.devices.items()
    ]
    _table(("device", "input", "samples", "lacks"), rows, text_columns=2)
    for name, found in findings.devices.items():
        if found.lacks:
            say(f"{name} lacks {some(found.lacks, len(found.lacks) if everything else MOST_LISTED)}")
    if experiment.windowed:
        windows = experiment.windows
        say(
            f"Windows hold {windows.look_back_s:g} s, come every {windows.stride_s:g} s "
            f"and predict {windows.horizon_s or 0:g} s ahead."
        )
    if findings.value_range:
        say("Labels run from {:g} to {:g}.".format(*findings.value_range))
    counts = {**findings.classes, "(all)": Counter(findings.sizes)}
    _table(
        ("class", *findings.sizes),
        [(name, *(f"{n[part]:,}" for part in findings.sizes)) for name, n in counts.items()],
    )
    for part, groups in findings.groups.items():
        say(f"Groups in {part}: {some(groups, 12)}")
    training = experiment.training
    say(f"{experiment.recipe} would take {training.steps:,} steps of {training.batch_size} samples.")
    for note in findings.notes:
        say(note, "yellow")
    if not findings.left_out:
        say("Nothing was left out.")
    for kind, count in Counter(entry.kind for entry in findings.left_out).items():
        say(f"Left out, {kind}: {count:,}", "yellow")
        entries = [entry for entry in findings.left_out if entry.kind == kind]
        for entry in entries[: None if everything else MOST_LISTED]:
            say(f"  {entry.item.removeprefix(f'{Path.cwd()}{os.sep}')}{entry.reason.removeprefix(kind)}")
        if count > MOST_LISTED and not everything:
            say(f"  and {count - MOST_LISTED:,} more; --all lists them")


def show_comparison(comparison: "Comparison") -> None:
    header, rows = wording.comparison_table(comparison.trials)
    _table(header, rows)
    for line in wording.baselines(comparison.trials):
        say(line)
    say(f"Report: {_near(comparison.folder / 'report.html')}")


def show_plan(plan: "Plan") -> None:
    figures, devices = plan.figures, plan.figures["costs"]["devices"]
    say(wording.plan_headline(figures), "bold")
    rows = [
        (name, text, wording.number(devices.get(name, {}).get("uplink_bits_per_sample")))
        for name, text in figures["chosen"].items()
    ]
    _table(("device", "setting", "bits up"), rows, text_columns=2)
    for key, limit in figures["limits"].items():
        words, shown = wording.COSTS[key]
        say(f"The {words} is {shown(figures['figures'][key])}, of {shown(limit)} allowed.")
    for line in wording.bottleneck_lines(figures["costs"]):
        say(line)
    say(f"Report: {_near(plan.folder / 'report.html')}")
    here = wording.duration(float(f"{figures['steps'] * figures['step_seconds_here']:.2g}"))
    path = f"PYTHONPATH={shlex.quote(figures['own_parts_in'])} " if figures["own_parts_in"] else ""
    say(f"To train it, in about {here} here: {path}splitsense run {shlex.quote(str(_near(Path(plan))))}")


def show_audit(audit: "Audit") -> None:
    from splitsense.report.audit import headline, remarks, summary_table

    figures = audit.figures
    say(headline(figures), "bold")
    if figures["devices"]:
        _table(*summary_table(figures))
    for line in (*remarks(figures, "labels"), *remarks(figures, "inputs")):
        say(line)
    for note in figures["notes"]:
        say(note, "yellow")
    say(f"Report: {_near(audit.folder / 'report.html')}")
