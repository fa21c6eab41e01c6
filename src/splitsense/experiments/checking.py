"""`check`: what a run would read, match and leave out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import numpy as np

from splitsense.data.labels import natural_order
from splitsense.data.records import LeftOut, Record
from splitsense.experiments.job import make_job, supplied
from splitsense.experiments.reading import read_dataset
from splitsense.progress import Progress, silent
from splitsense.settings.options import Options, PathName
from splitsense.settings.schema import Experiment


class DeviceFindings(NamedTuple):
    input: str
    samples: int
    lacks: list[str]
    """The ids of samples that only other devices have."""


@dataclass(frozen=True)
class Findings:
    experiment: Experiment
    """With every open setting decided."""
    devices: dict[str, DeviceFindings]
    complete: int
    """The number of samples that every device has."""
    sizes: dict[str, int]
    classes: dict[str, Counter[str]]
    """The number of samples of each class in each part."""
    value_range: tuple[float, float] | None
    groups: dict[str, list[str]]
    """The groups in each part."""
    left_out: list[LeftOut]
    notes: list[str]


def check(
    source: PathName | Sequence[Record], *, progress: Progress = silent, **options: Unpack[Options]
) -> Findings:
    """Read and match the data as `run` would, without training."""
    job, dataset = read_dataset(supplied(make_job(source, options), progress), progress)
    labels, devices = dataset.labels, {}
    for name, store in dataset.samples.stores.items():
        lacks = [dataset.name(row) for row in map(int, np.flatnonzero(store.positions(dataset.ids) < 0))]
        lacks.sort(key=natural_order)
        devices[name] = DeviceFindings(str(store.form), len(dataset.ids) - len(lacks), lacks)
    classes: dict[str, Counter[str]] = {name: Counter() for name in labels.classes}
    groups: dict[str, set[str]] = {}
    for sample, part, label in zip(dataset.ids, dataset.parts, labels.text, strict=True):
        if labels.classes:
            classes.setdefault(label, Counter())[part] += 1
        if dataset.groups:
            groups.setdefault(part, set()).add(dataset.groups[sample])
    return Findings(
        experiment=job.experiment,
        devices=devices,
        complete=len(dataset.ids) - len({sample for found in devices.values() for sample in found.lacks}),
        sizes=dataset.sizes,
        classes=classes,
        value_range=None if labels.classes else (float(labels.values.min()), float(labels.values.max())),
        groups={part: sorted(names) for part, names in groups.items()},
        left_out=dataset.left_out,
        notes=dataset.notes,
    )
