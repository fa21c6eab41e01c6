"""The networks of Koda et al., arXiv:2007.08208: one for each camera, and one for the base station.

A clip is batch × channels × frames × height × width. Its last channel is each frame's age in seconds.
"""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from splitsense.errors import InputError
from splitsense.models import Shape
from splitsense.settings.parts import Factory
from splitsense.settings.schema import ModelSettings

HIDDEN = 96
# The paper's text gives none of these three.
POOL = 4
STATE_SHARE = 0.25
"""The ConvLSTM's channels, against the convolutions'."""
POWER_UNITS = 32


def interpolate(frames: Tensor, ages_s: Tensor, wanted_s: Tensor, blend: bool = True) -> Tensor:
    """Batch × frames × values, at other ages: piecewise linear, or else the nearest. The ends are held."""
    last = frames.shape[1] - 1
    later = (ages_s[:, None] >= wanted_s[:, None]).sum(2).clamp(min(1, last), last)
    earlier = (later - 1).clamp_min(0)
    first, second = ages_s.gather(1, earlier), ages_s.gather(1, later)
    share = ((first - wanted_s) / (first - second).clamp_min(1e-9)).clamp(0, 1)[..., None]
    rows = torch.arange(frames.shape[0], device=frames.device)[:, None]
    return frames[rows, earlier].lerp(frames[rows, later], share if blend else share.round())


class _Retiming(nn.Module):
    wanted_s: Tensor

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.interpolation = settings.interpolation
        ages_s = torch.arange(settings.frames or 1).flip(0) * (settings.frame_s or 0.0)
        self.register_buffer("wanted_s", ages_s, persistent=False)


class ConvLstm(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.from_input = nn.Conv2d(inputs, 4 * channels, 3, padding=1)
        self.from_state = nn.Conv2d(channels, 4 * channels, 3, padding=1, bias=False)

    def forward(self, frames: Tensor) -> Tensor:
        """Both are batch × frames × channels × height × width."""
        states: list[Tensor] = []
        cell = frames.new_zeros(())
        for gates in self.from_input(frames.flatten(0, 1)).unflatten(0, frames.shape[:2]).unbind(1):
            admit, keep, new, emit = (gates + self.from_state(states[-1]) if states else gates).chunk(4, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
            states.append(emit.sigmoid() * cell.tanh())
        return torch.stack(states, 1)


class CameraNetwork(_Retiming):
    """Gives one activation a frame. Under MmixInt each ends in its age, which the base station needs."""

    def __init__(self, shape: Shape, settings: ModelSettings) -> None:
        super().__init__(settings)
        if len(shape) != 4:
            raise InputError(
                "The camera paper's network needs time-stamped frames from every device but the one that is "
                f"forecast, not samples of shape {shape}."
            )
        width = settings.width or 64
        self.pictures = nn.Sequential(
            nn.Conv2d(shape[0] - 1, width, 3, padding=1),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=1),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.AvgPool2d(POOL),
        )
        self.recurrent = ConvLstm(width, math.ceil(STATE_SHARE * width))

    def forward(self, clip: Tensor) -> Tensor:
        frames, ages_s = clip[:, :-1].transpose(1, 2), clip[:, -1, :, 0, 0]
        if self.interpolation != "mmixint":
            retimed = interpolate(frames.flatten(2), ages_s, self.wanted_s, self.interpolation == "mixint")
            frames = torch.unflatten(retimed, 2, frames.shape[2:])
        pooled = self.pictures(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])
        activations: Tensor = self.recurrent(pooled).flatten(2)
        return (
            torch.cat([activations, ages_s[..., None]], 2) if self.interpolation == "mmixint" else activations
        )


class Aggregation(_Retiming):
    """The base station's fusion of the cameras' activations, which under MmixInt it first interpolates."""

    def __init__(self, shapes: Mapping[str, Shape], settings: ModelSettings, fusion: Factory) -> None:
        super().__init__(settings)
        aged = self.interpolation == "mmixint"
        self.fusion = fusion(
            {name: (len(self.wanted_s) * (shape[1] - aged),) for name, shape in shapes.items()}
        )

    def forward(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        if self.interpolation == "mmixint":
            codes = [interpolate(code[..., :-1], code[..., -1].detach(), self.wanted_s) for code in codes]
        fused: Tensor = self.fusion([code.flatten(1) for code in codes], present)
        return fused


class PowerNetwork(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.recurrent = nn.LSTM(shape[0], POWER_UNITS, batch_first=True)

    def forward(self, window: Tensor) -> Tensor:
        states: Tensor = self.recurrent(window.transpose(1, 2))[0]
        return states[:, -1]


def output_layers(shape: Shape, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(shape[0], HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))
