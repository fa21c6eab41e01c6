"""Cutting a whole network in two, at any layer."""

import torch
from torch import nn

from splitsense.errors import InputError, suggest

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d)
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


def cut(network: nn.Module, after: int | str) -> tuple[nn.Sequential, nn.Sequential]:
    """The device's layers and the coordinator's. `after` is a layer's name, or a number of layers."""
    if not isinstance(network, nn.Sequential):
        raise InputError(
            f"Setting model.network: only an nn.Sequential can be split, not {type(network).__name__}."
        )
    names = list(network._modules)
    if isinstance(after, str):
        if after not in names:
            raise InputError(
                f"Setting model.split: the network has no layer '{after}'. {suggest(after, names)}"
            )
        after = names.index(after) + 1
    if not 0 <= after <= len(names):
        raise InputError(f"Setting model.split = {after}: the network has {len(names)} layers.")
    return nn.Sequential(*list(network)[:after]), nn.Sequential(*list(network)[after:])


def split_points(network: nn.Module) -> list[int | str]:
    """Between the blocks: before each layer that learns, but the first. A layer's name, if it has one."""
    layers = list(cut(network, 0)[1])
    learning = [
        at for at, layer in enumerate(layers) if list(layer.parameters()) and not isinstance(layer, _NORMS)
    ]
    names = list(network._modules)
    return [at if names[at - 1].isdigit() else names[at - 1] for at in learning[1:]]


def widen(layers: nn.Sequential, factor: float) -> None:
    """Make the layers take `factor` times as many input channels, as concatenated codes have."""
    for index, layer in enumerate(layers):
        if isinstance(layer, _NORMS):
            features = round(layer.num_features * factor)
            layers[index] = type(layer)(features, layer.eps, layer.momentum, layer.affine)
        elif isinstance(layer, nn.Linear) or (isinstance(layer, _CONVOLUTIONS) and layer.groups == 1):
            outputs, inputs, *kernel = layer.weight.shape
            inputs = round(inputs * factor)
            layer.weight = nn.Parameter(torch.empty(outputs, inputs, *kernel))
            setattr(layer, "in_features" if isinstance(layer, nn.Linear) else "in_channels", inputs)
            layer.reset_parameters()
            return
        elif list(layer.parameters()):
            raise InputError(
                f"Setting model.split: {type(layer).__name__} cannot be widened for concatenated codes. "
                "Split before a linear layer or a convolution, average the codes, or give a model.head."
            )
    raise InputError(
        "Setting model.split: concatenated codes need a linear layer or a convolution after the split."
    )
