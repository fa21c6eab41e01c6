"""Every command and its Python counterpart, on a small input, a usual one and ten times that.

python benchmarks/commands.py [ROW ...]

The data is generated here, and no default was chosen on it. Training is held to a few steps, so that the
table shows what grows with the input. A command's time is from start to exit; Python's is in a process that
has made the call before.
"""

import itertools
import logging
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image
from processes import Site, free_address

import splitsense

SIZES = ("small", "usual", "large")
PICTURES = {"small": (2, 3, 120), "usual": (12, 50, 500), "large": (12, 50, 5000)}
"""Devices, classes and samples, of 48 × 64 pixels."""
HOURS = {"small": 1 / 30, "usual": 1, "large": 10}
"""Of three sensors with three channels, at 50, 25 and 10 readings a second."""
FRAMES = {"small": 20, "usual": 300, "large": 3000}
"""Of a raw capture, each 128 KiB."""
SIMULATED = {"small": 30, "usual": 300, "large": 3000}
STEPS = 30
FORECAST = {"forecast": "s10:x", "look_back": 2, "horizon": 1}
CAPTURE = {"carrier_hz": 77e9, "sweep_hz": 1e9, "chirp_interval_s": 2e-4, "frame_interval_s": 0.02}
CAPTURE |= {"samples_per_chirp": 128, "chirps_per_frame": 64, "receivers": 4, "lanes": 2}
_FRESH = (f"out-{number}" for number in itertools.count())


def pictures(root, size):
    if not (folder := root / f"pictures-{size}").exists():
        (devices, classes, samples), rng = PICTURES[size], np.random.default_rng(0)
        for device in range(devices):
            looks = np.kron(rng.integers(60, 200, (classes, 6, 8)), np.ones((8, 8)))
            for sample in range(samples):
                (place := folder / f"d{device}" / f"c{sample % classes}").mkdir(parents=True, exist_ok=True)
                pixels = looks[sample % classes] + rng.integers(-50, 50, (48, 64))
                Image.fromarray(pixels.astype(np.uint8)).save(place / f"{sample}.png", compress_level=1)
    return folder


def series(root, size):
    if not (folder := root / f"series-{size}").exists():
        for rate in (50, 25, 10):
            times = np.arange(int(3600 * HOURS[size] * rate)) / rate
            values = np.sin(times[:, None] * [0.7, 1.3, 2.9]) + np.random.default_rng(rate).normal(
                0, 0.1, (len(times), 3)
            )
            (folder / f"s{rate}").mkdir(parents=True)
            table = pd.DataFrame(values.round(4), pd.Index(times, name="time"), ["x", "y", "z"])
            table.to_csv(folder / f"s{rate}" / "day.csv")
    return folder


def capture(root, size):
    if not (path := root / f"capture-{size}.bin").exists():
        np.random.default_rng(0).integers(-999, 999, FRAMES[size] << 16, np.int16).tofile(path)
    return path


def trained(root, size, data=pictures, **options):
    if not (out := root / f"run-{data.__name__}-{size}").exists():
        splitsense.run(data(root, size), steps=STEPS, out=out, **options)
    return out


