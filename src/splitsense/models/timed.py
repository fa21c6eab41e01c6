"""The default encoders for series and clips: a fixed summary, then a small network."""

import math

import torch
from torch import Tensor, nn

from splitsense.errors import InputError
from splitsense.models import Shape, lean
from splitsense.models.motion import Motion
from splitsense.models.summaries import Profile, Statistics, Summary
from splitsense.models.variation import Noise
from splitsense.settings.schema import DeviceSettings

LEAST_DETAIL = 0.3
"""Of a whole recording, whose class may lie in nothing but its course."""


class Summarised(nn.Module):
    """A device keeps its samples' summaries, and from then on runs only `rest`."""

    def __init__(self, summary: Summary, rest: nn.Module) -> None:
        super().__init__()
        self.summary, self.rest = summary, rest

    def forward(self, batch: Tensor) -> Tensor:
        codes: Tensor = self.rest(self.summary(batch))
        return codes


class _Gains(nn.Module):
    """Bounds the values, and turns the last ones down."""

    gains: Tensor

    def __init__(self, size: int, details: int, detail: float) -> None:
        super().__init__()
        self.register_buffer("gains", torch.where(torch.arange(size) < size - details, 1.0, detail))

    def forward(self, batch: Tensor) -> Tensor:
        return batch.clamp(-6, 6) * self.gains


class _Beside(nn.Module):
    """One network on the summary, and another on the pictures that follow it."""

    def __init__(self, size: int, dense: nn.Module, shape: Shape, conv: nn.Module) -> None:
        super().__init__()
        self.size, self.dense, self.shape, self.conv = size, dense, shape, conv

    def forward(self, batch: Tensor) -> Tensor:
        pictures = batch[:, self.size :].reshape(-1, *self.shape)
        return torch.cat([self.dense(batch[:, : self.size]), self.conv(pictures)], 1)


class _MostlyLinear(nn.Module):
    """With far more values than samples, small steps of a linear map generalise as ridge regression does."""

    def __init__(self, size: int, outputs: int, hidden: int, curved: bool) -> None:
        super().__init__()
        self.gain = 0.7 / math.sqrt(size)
        self.straight = nn.Linear(size, outputs)
        self.curved = (
            nn.Sequential(nn.Linear(size, hidden), nn.SiLU(), nn.Linear(hidden, outputs)) if curved else None
        )

    def forward(self, batch: Tensor) -> Tensor:
        outputs: Tensor = self.straight(batch := batch * self.gain)
        return outputs + self.curved(batch) if self.curved else outputs


def on_summary(size: int, width: int, noise: float, details: int = 0, detail: float = 1.0) -> nn.Sequential:
    hidden = 4 * width
    layers = nn.Linear(size, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU()
    return nn.Sequential(Noise(noise), _Gains(size, details, detail), *layers)


def summarised(shape: Shape, settings: DeviceSettings, whole: bool) -> Summarised:
    """It ends in the squashed code, if there is one."""
    model, variation = settings.model, settings.training.augment or 0
    width, detail = model.width or 16, 1.0 if model.detail is None else model.detail
    if len(shape) not in (2, 4):
        raise InputError(
            f"Setting model.encoder: 'summary' takes series and clips, not samples of shape {shape}."
        )
    summary: Summary
    layers: nn.Module
    if len(shape) == 2 and whole:
        summary = Statistics(shape, max(LEAST_DETAIL, detail))
        layers = _MostlyLinear(summary.size, model.code_length or 4 * width, 4 * width, curved=detail == 1)
        return Summarised(summary, nn.Sequential(Noise(3 * variation), layers, nn.Tanh()))
    if len(shape) == 2:
        summary = Profile(shape)
        layers = on_summary(summary.size, width, variation)
    else:
        summary = Motion(shape, pictures=whole or (detail == 1 and not settings.forecast), grid=detail > 0)
        # A speed is a small difference between places, which much noise would drown.
        layers = on_summary(summary.size, width, variation / 10, summary.details, detail)
        if summary.pictures:
            stacked = ((shape[0] - 1) * shape[1], *shape[2:])
            conv = lean.conv_encoder(stacked, width, variation, tolerant=False)
            layers = _Beside(summary.size, layers, stacked, conv)
    if model.code_length:
        features = 4 * width * (1 + isinstance(layers, _Beside))
        layers = nn.Sequential(layers, nn.Linear(features, model.code_length), nn.Tanh())
    return Summarised(summary, layers)
