"""The default encoders and head, sized from the shape of the data."""

import math

import torch
from torch import Tensor, nn

from splitsense.models import Shape
from splitsense.models.variation import Dropout, Jitter, Noise, Stretch

DROPOUT = 0.25
LAST_SIDE = 8
"""Convolutions halve each axis until it is no longer than this."""


def conv_encoder(shape: Shape, width: int, variation: float, tolerant: bool) -> nn.Sequential:
    """Strided convolutions over a picture or a series, then one dense layer that sees where things are.

    From few pictures it cannot learn that tempo and timing vary, so a `tolerant` one has that built in.
    """
    tolerant = tolerant and len(shape) == 3 and min(shape[1:]) > 2 * LAST_SIDE
    layers: list[nn.Module] = []
    if len(shape) == 1:
        layers.append(nn.Unflatten(1, (1, shape[0])))
        shape = (1, *shape)
    elif len(shape) == 4:
        layers.append(nn.Flatten(1, 2))
        shape = (shape[0] * shape[1], *shape[2:])
    layers.append(Stretch(variation) if tolerant else Jitter(variation))
    channels, sides, depth = shape[0] + 1, list(shape[1:]), 0
    while depth < 3 or max(sides) > LAST_SIDE:
        out = width * (1 if depth == 0 else 2)
        strides = [2 if side > LAST_SIDE else 1 for side in sides]
        # The input is standardised already, and normalising the largest layer would cost a tenth of a step.
        first = depth == 0
        if len(sides) == 2:
            layers.append(nn.Conv2d(channels, out, 3, (strides[0], strides[1]), 1, bias=first))
        else:
            layers.append(nn.Conv1d(channels, out, 7, strides[0], 3, bias=first))
        if not first:
            layers.append(nn.BatchNorm2d(out) if len(sides) == 2 else nn.BatchNorm1d(out))
        layers.append(nn.ReLU(inplace=True))
        sides = [math.ceil(side / stride) for side, stride in zip(sides, strides, strict=True)]
        channels, depth = out, depth + 1
    if tolerant:
        layers += [nn.Conv2d(channels, 2 * channels, 3, 1, 1, bias=False), nn.BatchNorm2d(2 * channels)]
        layers += [nn.ReLU(inplace=True), nn.AvgPool2d((1, sides[1]))]
        channels, sides = 2 * channels, sides[:1]
    layers += [nn.Flatten(), Dropout(DROPOUT * variation)]
    return nn.Sequential(*layers, *_dense(channels * math.prod(sides), 4 * width))


def dense_encoder(shape: Shape, width: int, variation: float) -> nn.Sequential:
    """For values in no particular order."""
    # A value that hardly varied in training can be any number of deviations out later.
    bound = nn.Hardtanh(-10, 10)
    return nn.Sequential(
        nn.Flatten(),
        bound,
        Noise(variation),
        *_dense(math.prod(shape), 8 * width),
        Dropout(DROPOUT * variation),
        *_dense(8 * width, 4 * width),
    )


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]


def bottleneck(shape: Shape, code_length: int) -> nn.Sequential:
    """A short code in -1 ... 1. Normalising first spreads it over all the codec's levels."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(shape), code_length, bias=False),
        nn.BatchNorm1d(code_length, affine=False),
        nn.Tanh(),
    )


def dense_head(shape: Shape, outputs: int, least_hidden: int = 128) -> nn.Sequential:
    hidden = min(512, max(least_hidden, 2 * outputs))
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(shape), hidden),
        nn.ReLU(inplace=True),
        nn.Linear(hidden, hidden),
        nn.ReLU(inplace=True),
        nn.Linear(hidden, outputs),
    )


def _curve(inputs: int, hidden: int, outputs: int, gain: float) -> nn.Sequential:
    first, second = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden)
    first.weight.data *= gain
    second.weight.data *= gain
    return nn.Sequential(first, nn.SiLU(), second, nn.SiLU(), nn.Linear(hidden, outputs))


class SmoothHead(nn.Module):
    """A linear head beside a smooth one. From few samples the linear one alone generalises better."""

    bent: Tensor
    """Whether the smooth one is used."""

    def __init__(self, shape: Shape, outputs: int, bent: bool) -> None:
        super().__init__()
        inputs, hidden = math.prod(shape), min(512, max(64, 2 * outputs))
        self.register_buffer("bent", torch.tensor(bent))
        self.straight = nn.Linear(inputs, outputs)
        self.curved = _curve(inputs, hidden, outputs, gain=1)

    def steepen(self) -> None:
        """Start anew, wider and steeper. From the usual weights it would take long to learn a sharp turn."""
        self.curved = _curve(self.straight.in_features, 96, self.straight.out_features, gain=3)

    def forward(self, fused: Tensor) -> Tensor:
        outputs: Tensor = self.straight(fused.flatten(1))
        return outputs + self.curved(fused.flatten(1)) if self.bent else outputs
