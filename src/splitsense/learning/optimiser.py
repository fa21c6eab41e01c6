"""PyTorch's fused optimiser steps, called directly.

Its optimiser classes load the compiler, which takes a second, and for networks as small as these their
bookkeeping takes longer than the step.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from splitsense.settings.schema import TrainingSettings

SECOND_MOMENTUM = {"adam": 0.999, "adamw": 0.99}


class Optimiser:
    def __init__(self, parameters: Sequence[nn.Parameter], settings: TrainingSettings) -> None:
        self._parameters, self._settings = parameters, settings
        self.moments: dict[int, dict[str, Tensor]] = {}
        """By a parameter's place, from its first gradient on."""

    def moments_of(self, index: int) -> dict[str, Tensor]:
        if index not in self.moments:
            parameter, adaptive = self._parameters[index], self._settings.optimizer != "sgd"
            names = (
                ("exp_avg", "exp_avg_sq")
                if adaptive
                else ("momentum_buffer",) * bool(self._settings.momentum)
            )
            # Fused steps walk memory in order, so each moment needs its parameter's layout.
            self.moments[index] = {name: torch.zeros_like(parameter) for name in names}
            if adaptive:
                self.moments[index]["step"] = torch.zeros((), device=parameter.device)
        return self.moments[index]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        settings = self._settings
        learning = [
            (p, p.grad, self.moments_of(i)) for i, p in enumerate(self._parameters) if p.grad is not None
        ]
        parameters: list[Tensor] = [parameter for parameter, _, _ in learning]
        gradients = [gradient for _, gradient, _ in learning]

        def each(name: str) -> list[Tensor]:
            return [moments[name] for _, _, moments in learning]

        shared: dict[str, Any] = {
            "fused": True,
            "lr": rate,
            "weight_decay": settings.weight_decay,
            "maximize": False,
        }
        if settings.optimizer == "sgd":
            buffers = [moments.get("momentum_buffer") for _, _, moments in learning]
            sgd(
                parameters,
                gradients,
                buffers,
                momentum=settings.momentum or 0,
                dampening=0,
                nesterov=False,
                **shared,
            )
            return
        shared |= {"beta1": settings.momentum, "beta2": SECOND_MOMENTUM[settings.optimizer], "eps": 1e-8}
        shared |= {"decoupled_weight_decay": settings.optimizer == "adamw", "amsgrad": False}
        adam(parameters, gradients, each("exp_avg"), each("exp_avg_sq"), [], each("step"), **shared)
