"""Making a model that does not lean on any one device."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from splitsense.learning.objective import losses
from splitsense.models.assembly import Decider

MOST_COPIES = 3
FEWEST_TO_WEIGH = 10
TRUST_LEVELS = (0.0, 0.33, 0.67, 1.0)
STANDARD_ERRORS = 1.0
"""By how much less trust must lower the validation loss before it is believed."""


def rehearsals(
    samples: int, devices: int, rng: np.random.Generator
) -> tuple[NDArray[np.float32], list[float]]:
    """Who is heard in each copy of a batch (copies x samples x devices), and each copy's share of the loss.

    The head answers every batch with all devices, with one silent and with one alone. That costs no
    airtime, and makes each encoder worth having by itself.
    """
    everyone = np.ones((1, samples, devices), bool)
    turns = np.arange(min(devices, MOST_COPIES))[:, None] + rng.integers(devices, size=samples)
    alone = np.eye(devices, dtype=bool)[turns % devices]
    kinds = [everyone, alone, ~alone][:devices]
    if devices > MOST_COPIES:
        kinds.append(rng.random(everyone.shape) < rng.random((1, samples, 1)))
    shares = [1 / (len(kinds) * len(kind)) for kind in kinds for _ in kind]
    return np.concatenate(kinds).astype(np.float32), shares


@torch.no_grad()
def weigh(decider: Decider, codes: Sequence[Tensor], present: Tensor, targets: Tensor) -> None:
    """Set the decider's trust and sharpness from validation samples.

    An encoder can learn its training samples by heart from a useless sensor, and the head cannot tell.
    Held-out samples can: a device counts for less where that clearly lowers their loss.
    """
    decider.trust.fill_(1)
    decider.sharpness.fill_(1)
    if len(targets) < FEWEST_TO_WEIGH:
        return
    judge = partial(_calibrated_losses, decider, codes, present, targets)
    sharpness, best = judge()
    for _ in range(2 * len(codes)):
        trust, choice = decider.trust.clone(), None
        for device in range(len(codes)):
            for level in TRUST_LEVELS:
                decider.trust[device] = level
                if level != trust[device] and decider.trust.max() == 1:
                    factor, tried = judge()
                    gain = best - tried
                    margin = float(gain.mean() - STANDARD_ERRORS * gain.std() / len(gain) ** 0.5)
                    if margin > (choice[0] if choice else 1e-3):
                        choice = margin, decider.trust.clone(), factor, tried
            decider.trust.copy_(trust)
        if choice is None:
            break
        _, trust, sharpness, best = choice
        decider.trust.copy_(trust)
    decider.sharpness.fill_(sharpness)


def _calibrated_losses(
    decider: Decider, codes: Sequence[Tensor], present: Tensor, targets: Tensor
) -> tuple[float, Tensor]:
    outputs = decider.predict(codes, present)
    if outputs.shape[1] == 1:
        return 1.0, losses(outputs, targets)
    # Allowing for one error more than was seen keeps a flawless validation part from meaning certainty.
    loss = partial(functional.cross_entropy, target=targets.long(), label_smoothing=1 / (len(targets) + 2))
    factor = min(np.geomspace(0.25, 4, 17).tolist(), key=lambda factor: loss(outputs * factor).item())
    return factor, loss(outputs * factor, reduction="none")
