"""Fusion: the devices' codes into one input for the head.

A fusion is made from each device's code shape, and called with the codes in that order and with
`present`, samples x devices: 1 for a code that arrived, 0 for a silent device (whose code is zeros), and
in between for a device that counts for less.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from splitsense.errors import InputError, suggest
from splitsense.models import Shape
from splitsense.settings.parts import Factory


def weighted(codes: Sequence[Tensor], weights: Tensor) -> list[Tensor]:
    """Each device's codes times its column of `weights`."""
    columns = weights.unbind(1)
    return [
        code * weight.view(-1, *[1] * (code.ndim - 1)) for code, weight in zip(codes, columns, strict=True)
    ]


def _require_alike(shapes: Mapping[str, Shape], from_axis: int, fusion: str) -> None:
    if len({shape[from_axis:] for shape in shapes.values()}) > 1:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(f"Setting model.fusion: '{fusion}' cannot join codes of these shapes: {listed}.")


class Concatenation(nn.Module):
    """Codes side by side, along their first axis."""

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        super().__init__()
        _require_alike(shapes, 1, "concat")

    def forward(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        return torch.cat(weighted(codes, present), dim=1)


class Average(nn.Module):
    """The element-wise mean over the devices that are present."""

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        super().__init__()
        _require_alike(shapes, 0, "average")

    def forward(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        first, *others = weighted(codes, present / present.sum(1, keepdim=True).clamp_min(1e-12))
        return sum(others, first)


class WeightedAverage(Average):
    """A mean with one weight a device: the given ones, or else learned."""

    def __init__(self, shapes: Mapping[str, Shape], weights: Mapping[str, float] | None = None) -> None:
        super().__init__(shapes)
        for name in sorted(set(shapes) ^ set(weights or shapes)):
            cause = "has no weight." if name in shapes else f"is no device. {suggest(name, shapes)}"
            raise InputError(f"Setting model.fusion_weights: '{name}' {cause}")
        start = torch.tensor([weights[name] if weights else 1.0 for name in shapes]).log()
        self.log_weights = nn.Parameter(start, requires_grad=not weights)

    def forward(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        return super().forward(codes, present * self.log_weights.softmax(0))


class WithOwn(nn.Module):
    """The other devices' fusion, beside a network on the coordinator's own window, if it has one."""

    def __init__(self, shapes: Mapping[str, Shape], own: str, network: nn.Module, fusion: Factory) -> None:
        super().__init__()
        self.own, self.network = list(shapes).index(own), network
        self.others = [index for index, name in enumerate(shapes) if name != own]
        self.fusion = (
            fusion({name: shape for name, shape in shapes.items() if name != own}) if self.others else None
        )

    def forward(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        weight = present[:, self.own, None]
        parts = [self.network(codes[self.own]) * weight, (weight > 0).to(weight)]
        if self.fusion:
            parts.append(
                self.fusion([codes[index] for index in self.others], present[:, self.others]).flatten(1)
            )
        return torch.cat(parts, 1)


class CatchingUp(nn.Module):
    """For devices that stop at an earlier layer than the others: their remaining layers, then the fusion."""

    def __init__(self, layers: Sequence[nn.Module], fusion: nn.Module) -> None:
        super().__init__()
        self.layers, self.fusion = nn.ModuleList(layers), fusion

    def forward(self, codes: Sequence[Tensor], present: Tensor) -> Tensor:
        level = [layers(code.clone()) for layers, code in zip(self.layers, codes, strict=True)]
        fused: Tensor = self.fusion(weighted(level, (present > 0).to(present)), present)
        return fused
