"""The costs of any choice in a plan's space, from one real set-up for each encoder size."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np

from splitsense.data.dataset import Dataset
from splitsense.experiments.job import Job
from splitsense.experiments.plans.choices import Choice, Option, space_of
from splitsense.experiments.plans.foreseeing import CostModel
from splitsense.experiments.plans.limits import Costs, device_figures, limits_of
from splitsense.models.assembly import build_network
from splitsense.models.sizes import Size
from splitsense.models.splitting import split_points

LEAST_SEEN = 0.98
"""A sensor that lacks the hard samples would otherwise look best."""


class Prices:
    """A short code's smaller last layer is not counted, and the head is taken as the mean of its sizes."""

    def __init__(self, job: Job, dataset: Dataset) -> None:
        """`job` has every setting decided."""
        self.experiment, self.devices = job.experiment, list(dataset.samples.stores)
        self._limited = any(limits_of(job.experiment, name) for name in self.devices)
        model, splits = job.experiment.model, list[int | str]()
        if model.split and not model.head and not model.encoder:
            *sides, channels = next(iter(dataset.samples.stores.values())).form.shape
            splits += split_points(build_network(model, job.parts, (channels, *sides), 2))
        self.space = space_of(job.experiment, splits)
        alike = (dict.fromkeys(self.devices, Option(size, 0)) for size in range(len(self.space.sizes)))
        self._models = [
            CostModel(replace(job, experiment=self.space.apply(job.experiment, choice)), dataset)
            for choice in alike
        ]
        self.load = cache(self._load)

    def completed(self, devices: Sequence[str]) -> list[str]:
        """These devices, and as many more as it takes to see nearly every sample and to share some."""
        holds, chosen = self._models[0].holds, set(devices)
        while (seen := np.sum([holds[name] for name in chosen], axis=0)).astype(bool).mean() < LEAST_SEEN:
            chosen.add(max(self.devices, key=lambda name: holds[name][seen == 0].sum()))
        apart = len(chosen) > 1 and any(seen[holds[name]].max() == 1 for name in chosen)
        return [name for name in self.devices if apart or name in chosen]

    def costs(self, choice: Choice) -> Costs:
        experiment, ready = self.space.apply(self.experiment, choice), {}
        for name, option in choice.items():
            ready[name] = self._models[option.size].own.ready[name]
            if name != experiment.windows.device and (length := experiment.devices[name].code_length):
                ready[name] = msgspec.structs.replace(ready[name], code_shape=(length,))
        heads = zip(*(self._models[option.size].own.head for option in choice.values()), strict=True)
        return self._models[0].costs(experiment, ready, Size(*(round(statistics.fmean(n)) for n in heads)))

    def _load(self, name: str, option: Option) -> float:
        """About the largest share of any limit that this device takes; with no limits, its training time."""
        figures = device_figures(self.costs({name: option})["devices"][name])
        limits = limits_of(self.experiment, name) if self._limited else {"training_s": 1.0}
        return float(sum((figures[key] / limit) ** 4 for key, limit in limits.items()) ** 0.25)
