"""`label-free` and `label-dp` on three-radar, with three seeds.

python benchmarks/private_labels.py THREE_RADAR_FOLDER
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import splitsense

folder = Path(sys.argv[1])
tested = set((folder / "test-ids.txt").read_text().split())
records = [
    splitsense.Record(path.parts[-3], f"{path.parent.name}/{path.stem}", path, path.parent.name)
    for path in folder.glob("*/*/*.jpg")
]
trainable = sorted({record.id for record in records} - tested)


def measure(recipe, count=None):
    kept = tested.union(np.random.default_rng(0).permutation(trainable)[:count])
    source = [record for record in records if record.id in kept]
    with TemporaryDirectory() as out:
        trials = splitsense.compare(source, recipe, 3, test_ids=folder / "test-ids.txt", out=out).trials
    seeds = ", ".join(f"{accuracy:.2%}" for accuracy in trials["accuracy"])
    bits = trials["devices.radar_1.uplink_bits_per_sample"].mean()
    print(
        f"{recipe}, {len(kept - tested):,} samples: "
        f"{trials['accuracy'].mean():.2%} ({seeds}) at {bits:g} bits",
        flush=True,
    )


measure("label-free")
measure("label-free", 500)
measure("label-dp")
