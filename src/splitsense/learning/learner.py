"""A network with its optimiser, as each party has one."""

import math

import torch
from torch import Tensor, nn

from splitsense.learning.checkpoints import State, prefixed
from splitsense.learning.optimiser import Optimiser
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
        self.optimiser = Optimiser(self.parameters, settings)
        self.cycle = range(settings.steps or 1)
        """The steps that the schedule spans."""

    def mode(self, training: bool) -> nn.Module:
        return self.module if self.module.training == training else self.module.train(training)

    def learn(self, step: int, output: Tensor, gradient: Tensor | None = None) -> None:
        """Propagate backwards from `output`, and take one step."""
        for parameter in self.parameters:
            parameter.grad = None
        # Handing the gradient to `backward` would load SymPy, to compare two shapes.
        torch.autograd.backward(output if gradient is None else (output * gradient).sum())
        rate = self.settings.learning_rate or 0.0
        if self.settings.schedule == "one-cycle":
            done = (step - self.cycle.start + 0.5) / len(self.cycle)
            left = max(0, (1 - done) / (1 - WARM_UP))
            if self.settings.settle and left < 1:
                # Predicted values show the noise of the last steps, so the rate levels off towards zero.
                left = math.sin(math.pi / 2 * left) ** 2
            rate *= max(0, min(done / WARM_UP, left))
        self.optimiser.step(rate)

    def weights(self) -> dict[str, Tensor]:
        return prefixed("network.", self.module.state_dict())

    def checkpoint(self) -> dict[str, Tensor]:
        tensors = self.weights()
        for index, moments in self.optimiser.moments.items():
            tensors |= prefixed(f"optimizer.{index}.", moments)
        return tensors

    def restore(self, state: State) -> None:
        self.module.load_state_dict(state.under("network."))
        self.optimiser.moments.clear()
        for index in range(len(self.parameters)):
            for key, value in state.under(f"optimizer.{index}.").items():
                self.optimiser.moments_of(index)[key].copy_(value)
