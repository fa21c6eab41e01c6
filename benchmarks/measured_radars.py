"""`lean` on the CI4R pairs, leaving out one day at a time: both radars, and each alone.

python benchmarks/measured_radars.py CI4R_FOLDER
"""

import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import splitsense

example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "ci4r.py"))
records = list(example["read"](sys.argv[1]))

for devices in (example["RADARS"], *([radar] for radar in example["RADARS"])):
    with TemporaryDirectory() as out:
        trials = splitsense.compare(
            records, "lean", repeats=3, each_group=True, devices=devices, out=out
        ).trials
    right = (trials["accuracy"] * trials["test_samples"]).groupby(trials["seed"]).sum()
    by_seed = right / trials.groupby("seed")["test_samples"].sum()
    print(
        f"{' + '.join(devices)}: {by_seed.mean():.1%} (seeds: {', '.join(f'{a:.1%}' for a in by_seed)})",
        flush=True,
    )
