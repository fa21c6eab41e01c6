"""Recordings whose future is known from how they are made."""

import numpy as np
import pandas as pd
from PIL import Image

from splitsense import Record, Series
from splitsense.experiments.job import make_job
from splitsense.experiments.reading import read_dataset
from splitsense.progress import silent

FORECAST = {"forecast": "b", "look_back": 1.0, "horizon": 0.5}


def wave(times, seed=0):
    """Smooth, of deviation 1, and of no use in telling its own value half a second on."""
    rng = np.random.default_rng(seed)
    hertz, phases = rng.uniform(0.05, 2, 400), rng.uniform(0, 2 * np.pi, 400)
    return np.sin(2 * np.pi * np.asarray(times)[:, None] * hertz + phases).sum(1) / np.sqrt(200)


def follower(seconds=120, seed=0):
    """At 10 a second, b repeats what a read half a second earlier, at 25 a second."""
    fast, slow = np.arange(25 * seconds) / 25, np.arange(10 * seconds) / 10
    return {"a": Series(fast, wave(fast, seed)), "b": Series(slow, 50 + 3 * wave(slow - 0.5, seed))}


def as_records(views, name="r"):
    return [Record(device, name, series) for device, series in views.items()]


def write_series(path, series, columns=("value",)):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = np.reshape(series.values, (len(series.times), -1))
    table = pd.DataFrame(values, columns=list(series.columns or columns))
    table.insert(0, "time", series.times)
    table.to_csv(path, index=False, float_format="%.6f")
    return path


def write_recordings(folder, views, name="r"):
    for device, series in views.items():
        write_series(folder / device / f"{name}.csv", series)
    return folder


def blob(places, side=16):
    """Depth frames in mm: a wall, and before it a bar at each of these places from -1 to 1."""
    columns = np.linspace(-1.3, 1.3, side)
    cover = (1.5 - abs(columns - np.asarray(places)[:, None]) / (columns[1] - columns[0])).clip(0, 1)
    frames = np.full((len(cover), side, side), 3000.0)
    frames[:, 3:-3] -= 1000 * cover[:, None]
    return frames.round().astype(np.uint16)


def write_frames(folder, times, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for time, frame in zip(times, frames, strict=True):
        Image.fromarray(frame).save(folder / f"{time:.6f}.png")


def dataset_of(source, **options):
    return read_dataset(make_job(source, options), silent)[1]


def windows_of(dataset, device):
    """The ids that a device holds, and their samples."""
    store = dataset.samples.stores[device]
    positions = store.positions(dataset.ids)
    return np.flatnonzero(positions >= 0), store.take(positions[positions >= 0])
