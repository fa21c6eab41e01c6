"""Input just beyond each limit. As a script, it prints how each is refused, with little memory to spare."""

import json
import resource
import struct
import zlib
from contextlib import chdir
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
from scipy.io import savemat

import splitsense
from splitsense import InputError, Record, Series
from splitsense.data.holders import OwnFolder
from splitsense.data.labels import interpret
from splitsense.data.records import Unusable
from splitsense.data.samples import read
from splitsense.data.series import read_csv
from splitsense.data.tables import read_labels
from splitsense.errors import Malformed, vetting
from splitsense.experiments.deployment.surveying import RemoteFolder, Surveyed
from splitsense.experiments.job import make_job
from splitsense.network import survey
from splitsense.progress import silent
from splitsense.protocol.messages import unpack_roster
from splitsense.settings.files import build, read_values
from splitsense.world.mocap import read_clip

SPARE_BYTES = 768 << 20
RADAR = {"carrier_hz": 77e9, "sweep_hz": 1e9, "chirp_interval_s": 1e-4, "samples_per_chirp": 256}
FRAMES = {"chirps_per_frame": 500_000, "frame_interval_s": 60}


def saved(name, content=b"", size=0):
    """`size` fills it up with zeros that take no disk."""
    with Path(name).open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.truncate(size or None)
    return Path(name)


def zeros(mebibytes):
    stream = zlib.compressobj(1)
    return b"".join(stream.compress(bytes(1 << 20)) for _ in range(mebibytes)) + stream.flush()


