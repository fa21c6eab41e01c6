"""`lean` with three seeds on immerse, and on UMAFall leaving out one subject at a time.

python benchmarks/measured_series.py IMMERSE_FOLDER UMAFALL_FOLDER
"""

import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import splitsense
from splitsense.report.pages import tested_windows


def read(name, folder):
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / f"{name}.py"))
    return list(example["read"](folder)), example.get("OPTIONS", {}) | {"settings": example.get("TEST")}


def trials(name, folder, **more):
    records, options = read(name, folder)
    with TemporaryDirectory() as out:
        found = splitsense.compare(records, "lean", repeats=3, out=out, **options, **more).trials
        if "forecast" in options:
            found["whole"] = [whole_windows_rmse(records, Path(out, trial)) for trial in found["folder"]]
        return found


def whole_windows_rmse(records, run):
    """Over the windows in which no modem lacks a reading."""
    lacking = {}
    for record in records:
        lacking[record.id] = lacking.get(record.id, 0) + np.isnan(record.source.values).cumsum()
    table = tested_windows(run)
    ends = zip(table["id"], table["time"].astype(int) - 500, strict=True)
    whole = table[[lacking[name][end] == (end > 999) * lacking[name][end - 1000] for name, end in ends]]
    return np.sqrt(np.mean((whole["prediction"] - whole["label"]) ** 2))


def show(what, by_seed, pattern):
    print(
        f"{what}: {by_seed.mean():{pattern}} ({', '.join(f'{value:{pattern}}' for value in by_seed)})",
        flush=True,
    )


runs = trials("immerse", sys.argv[1])
for column in ("rmse", "whole", "interval.coverage", "last_value_baseline", "baseline", "train_seconds"):
    show(f"immerse, {column}", runs[column], ".3f")
show("immerse, UE_B alone", trials("immerse", sys.argv[1], devices="UE_B")["rmse"], ".3f")

runs = trials("umafall", sys.argv[2], each_group=True)
runs["right"], odd = runs["accuracy"] * runs["test_samples"], runs["group"].astype(int) % 2 == 1
for what, chosen in (("all subjects", runs), ("odd-numbered", runs[odd]), ("even-numbered", runs[~odd])):
    sums = chosen.groupby("seed")[["right", "test_samples"]].sum()
    show(f"umafall, {what}", sums["right"] / sums["test_samples"], ".1%")
