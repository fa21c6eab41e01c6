"""Across real processes: a step's time, kills, a bad network, many devices, and live prediction.

python benchmarks/network.py [step] [kills] [partition] [many] [memory] [live]

`memory` takes the number of devices from DEVICES, by default 32.
`partition` makes two network namespaces, so it needs root and iproute2.
"""

import contextlib
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import bare_grpc
import numpy as np
import psutil
import torch
from PIL import Image
from poor_wire import Wire
from processes import Site, free_address, start

import splitsense
from splitsense.experiments.folder import RunFolder

SAMPLES = 200


def pictures(root, devices, side=42):
    rng = np.random.default_rng(0)
    for device in devices:
        for index in range(SAMPLES):
            bands = 70 * (np.arange(side) * 5 // side == index % 5)[:, None, None]
            (path := root / "data" / device / f"c{index % 5}/{index}.png").parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray((rng.uniform(0, 180, (side, side, 3)) + bands).astype(np.uint8)).save(path)
    return root / "data"


class Stopwatch:
    """A callback that notes the time and the coordinator's memory at each step."""

    def __init__(self, path):
        self.path, self.rows = path, []

    def __call__(self, state):
        memory = psutil.Process().memory_info().rss if state.step % 100 == 0 else self.rows[-1][1]
        self.rows.append((time.perf_counter(), memory))
        if state.step == state.steps - 1:
            np.save(self.path, self.rows)


def timed(root, data, devices, **options):
    """The median seconds of a step, and the coordinator's bytes at each."""
    with contextlib.closing(Site(root, data, devices)) as site:
        site.start_all(callback=Stopwatch(root / "steps.npy"), **options)
        assert site.finish(seconds=3600) == 0, site.log()
    times, memory = np.load(root / "steps.npy").T
    return float(np.median(np.diff(times))), memory


def step(root):
    data, found = pictures(root, "abc"), []
    for turn in range(3):
        ours, _ = timed(root / str(turn), data, "abc", recipe="vfl-a-ewa", steps=300)
        keys, addresses = root / f"{turn}/keys", [free_address() for _ in range(3)]
        servers = [
            start(root / "bare.log", bare_grpc.device, keys, address, SAMPLES) for address in addresses
        ]
        found.append((ours, bare_grpc.step_seconds(keys / "a", addresses, SAMPLES, 300)))
        for server in servers:
            server.kill()
    ours, bare = np.mean(found, axis=0)
    print(f"A vfl-a-ewa step: {1000 * ours:.1f} ms; bare: {1000 * bare:.1f} ms; {ours / bare:.2f} times")


def same(run, reference):
    return (run / "predictions.csv").read_bytes() == (reference.folder / "predictions.csv").read_bytes()


def kills(root, wanted=100):
    data, rng, options = pictures(root, "ab", 16), random.Random(0), {"steps": 600}
    reference = splitsense.run(data, out=root / "alone", settings={"threads": 1}, **options)
    killed, results = [], []
    while len(killed) < wanted:
        with contextlib.closing(Site(root / str(len(results)), data, "ab")) as site:
            site.start_all(**options)
            while len(killed) < wanted and site.finish(seconds=rng.uniform(0, 1.2)) is None:
                if site.running[victim := rng.choice(list(site.running))].is_alive():
                    site.kill(victim)
                    site.start(victim, **(options if victim == "coordinator" else {}))
                    killed.append(victim)
            ended = [site.finish(name) for name in site.running] == [0, 0, 0]
            results.append(ended and same(site.root / "run", reference))
            if not results[-1]:
                print(*(site.log(name)[-600:] for name in site.running), sep="\n---\n")
    print(
        f"{len(killed)} kills, {killed.count('coordinator')} of them of the coordinator: "
        f"{sum(results)} of {len(results)} runs ended with the undisturbed result"
    )


def partition(root):
    data, spaces = pictures(root, "ab", 16), [f"splitsense-{os.getpid()}-{end}" for end in (1, 2)]
    reference = splitsense.run(data, out=root / "alone", steps=100, settings={"threads": 1})
    keys, run, parties = splitsense.keys(root / "keys", "a,b", "10.0.0.1"), RunFolder(root / "run"), []

    def launch(space, *words):
        command = ["ip", "netns", "exec", space, sys.executable, "-m", "splitsense", *map(str, words)]
        parties.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    with Wire(spaces, delay_s=0.05, loss=0.05) as wire:
        at, began = "10.0.0.1:7700", time.monotonic()
        launch(
            spaces[0],
            "coordinator",
            "--keys",
            keys / "coordinator",
            "--listen",
            at,
            "--out",
            run.path,
            "--steps",
            100,
        )
        for name in "ab":
            launch(
                spaces[1], "device", data / name, "--keys", keys / name, "--connect", at, "--out", root / name
            )
        while not run.interrupted and parties[0].poll() is None:
            time.sleep(0.1)
        wire.loss = 1
        time.sleep(20)
        wire.loss = 0.05
        try:
            ended = [party.wait(600) for party in parties] == [0, 0, 0]
        finally:
            for party in parties:
                party.kill()
    outcome = "the same result" if ended and same(run.path, reference) else "ANOTHER RESULT"
    print(
        f"With 50 ms each way, 5% loss and a 20 s partition: {outcome} after {time.monotonic() - began:.0f} s"
    )


def many(root):
    names = [f"d{number}" for number in range(32)]
    data, small = pictures(root, names, 3), {"model.width": 2, "training.batch_size": 8}
    for count in (4, 8, 16, 32):
        seconds, _ = timed(root / str(count), data, names[:count], steps=100, settings=small)
        print(f"{count} devices: {1000 * seconds / count:.2f} ms a step and device", flush=True)


def memory(root):
    names = [f"d{number}" for number in range(int(os.environ.get("DEVICES", 32)))]
    small = {"model.width": 2, "training.batch_size": 8}
    _, held = timed(root / "long", pictures(root, names, 3), names, steps=20_000, settings=small)
    print(
        f"{len(names)} devices: the coordinator holds {held[1000] / 1e6:.1f} MB at step 1,000 "
        f"and {held[-1] / 1e6:.1f} MB at 20,000"
    )


def _push(site, name, beats_s):
    torch.set_num_threads(1)
    sample, pushed = np.asarray(Image.open(site / f"../data/{name}/c0/0.png")), []
    with splitsense.LiveDevice(site / "keys" / name, (site / "address").read_text(), site / name) as sensor:
        for number, beat_s in enumerate(beats_s):
            time.sleep(max(0, beat_s - time.time()))
            pushed.append(time.time())
            sensor.push(str(number), sample)
        np.save(site / f"{name}.npy", pushed)
        sensor.wait()


def live(root, count=1000):
    with contextlib.closing(Site(root / "site", pictures(root, "abc"), "abc")) as site:
        site.start_all(steps=20)
        assert [site.finish(name) for name in site.running] == [0] * 4
        (site.root / "address").write_text(site.address)
        with splitsense.LiveCoordinator(site.keys / "coordinator", site.address, site.root / "run") as found:
            beats_s = time.time() + 4 + 0.02 * np.arange(count)
            site.running = {name: start(root / "live.log", _push, site.root, name, beats_s) for name in "abc"}
            answers = {int(a["id"]): (time.time(), a["silent"]) for _, a in zip(beats_s, found, strict=False)}
            time.sleep(0.2)
    first = np.min([np.load(site.root / f"{name}.npy") for name in "abc"], axis=0)
    delays_ms = 1000 * (np.array([answers[number][0] for number in range(count)]) - first)
    print(
        f"Live, from the first of 3 pushes to the answer: median {np.median(delays_ms):.1f} ms, "
        f"99th percentile {np.percentile(delays_ms, 99):.1f} ms; "
        f"{sum(bool(silent) for _, silent in answers.values())} lacked a device"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (step, kills, partition, many, memory, live)}
    for name in sys.argv[1:] or parts:
        with TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
