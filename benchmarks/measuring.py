"""The time and memory of a command in a fresh process."""

import contextlib
import subprocess
import sys
import time

import psutil


def timed_command(*words, folder=None):
    """Seconds from start to exit, and the most bytes that it and its workers held at once."""
    started, most = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "splitsense", *map(str, words)], cwd=folder, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            most = max(
                most, sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
            )
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"splitsense {words[0]} failed")
    return time.perf_counter() - started, most
