"""Accuracy, bits, time and memory on the three-radar set, with its own test list.

python benchmarks/three_radar.py THREE_RADAR_FOLDER [command] [silent] [short] [step]
"""

import json
import sys
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import plain_loop
from measuring import timed_command

import splitsense

SEEDS = (0, 1, 2)
RADARS = ("radar_1", "radar_2", "radar_3")
SHORT_STEPS = 160


def run(data, scratch, name, **options):
    return splitsense.run(data, test_ids=data / "test-ids.txt", out=scratch / name, **options).metrics


def command(data, scratch):
    """The default command in a fresh process, from start to exit."""
    accuracies = []
    for seed in SEEDS:
        out = scratch / f"all-{seed}"
        seconds, memory = timed_command(
            "run", data, "--test-ids", data / "test-ids.txt", "--seed", seed, "--out", out
        )
        metrics = json.loads((out / "metrics.json").read_text())
        accuracies.append(metrics["accuracy"])
        up, down = (metrics["devices"]["radar_1"][f"{way}link_bits_per_sample"] for way in ("up", "down"))
        print(
            f"seed {seed}: {metrics['accuracy']:.2%}, {up:g} / {down:g} bits, {seconds:.1f} s "
            f"({metrics['train_seconds']:.1f} s training), {memory / 1e9:.2f} GB, "
            f"{metrics['airtime_seconds']:.0f} s of airtime"
        )
    print(f"mean accuracy {mean(accuracies):.3%}")


def silent(data, scratch):
    """One radar silent, against a model trained on the other two."""
    folders = [scratch / f"all-{seed}" for seed in SEEDS]
    if not folders[0].exists():
        command(data, scratch)
    for radar in RADARS:
        without = mean(splitsense.load(folder).metrics["without"][radar] for folder in folders)
        others = [name for name in RADARS if name != radar]
        options = {"devices": others, "test_ids": data / "test-ids.txt", "out": scratch / radar}
        afresh = splitsense.compare(data, "lean", len(SEEDS), **options).trials["accuracy"].mean()
        gap = 100 * (without - afresh)
        print(f"{radar} silent {without:.2%}, trained without it {afresh:.2%}: {gap:+.2f} points")


def short(data, scratch):
    """Training time to 98%. The plain loop stops when it first gets there; its testing is not timed."""
    training, test = plain_loop.load(data)
    plain, lean = [], []
    for seed in SEEDS:
        loop, seconds, steps = plain_loop.PlainLoop(*training, seed), 0.0, 0
        while steps < 20_000 and loop.accuracy(*test) < 0.98:
            seconds, steps = seconds + loop.train(100), steps + 100
        metrics = run(data, scratch, f"short-{seed}", steps=SHORT_STEPS, seed=seed)
        plain.append(seconds)
        lean.append(metrics["train_seconds"])
        print(
            f"seed {seed}: plain loop {loop.accuracy(*test):.2%} after {steps} steps, {seconds:.1f} s; "
            f"lean {metrics['accuracy']:.2%} after {SHORT_STEPS} steps, {metrics['train_seconds']:.2f} s, "
            f"{metrics['airtime_seconds']:.2f} s of airtime "
            f"(+ {metrics['setup_airtime_seconds']:.2f} s to set up)"
        )
    print(f"lean takes {sum(plain) / sum(lean):.1f} times less wall time")


def step(data, scratch, steps=500):
    """A vfl-a-ewa step, taking turns with the plain loops so that all meet the same machine."""
    training, _ = plain_loop.load(data)
    loops = {
        "plain": plain_loop.PlainLoop(*training, 0),
        "tuned": plain_loop.PlainLoop(*training, 0, tuned=True),
    }
    seconds = {"splitsense": [], "plain": [], "tuned": []}
    for turn in range(5):
        metrics = run(data, scratch, f"step-{turn}", recipe="vfl-a-ewa", steps=steps)
        seconds["splitsense"].append(metrics["train_seconds"])
        for name, loop in loops.items():
            seconds[name].append(loop.train(steps))
    for name, times in seconds.items():
        ratio = median(times) / median(seconds["plain"])
        print(f"{name}: {1000 * median(times) / steps:.2f} ms a step, {ratio:.2f} times the plain loop")


if __name__ == "__main__":
    benchmarks = {part.__name__: part for part in (command, silent, short, step)}
    with TemporaryDirectory() as folder:
        for name in sys.argv[2:] or benchmarks:
            print(f"# {name}", flush=True)
            benchmarks[name](Path(sys.argv[1]), Path(folder))
