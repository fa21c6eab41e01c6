"""Parameters and operations of a network. An operation is one multiply-accumulate."""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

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


class _Counter(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """PyTorch's formulas without its `FlopCounterMode`, which takes a second to load the compiler."""

    flops = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs := kwargs or {}))
        if formula := flop_registry.get(func.overloadpacket):
            self.flops += formula(*args, **kwargs, out_val=result)
        return result


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def measure(module: nn.Module, *sample: Tensor | list[Tensor]) -> Size:
    """Count the products in matrix multiplications and convolutions for a batch of one."""
    probe = deepcopy(module).eval()
    fixed = 0
    if isinstance(probe, Summarised):
        assert isinstance(sample[0], Tensor)
        fixed, sample, probe = probe.summary.operations, (probe.summary(sample[0]),), probe.rest
    counter = _Counter()  # type: ignore[no-untyped-call]
    made: dict[int, Tensor] = {}

    def keep(layer: nn.Module, given: tuple[object, ...], output: object) -> None:
        # Views, and layers that work in place, take no memory of their own.
        made.update({t.data_ptr(): t for t in (*given, output) if isinstance(t, Tensor)})

    for layer in probe.modules():
        layer.register_forward_hook(keep)
    with (
        counter,
        torch.enable_grad(),
        torch.backends.cudnn.flags(enabled=False),
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
    ):
        output = probe(*sample)
        forwards = counter.flops
        if output.requires_grad:
            output.sum().backward()
    parameters = sum(parameter.numel() for parameter in trainable(module))
    stored, activations = (sum(map(Tensor.numel, held.values())) for held in (module.state_dict(), made))
    return Size(parameters, fixed + forwards // 2, counter.flops // 2, stored, activations)