def png(side):
    chunks = [b"IHDR" + struct.pack(">II5B", side, side, 8, 0, 0, 0, 0), b"IDAT" + zeros(1), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return saved("bomb.png", b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def npy(shape, size=0):
    with Path("huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i2", "fortran_order": False, "shape": shape})
        file.truncate(file.tell() + size)
    return Path("huge.npy")


def old_mat():
    savemat("old.mat", {"adc": np.zeros((256, 3))})
    shape, claimed = struct.pack("<ii", 256, 3), struct.pack("<ii", 256, 2**20 + 1)
    return saved("old.mat", Path("old.mat").read_bytes().replace(shape, claimed))


def empty_mat():
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file.create_dataset("adc", (10**13, 256), "<i2", chunks=(64, 256))
    with Path("new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3".ljust(124) + b"\0\x02IM")
    return "new.mat"


def capture(path, **more):
    splitsense.spectrogram(path, settings={"capture": RADAR | more})


def bvh(text):
    read_clip(saved("clip.bvh", text))


def windows(series, **options):
    splitsense.check(
        [Record("a", "r", series)], **{"labels": saved("e.csv", "id,start,end,label\nr,1,2,x")} | options
    )


def inflated_roster():
    with vetting("the coordinator"):
        unpack_roster(zeros(257))


def inflated_stamps():
    Path("a").mkdir()
    saved("a/r.csv", "time,x\n0,1\n1,2\n")
    device = Surveyed(OwnFolder("a", Path("a")), silent)
    device.answer(survey.encode(survey.List(None)))

    def converse(orders, **_):
        inventory = survey.decode(device.answer(orders["a"].frames[0]))
        inventory.timelines = [(zeros(8), zeros(1))] * 1000
        inventory.ids *= 1000
        return {"a": survey.encode(inventory)}

    experiment = make_job([], {"forecast": "b", "look_back": 1, "horizon": 1}).experiment
    RemoteFolder("a", SimpleNamespace(converse=converse)).open({"r": "a/r.csv"}, experiment, silent)


DEVICES = [f"d{number}" for number in range(257)]
SLOW = Series(np.arange(20_000), np.zeros(20_000))
CASES = {
    "picture": (lambda: read(png(8193)), "the limit is 67,108,864"),
    "picture bomb": (lambda: read(png(100_000)), "the limit is 67,108,864"),
    "array's header": (lambda: read(npy((10**6, 10**6))), "the limit is 67,108,864"),
    "array file": (lambda: read(npy((2**30,), 2**31)), "the limit is 67,108,864"),
    "window": (
        lambda: windows(Series([0, 1], np.zeros((2, 1, 5000))), look_back=20_000),
        "the limit is 67,108,864",
    ),
    "windows": (lambda: windows(SLOW, look_back=2, stride=1e-5), "5,000,000 windows"),
    "devices": (lambda: splitsense.check([Record(d, "s", np.zeros(2), 0) for d in DEVICES]), "limit is 256"),
    "device's name": (lambda: splitsense.check([Record("d" * 65, "s", np.zeros(2), 0)]), "64 bytes"),
    "keys": (lambda: splitsense.keys("keys", DEVICES, "127.0.0.1"), "limit is 256"),
    "classes": (
        lambda: interpret([f"c{k}" for k in range(10_001)], 10_001, "classification", "t", []),
        "2 to 10,000",
    ),
    "table": (lambda: read_labels(saved("t.csv", size=2**29 + 1)), "512 MiB"),
    "columns": (lambda: read_csv(saved("r.csv", "time,x" + "," * 20_000), None), "the limit is 4,096"),
    "cells": (
        lambda: read_csv(saved("r.csv", "time,x" + "," * 4000 + "\n" * 10**6), None),
        "268,435,456 cells",
    ),
    "experiment file": (lambda: read_values(saved("e.toml", size=2**20 + 1)), "1 MiB"),
    "radar's settings": (
        lambda: splitsense.spectrogram(saved("c.bin"), config=saved("c.json", size=2**32)),
        "1 MiB",
    ),
    "batch": (partial(build, {"training.batch_size": 65_537}), "65536"),
    "samples to simulate": (partial(build, {"scene.samples": 1_000_001}), "1000000"),
    "simulated recording": (
        partial(build, {"scene.kind": "camera-link", "scene.samples": 10**6, "beam.interval_s": 0.1}),
        "the limit is 86,400",
    ),
    "trials": (
        lambda: splitsense.compare([Record("a", k, np.ones(2), k % 2) for k in range(20)], "lean", 10_001),
        "10,000",
    ),
    "raw frame": (
        lambda: capture(saved("raw.bin", size=2_048_000_000), receivers=4, lanes=2, **FRAMES),
        "the limit is 67,108,864",
    ),
    "array's frame": (
        lambda: capture(npy((500_000, 256), 256_000_000), **FRAMES),
        "the limit is 67,108,864",
    ),
    "old MATLAB file": (lambda: capture(old_mat()), "the limit is 268,435,456"),
    "spectrogram": (lambda: capture(empty_mat()), "67,108,864 values, the limit"),
    "frames": (
        lambda: splitsense.convert(empty_mat(), "out", settings={"capture": RADAR}, window_s=1),
        "the limit is 1,000,000",
    ),
    "motion file": (lambda: read_clip(saved("clip.bvh", size=2**28 + 1)), "256 MiB"),
    "joints": (partial(bvh, "JOINT a { }\n" * 1000), "the limit is 1,000"),
    "chain of joints": (partial(bvh, "JOINT a {\n" * 101), "the limit is 100."),
    "poses": (partial(bvh, "JOINT a { }\n" * 99 + "Frames: 100001"), "the limit is 10,000,000"),
    "roster": (inflated_roster, "268,435,456 bytes"),
    "stamps": (inflated_stamps, "100,000,000 readings"),
}

if __name__ == "__main__":
    for name in splitsense.__all__:
        getattr(splitsense, name)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES,) * 2)
    told = {}
    for name, (attempt, _) in CASES.items():
        Path(name).mkdir()
        try:
            with chdir(name):
                attempt()
        except Exception as error:
            told[name] = [isinstance(error, InputError | Unusable | Malformed), repr(error)]
    print(json.dumps(told))