def calls(root, size):
    """For each row: the function, and what gives its arguments and options."""
    sample, short = (lambda: pictures(root, size)), {"steps": STEPS}
    few = {"plan.trials": 2, "plan.widths": 8, "plan.code_lengths": 8, "plan.bits": 4}
    keys = [f"d{number}" for number in range({"small": 2, "usual": 12, "large": 120}[size])]
    scene = {"scene.samples": SIMULATED[size] // 3 + 20}
    return {
        "check": ("check", lambda: ([sample()], {})),
        "run": ("run", lambda: ([sample()], short)),
        "predict": ("predict", lambda: ([trained(root, size), sample()], {})),
        "check series": ("check", lambda: ([series(root, size)], FORECAST)),
        "run series": ("run", lambda: ([series(root, size)], FORECAST | short)),
        "predict series": (
            "predict",
            lambda: ([trained(root, size, series, **FORECAST), series(root, size)], {}),
        ),
        "report": ("report", lambda: ([trained(root, size)], {})),
        "audit": ("audit", lambda: ([trained(root, size)], {})),
        "export": ("export", lambda: ([trained(root, size)], {})),
        "compare": ("compare", lambda: ([sample()], {"recipes": "lean", "repeats": 2} | short)),
        "plan": ("plan", lambda: ([sample()], {"keep": "all", "steps": 10, "settings": few})),
        "reproduce": ("reproduce", lambda: (["radar"], {"repeats": 1, "steps": 5, "settings": scene})),
        "simulate": ("simulate", lambda: (["radar-room"], {"samples": SIMULATED[size]})),
        "spectrogram": (
            "spectrogram",
            lambda: ([capture(root, size)], {"settings": {f"capture.{k}": v for k, v in CAPTURE.items()}}),
        ),
        "keys": ("keys", lambda: ([root / next(_FRESH)], {"devices": ",".join(keys), "host": "127.0.0.1"})),
    }


def start(root, *words):
    command = [sys.executable, "-m", "splitsense", *map(str, words)]
    return subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(*processes, status=0):
    for process in processes:
        _, errors = process.communicate()
        if process.returncode != status:
            raise SystemExit(f"{process.args[3:]} failed: {errors}")


def timed(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def both_ways(root, name, given):
    found = []
    for python in (False, True):
        arguments, options = given()
        (place := root / next(_FRESH)).mkdir()
        if name not in ("check", "report", "audit", "keys"):
            options = options | {"out": place / {"predict": "p.csv", "spectrogram": "s.npz"}.get(name, "out")}
        words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items() if key != "settings"]
        words += [f"--set={key}={value}" for key, value in options.get("settings", {}).items()]
        special = {"report": lambda run: splitsense.load(run).report(), "spectrogram": splitsense.convert}
        if python:
            with chdir(place):
                found.append(timed(special.get(name) or getattr(splitsense, name), *arguments, **options))
        else:
            found.append(timed(lambda: finish(start(place, name, *arguments, *words))))  # noqa: B023
    return found


def networked(root, size):
    """A coordinator and two of the devices, until all have ended."""
    data, place, address, names = pictures(root, size), root / next(_FRESH), free_address(), ("d0", "d1")
    splitsense.keys(place / "keys", names, "127.0.0.1")
    words = [
        ("coordinator", "--keys=keys/coordinator", f"--listen={address}", "--out=run", f"--steps={STEPS}")
    ]
    words += [("device", data / d, f"--keys=keys/{d}", f"--connect={address}", f"--out={d}") for d in names]
    command_s = timed(lambda: finish(*[start(place, *each) for each in words]))
    (place := root / next(_FRESH)).mkdir()
    site = Site(place, data, names)
    return command_s, timed(
        lambda: (site.start_all(steps=STEPS), [site.finish(name) for name in site.running])
    )


def main(root, wanted):
    logging.getLogger("splitsense").setLevel(logging.ERROR)
    for words, status in ((["--help"], 0), (["run", "--stepz=1"], 2), (["run", "nowhere"], 2)):
        seconds = min(timed(lambda: finish(start(root, *words), status=status)) for _ in range(5))  # noqa: B023
        print(f"splitsense {' '.join(words)}: {seconds:.2f} s")
    print(f"\n| seconds: command / Python | {' | '.join(SIZES)} |\n|---|---|---|---|")
    for row in wanted or [*calls(root, "small"), "network"]:
        cells = [
            networked(root, size) if row == "network" else both_ways(root, *calls(root, size)[row])
            for size in ("small", *SIZES)
        ]
        print(f"| `{row}` | {' | '.join(f'{a:.1f} / {b:.2f}' for a, b in cells[1:])} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1:])
