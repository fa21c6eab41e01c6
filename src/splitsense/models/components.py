"""An encoder that needs no labels: the principal components of a device's own samples."""

import math

import torch
from torch import Tensor, nn

from splitsense.models import Shape
from splitsense.models.lean import dense_head
from splitsense.models.summaries import Summary

NOISE = 0.05
SPREAD = 0.6
"""Of a component before it is squashed, so that a bell curve fills the codec's levels evenly."""


class Components(Summary):
    """Of the samples themselves, or of their summary."""

    directions: Tensor
    centre: Tensor

    def __init__(self, shape: Shape, inner: Summary | None, count: int) -> None:
        super().__init__()
        self.inner = inner
        values = inner.size if inner else math.prod(shape)
        self.register_buffer("centre", torch.zeros(values))
        self.register_buffer("directions", torch.zeros(values, count))
        self.operations = values * count + (inner.operations if inner else 0)
        self.prepare(shape)

    def _values(self, batch: Tensor) -> Tensor:
        # Channels last is how samples lie in memory.
        return self.inner(batch).clamp(-6, 6) if self.inner else batch.movedim(1, -1).flatten(1).nan_to_num()

    def describe(self, batch: Tensor) -> Tensor:
        return (self._values(batch) - self.centre) @ self.directions

    def fit(self, samples: Tensor, zero: float | None) -> None:
        if self.inner:
            self.inner.fit(samples, zero)
        values = torch.cat([self._values(chunk) for chunk in torch.split(samples, 64)])
        self.centre = values.mean(0)
        count = min(self.directions.shape[1], *values.shape)
        _, sizes, directions = torch.svd_lowrank(
            values.sub_(self.centre), min(count + 16, *values.shape), niter=4
        )
        # A direction in which the samples do not vary would be blown up from rounding errors.
        self.directions[:, :count] = (directions * (sizes > 1e-3 * sizes[0]))[:, :count]
        deviation = (values @ self.directions).std(0, correction=0)
        self.deviation = torch.where(deviation > 0, deviation / SPREAD, 1.0)


class NoisyHead(nn.Module):
    """For codes that were not made for the task: a wider network, and a little noise on what arrived."""

    def __init__(self, shape: Shape, outputs: int) -> None:
        super().__init__()
        self.layers = dense_head(shape, outputs, least_hidden=256)

    def forward(self, fused: Tensor) -> Tensor:
        if self.training:
            fused = fused + NOISE * torch.randn_like(fused) * (fused != 0)
        outputs: Tensor = self.layers(fused)
        return outputs
