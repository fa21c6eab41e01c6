"""`lean` against the published network on the camera-link scene. Each seed has its own walker and walks.

python benchmarks/camera_link.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import plain_hetsl
from measuring import timed_command

import splitsense

TRAINING = 2886
"""Readings, which make 2,880 windows."""
TEST = 12_000


def measure(scratch, seed):
    found = {}
    found["simulating 384 s, seconds"], _ = timed_command(
        "simulate", "camera-link", "--seed", seed, "--out", scratch / "paper"
    )
    data = splitsense.simulate(
        "camera-link", scratch / "data", samples=TRAINING, seed=seed, settings={"scene.test_samples": TEST}
    )
    seconds, errors = plain_hetsl.train(data, seed)
    found |= {
        "published, RMSE": errors[-1],
        "published, at its best on the test": min(errors),
        "published, seconds": seconds,
    }
    lean = splitsense.run(data, seed=seed, out=scratch / "lean").metrics
    found |= {"lean, RMSE": lean["rmse"], "lean, seconds": lean["train_seconds"]}
    found |= {
        "lean, coverage": lean["interval"]["coverage"],
        "lean, interval's width": lean["interval"]["mean_width"],
    }
    for way in ("up", "down"):
        found[f"lean, bits {way}"] = max(
            device[f"{way}link_bits_per_sample"] for device in lean["devices"].values()
        )
    for device in ("camera_a", "camera_b", "rf"):
        found[f"lean with {device}"] = splitsense.run(
            data, seed=seed, devices=[device], out=scratch / device
        ).metrics["rmse"]
    return found | {"last value": lean["last_value_baseline"], "mean": lean["baseline"]}


if __name__ == "__main__":
    seeds = {}
    for seed in range(3):
        with TemporaryDirectory() as scratch:
            seeds[f"seed {seed}"] = measure(Path(scratch), seed)
    table = pd.DataFrame(seeds)
    table["mean"] = mean = table.mean(axis=1)
    print(table.round(3).to_string())
    print(f"lean's RMSE is {1 - mean['lean, RMSE'] / mean['published, RMSE']:.1%} below the published one's.")
    print(f"It trains {mean['published, seconds'] / mean['lean, seconds']:.1f} times as fast.")
