"""Parameters and operations of a network. An operation is one multiply-accumulate."""

from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from splitsense.models.timed import Summarised


class Size(NamedTuple):
    parameters: int = 0
    operations: int = 0
    """For one sample, forwards."""
    training_operations: int = 0
    """For one sample, forwards and backwards, without a summary that is worked out once."""
    stored: int = 0
    """Its weights, learned or fixed."""
    activations: int = 0
    """The values that one sample makes on its way through."""


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def measure(module: nn.Module, *sample: Tensor | list[Tensor]) -> Size:
    """Count the products in matrix multiplications and convolutions for a batch of one."""
    probe = deepcopy(module).eval()
    fixed = 0
    if isinstance(probe, Summarised):
        assert isinstance(sample[0], Tensor)
        fixed, sample, probe = probe.summary.operations, (probe.summary(sample[0]),), probe.rest
    made: dict[int, Tensor] = {}

    def keep(layer: nn.Module, given: tuple[object, ...], output: object) -> None:
        # Views, and layers that work in place, take no memory of their own.
        made.update({t.data_ptr(): t for t in (*given, output) if isinstance(t, Tensor)})

    for layer in probe.modules():
        layer.register_forward_hook(keep)
    with (
        FlopCounterMode(display=False) as counter,
        torch.enable_grad(),
        torch.backends.cudnn.flags(enabled=False),
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
    ):
        output = probe(*sample)
        forwards = counter.get_total_flops()
        if output.requires_grad:
            output.sum().backward()
    parameters = sum(parameter.numel() for parameter in trainable(module))
    stored, activations = (sum(map(Tensor.numel, held.values())) for held in (module.state_dict(), made))
    return Size(parameters, fixed + forwards // 2, counter.get_total_flops() // 2, stored, activations)
