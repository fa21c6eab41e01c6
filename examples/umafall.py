"""Fifteen activities from five body-worn sensors at unequal rates, tested on one subject at a time.

    python examples/umafall.py UMAFALL_FOLDER

UMAFall (Casilari and Santoyo-Ramón) mixes all sensors' rows in one file a trial, under a header of
lines that start with %. A tag's three instruments report a moment apart.
"""

import re
import sys
from pathlib import Path

import pandas as pd

import splitsense

PLACES = ("pocket", "chest", "waist", "wrist", "ankle")
INSTRUMENTS = ("acceleration", "rotation", "magnetism")
NAME = re.compile(r"UMAFall_Subject_(\d+)_(?:ADL|Fall)_([A-Za-z]+)_.*")


def read(folder):
    for path in sorted(Path(folder).glob("UMAFall_*.csv")):
        subject, activity = NAME.fullmatch(path.stem).groups()
        names = ["ms", "number", "x", "y", "z", "instrument", "sensor"]
        rows = pd.read_csv(path, sep=";", comment="%", names=names, usecols=range(7)).dropna()
        for sensor, own in rows.groupby("sensor"):
            # The k-th reading of each instrument makes one row.
            own = own.assign(k=own.groupby("instrument").cumcount()).astype(float)
            wide = own.pivot(index="k", columns="instrument", values=["x", "y", "z"])
            columns = [f"{INSTRUMENTS[int(instrument)]}_{axis}" for axis, instrument in wide.columns]
            series = splitsense.Series(own.groupby("k")["ms"].min() / 1000, wide, columns)
            yield splitsense.Record(PLACES[int(sensor)], path.stem, series, label=activity, group=subject)


if __name__ == "__main__":
    comparison = splitsense.compare(sys.argv[1], "lean", repeats=1, each_group=True, reader=read)
    subjects = comparison.trials
    print(subjects[["group", "test_samples", "accuracy"]].to_string(index=False))
    print(
        f"All subjects: {(subjects.accuracy * subjects.test_samples).sum() / subjects.test_samples.sum():.1%}"
    )
    print(f"Report: {comparison.folder / 'report.html'}")
