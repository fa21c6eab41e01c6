"""The costs of any choice in a plan's space, from two real set-ups for each encoder size."""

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
    """Sizes grow in step with the code's length. The head is taken as the mean of what each device asks."""

    def __init__(self, job: Job, dataset: Dataset) -> None:
        """`job` has every setting decided."""
        self.experiment, self.devices = job.experiment, list(dataset.samples.stores)
        self._limited = any(limits_of(job.experiment, name) for name in self.devices)
        model, splits = job.experiment.model, list[int | str]()
        if model.split and not model.head and not model.encoder:
            *sides, channels = next(iter(dataset.samples.stores.values())).form.shape
            splits += split_points(build_network(model, job.parts, (channels, *sides), 2))
        self.space = space_of(job.experiment, splits)
        ends = {
            0,
            min(range(len(self.space.codes)), key=lambda code: self.space.codes[code].get("code_length", 0)),
        }

        def set_up(option: Option) -> CostModel:
            experiment = self.space.apply(job.experiment, dict.fromkeys(self.devices, option))
            return CostModel(replace(job, experiment=experiment), dataset)

        self._models = [
            [set_up(Option(size, code)) for code in sorted(ends)] for size in range(len(self.space.sizes))
        ]
        """For each size: with the longest code, and with the shortest."""
        self.load = cache(self._load)

    def completed(self, devices: Sequence[str]) -> list[str]:
        """These devices, and as many more as it takes to see nearly every sample and to share some."""
        holds, chosen = self._models[0][0].holds, set(devices)
        while (seen := np.sum([holds[name] for name in chosen], axis=0)).astype(bool).mean() < LEAST_SEEN:
            chosen.add(max(self.devices, key=lambda name: holds[name][seen == 0].sum()))
        apart = len(chosen) > 1 and any(seen[holds[name]].max() == 1 for name in chosen)
        return [name for name in self.devices if apart or name in chosen]

    def costs(self, choice: Choice) -> Costs:
        experiment, ready, heads = self.space.apply(self.experiment, choice), {}, []
        for name, option in choice.items():
            longest, shortest = (self._models[option.size][end].own for end in (0, -1))
            found, least = longest.ready[name], shortest.ready[name]
            share = 0.0
            if found.code_shape != least.code_shape and (length := experiment.devices[name].code_length):
                share = (found.code_shape[0] - length) / (found.code_shape[0] - least.code_shape[0])
                most, fewest = ([getattr(end, key) for key in Size._fields] for end in (found, least))
                found = msgspec.structs.replace(
                    found, code_shape=(length,), **_between(most, fewest, share)._asdict()
                )
            ready[name] = found
            heads.append(_between(longest.head, shortest.head, share))
        head = Size(*(round(statistics.fmean(sizes)) for sizes in zip(*heads, strict=True)))
        return self._models[0][0].costs(experiment, ready, head)

    def _load(self, name: str, option: Option) -> float:
        """About the largest share of any limit that this device takes; with no limits, its training time."""
        figures = device_figures(self.costs({name: option})["devices"][name])
        limits = limits_of(self.experiment, name) if self._limited else {"training_s": 1.0}
        return float(sum((figures[key] / limit) ** 4 for key, limit in limits.items()) ** 0.25)


def _between(first: Sequence[int], last: Sequence[int], share: float) -> Size:
    return Size(*(round(one + share * (other - one)) for one, other in zip(first, last, strict=True)))
