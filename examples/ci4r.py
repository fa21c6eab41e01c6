"""Measured spectrograms from two radars, tested on one recording day at a time.

    python examples/ci4r.py CI4R_FOLDER

The CI4R set (Gurbuz et al. 2020) names its files `<radar>/<activity>/SSAAPPPP_<unix time>[_Raw_0].png`.
One event has the same `PPPP` and time on every radar, but another `SS`.
"""

import re
import sys
from pathlib import Path

import splitsense

RADARS = ("77GHz", "Xethru")
NAME = re.compile(r"\d{4}(\d{4}_(\d{10}))(_Raw_0)?")


def read(folder):
    """The events that both radars recorded. Files marked "(copy)" do not fit NAME."""
    views = {radar: {} for radar in RADARS}
    for radar in RADARS:
        for path in Path(folder, radar).glob("*/*.png"):
            if match := NAME.fullmatch(path.stem):
                event, day = match[1], int(match[2]) // 86_400
                views[radar][event] = splitsense.Record(radar, event, path, label=path.parent.name, group=day)
    for event in set.intersection(*map(set, views.values())):
        yield from (views[radar][event] for radar in RADARS)


if __name__ == "__main__":
    comparison = splitsense.compare(sys.argv[1], "lean", repeats=1, each_group=True, reader=read)
    days = comparison.trials
    print(days[["group", "test_samples", "accuracy"]].to_string(index=False))
    print(f"All days: {(days.accuracy * days.test_samples).sum() / days.test_samples.sum():.1%}")
    print(f"Report: {comparison.folder / 'report.html'}")
