"""A network with its optimiser, as each party has one."""

from functools import cached_property

import torch
from torch import Tensor, nn

from splitsense.learning.checkpoints import State, prefixed
from splitsense.models.sizes import trainable
from splitsense.seeds import derive
from splitsense.settings.schema import TrainingSettings

WARM_UP = 0.15


def seed_torch(accelerator: torch.device, seed: int, *purpose: object) -> None:
    """Seed what layers draw from, for their first weights and for dropout."""
    torch.default_generator.manual_seed(derive(seed, *purpose))
    if accelerator.type == "cuda":
        torch.cuda.manual_seed_all(derive(seed, *purpose))


class Learner:
    def __init__(self, module: nn.Module, settings: TrainingSettings, accelerator: torch.device) -> None:
        self.module = module.to(accelerator).eval()
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        self.settings = settings
        self.parameters = trainable(module)
        self.cycle = range(settings.steps or 1)
        """The steps that the schedule spans."""

    @cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        settings = self.settings
        rate, momentum, decay = settings.learning_rate, settings.momentum, settings.weight_decay
        assert rate and momentum is not None
        if settings.optimizer == "adam":
            return torch.optim.Adam(self.parameters, rate, (momentum, 0.999), weight_decay=decay, fused=True)
        if settings.optimizer == "adamw":
            return torch.optim.AdamW(self.parameters, rate, (momentum, 0.99), weight_decay=decay, fused=True)
        return torch.optim.SGD(self.parameters, rate, momentum, weight_decay=decay, fused=True)

    def mode(self, training: bool) -> nn.Module:
        return self.module if self.module.training == training else self.module.train(training)

    def learn(self, step: int, output: Tensor, gradient: Tensor | None = None) -> None:
        """Propagate backwards from `output`, and take one step."""
        for parameter in self.parameters:
            parameter.grad = None
        torch.autograd.backward(output, gradient)
        rate = self.optimizer.defaults["lr"]
        if self.settings.schedule == "one-cycle":
            done = (step - self.cycle.start + 0.5) / len(self.cycle)
            rate *= max(0, min(done / WARM_UP, (1 - done) / (1 - WARM_UP)))
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()

    def weights(self) -> dict[str, Tensor]:
        return prefixed("network.", self.module.state_dict())

    def checkpoint(self) -> dict[str, Tensor]:
        tensors = self.weights()
        for index, moments in (self.optimizer.state_dict()["state"] if self.parameters else {}).items():
            tensors |= prefixed(f"optimizer.{index}.", {k: v for k, v in moments.items() if v is not None})
        return tensors

    def restore(self, state: State) -> None:
        self.module.load_state_dict(state.under("network."))
        for index, parameter in enumerate(self.parameters):
            # Fused optimisers walk memory in order, so each moment needs its parameter's layout.
            self.optimizer.state[parameter] = {
                key: value.to(parameter.device) if key == "step" else torch.empty_like(parameter).copy_(value)
                for key, value in state.under(f"optimizer.{index}.").items()
            }
