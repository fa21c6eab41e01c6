"""Small data sets whose right answers are known from how they are made."""

import numpy as np
from PIL import Image

from splitsense import Record
from splitsense.experiments.folder import RunFolder
from splitsense.experiments.job import make_job
from splitsense.experiments.reading import read_dataset
from splitsense.experiments.runs.training import prepare
from splitsense.progress import silent
from splitsense.protocol.messages import Request
from splitsense.protocol.packing import pack


def pictures(count, devices, classes=3, side=16, seed=0):
    """Noise with a bright band whose height is the class."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    bands = (np.arange(side) * classes // side == labels[:, None])[:, :, None]
    return {
        name: (80 + 70 * bands + rng.normal(0, 25, (count, side, side))).clip(0, 255).astype(np.uint8)
        for name in devices
    }, labels


def vectors(count, devices, classes=3, spread=1.0, seed=0):
    """Gaussian clusters whose centres are the same for every seed."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(count) % classes)
    centres = 4 * np.eye(classes, 6)
    return {name: centres[labels] + rng.normal(0, spread, (count, 6)) for name in devices}, labels


def write_pictures(folder, views, labels, flat=False):
    for device, samples in views.items():
        for index, (sample, label) in enumerate(zip(samples, labels, strict=True)):
            path = folder / device / ("" if flat else f"c{label}") / f"s{index:03}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(sample).save(path)
    return folder


def records(views, labels, groups=None):
    return [
        Record(device, str(index), sample, labels[index], None if groups is None else groups[index])
        for device, samples in views.items()
        for index, sample in enumerate(samples)
    ]


def parties(source, folder, **options):
    """The coordinator, the devices and the data set of a run that has not yet taken a step."""
    job, dataset = read_dataset(make_job(source, options), silent)
    return *prepare(job, dataset, RunFolder(folder)), dataset


def weights(run):
    return {path.name: path.read_bytes() for path in (run.folder / "weights").rglob("*.safetensors")}


def listed(step, rows, roster_size):
    """A request that lists its rows."""
    return Request(step, len(rows), pack(rows, roster_size.bit_length()))
