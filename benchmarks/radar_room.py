"""Speed and accuracy in the simulated room, and of reading captures.

python benchmarks/radar_room.py [view] [declutter] [demo] [large] [accuracy] [link] [capture]
"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import direct
import numpy as np
from measuring import timed_command
from threadpoolctl import threadpool_limits

import splitsense
from splitsense.experiments.job import make_job
from splitsense.experiments.scenes.radar_room import Stage
from splitsense.radio import echoes, modem
from splitsense.radio.spectrogram import without_strongest_component

WIDE = {"radar.sweep_hz": 4e9, "radar.sample_rate_hz": 20e6}


def stage(settings):
    return Stage(make_job("radar-room", {"settings": settings}).experiment)


def directly(sensor, targets, rng):
    chirps = direct.echo(sensor.radar, *targets) + sensor.clutter
    return direct.declutter(chirps + direct.noise(sensor.radar, chirps.shape, rng))


def our_way(sensor, targets, rng):
    symbols = modem.modulate(rng.integers(256, size=sensor.pulses // 4, dtype=np.uint8))
    chirps = echoes.receive(sensor.radar, *targets, sensor.clutter, symbols, rng)
    return without_strongest_component(echoes.remove_modulation(chirps, symbols))


def view(scratch):
    """Echo, noise and SVD filter of one view, on one thread. The two ways take turns at a few walkers."""
    rng = np.random.default_rng(0)
    cases = ("10 MHz", {}, 10), ("4 GHz", WIDE, 5), ("every chirp", {"radar.every_chirp": True}, 1)
    for name, settings, count in cases:
        room, seconds = stage(settings), {directly: [], our_way: []}
        sensor = room.radars["radar_1"]
        walkers = [sensor.at_pulses(room.watch("adult-walking", k)[1]["radar_1"]) for k in range(count)]
        with threadpool_limits(1):
            for way in [*seconds] * 3:
                started = time.perf_counter()
                for targets in walkers:
                    way(sensor, targets, rng)
                seconds[way].append((time.perf_counter() - started) / count)
        slow, fast = (1000 * median(times) for times in seconds.values())
        print(f"{name}: direct {slow:.0f} ms, ours {fast:.2f} ms, {slow / fast:.1f} times")


def declutter(scratch, walkers=50):
    """What each filter leaves of a walker's power, in the cluttered room, without noise."""
    for sweep, settings in (("10 MHz", {}), ("4 GHz", WIDE)):
        for method in ("mean", "svd"):
            room, kept = stage(settings | {"spectrogram.declutter": method}), []
            for number in range(walkers):
                for name, targets in room.watch("adult-walking", number)[1].items():
                    sensor = room.radars[name]
                    chirps = sensor.chirps(targets, np.random.default_rng(0), noise=False)
                    after = (np.abs(sensor.receiver.slow_time(chirps[None].copy())) ** 2).sum(0).mean()
                    kept.append(10 * np.log10(after / np.mean(np.abs(chirps - sensor.clutter) ** 2)))
            print(
                "{}, {}: median {:.1f} dB; 5th to 95th percentile {:.1f} to {:.1f} dB".format(
                    sweep, method, *np.percentile(kept, (50, 5, 95))
                )
            )


def demo(scratch):
    seconds, memory = timed_command("run", "radar-room", "--out", "demo", folder=scratch)
    metrics = json.loads((scratch / "demo/metrics.json").read_text())
    print(
        f"run radar-room: {metrics['accuracy']:.2%} on {metrics['test_samples']:,}, "
        f"{seconds:.1f} s, {memory / 1e9:.2f} GB"
    )


def large(scratch):
    for count in (1500, 15_000):
        seconds, memory = timed_command(
            "simulate", "radar-room", "--samples", count, "--out", scratch / str(count)
        )
        size = sum(path.stat().st_blocks * 512 for path in (scratch / str(count)).rglob("*"))
        print(
            f"{count:,} samples: {seconds:.1f} s, {memory / 1e9:.2f} GB in all processes, "
            f"{size / 1e6:.0f} MB on disk",
            flush=True,
        )


def accuracy(scratch):
    data = splitsense.simulate("radar-room", scratch / "15000", samples=15_000)
    options = {"link": "isac", "coordinator": "radar_3", "out": scratch / "large"}
    accuracies = splitsense.compare(data, "lean", 3, **options).trials["accuracy"]
    print(f"lean: {accuracies.mean():.2%} (seeds: {', '.join(f'{a:.2%}' for a in accuracies)})")


def link(scratch, steps=200):
    """Training time over the symbol-level link, taking turns with the in-memory one."""
    data = splitsense.simulate("radar-room", scratch / "small", samples=500)
    links = {
        "memory": {},
        "1 W": {"link.kind": "isac"},
        "-26 dBm": {"link.kind": "isac", "link.power_dbm": -26},
    }
    for recipe in ("lean", "vfl-a-ewa"):
        seconds = {name: [] for name in links}
        for _ in range(5):
            for name, settings in links.items():
                options = {"recipe": recipe, "steps": steps, "coordinator": "radar_3", "settings": settings}
                run = splitsense.run(data, out=scratch / "link", overwrite=True, **options)
                seconds[name].append(run.metrics["train_seconds"])
        ratios = (
            f"{name} {median(times) / median(seconds['memory']):.2f}" for name, times in seconds.items()
        )
        print(f"{recipe}: {', '.join(ratios)}", flush=True)


def capture(scratch, frames=1024):
    """1 GiB from a DCA1000: frames of 128 chirps × 2 transmitters × 4 receivers × 256 samples."""
    (scratch / "long.cfg").write_text(
        "channelCfg 15 5 0\nadcCfg 2 1\nadcbufCfg -1 0 0 1 1\n"
        "profileCfg 0 77 7 6 60 0 0 60 1 256 5000 0 0 30\n"
        f"chirpCfg 0 0 0 0 0 0 0 1\nchirpCfg 1 1 0 0 0 0 0 4\nframeCfg 0 1 128 {frames} 40 1 0\n"
    )
    frame = np.random.default_rng(0).integers(-500, 500, 128 * 2 * 4 * 256 * 2, dtype="<i2").tobytes()
    with (scratch / "long.bin").open("wb") as file:
        file.writelines([frame] * frames)
    for words in (("--out", "long.npz"), ("--out", "frames", "--window", 1, "--stride", 0.1)):
        seconds, memory = timed_command("spectrogram", "long.bin", *words, folder=scratch)
        print(f"{' '.join(map(str, words))}: {seconds:.1f} s, {memory / 1e6:.0f} MB")


if __name__ == "__main__":
    benchmarks = {part.__name__: part for part in (view, declutter, demo, large, accuracy, link, capture)}
    with TemporaryDirectory() as folder:
        for name in sys.argv[1:] or benchmarks:
            print(f"# {name}", flush=True)
            benchmarks[name](Path(folder))
