"""`lean` with three seeds on immerse, and on UMAFall leaving out one subject at a time.

python benchmarks/measured_series.py IMMERSE_FOLDER UMAFALL_FOLDER
"""

import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import splitsense


def trials(name, folder, **options):
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / f"{name}.py"))
    options |= example.get("OPTIONS", {}) | {"settings": example.get("TEST")}
    with TemporaryDirectory() as out:
        return splitsense.compare(list(example["read"](folder)), "lean", repeats=3, out=out, **options).trials


def show(what, by_seed, pattern):
    print(
        f"{what}: {by_seed.mean():{pattern}} ({', '.join(f'{value:{pattern}}' for value in by_seed)})",
        flush=True,
    )


runs = trials("immerse", sys.argv[1])
for column in ("rmse", "interval.coverage", "last_value_baseline", "baseline", "train_seconds"):
    show(f"immerse, {column}", runs[column], ".3f")
show("immerse, UE_B alone", trials("immerse", sys.argv[1], devices="UE_B")["rmse"], ".3f")

runs = trials("umafall", sys.argv[2], each_group=True)
runs["right"], odd = runs["accuracy"] * runs["test_samples"], runs["group"].astype(int) % 2 == 1
for what, chosen in (("all subjects", runs), ("odd-numbered", runs[odd]), ("even-numbered", runs[~odd])):
    sums = chosen.groupby("seed")[["right", "test_samples"]].sum()
    show(f"umafall, {what}", sums["right"] / sums["test_samples"], ".1%")
