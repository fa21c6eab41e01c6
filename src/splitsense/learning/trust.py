"""How much each device counts, decided on validation samples.

An encoder can learn its training samples by heart from a useless sensor, and the head cannot tell.
Held-out samples can.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from splitsense.learning.objective import losses
from splitsense.models.assembly import Decider

FEWEST_SAMPLES = 10
LEVELS = (0.0, 0.33, 0.67, 1.0)
SHARPNESSES = np.geomspace(0.25, 4, 17).tolist()


@torch.no_grad()
def weigh(decider: Decider, codes: Sequence[Tensor], present: Tensor, targets: Tensor) -> None:
    """Set the decider's trust and sharpness.

    A device that alone does not clearly beat guessing is dropped if the others do as well without it.
    Trust then moves only where that clearly lowers the loss of all devices together. Many moves are
    tried, so that bar is the higher one.
    """

    def judge(trust: Tensor) -> tuple[float, Tensor]:
        decider.trust.copy_(trust)
        return _calibrated(decider.predict(codes, present), targets)

    everyone = torch.ones_like(decider.trust)
    decider.trust.fill_(1)
    decider.sharpness.fill_(1)
    if len(targets) < FEWEST_SAMPLES:
        return
    doubtful = [k for k in range(len(codes)) if not _informs(decider, codes, present, targets, k)]
    trust, (sharpness, best) = everyone, judge(everyone)
    for device in sorted(doubtful, key=lambda k: float(judge(_with(everyone, k, 0))[1].mean())):
        factor, tried = judge(candidate := _with(trust, device, 0))
        if candidate.any() and tried.mean() <= best.mean():
            trust, sharpness, best = candidate, factor, tried
    for _ in range(2):
        for device in range(len(codes)):
            # Devices that tell something only together are found by trying all at once.
            for candidate in (*_changes(trust, device), *([everyone] if device == 0 else [])):
                factor, tried = judge(candidate)
                if _clearly_below(tried, best, errors=2.5):
                    trust, sharpness, best = candidate, factor, tried
    decider.trust.copy_(trust)
    decider.sharpness.fill_(sharpness)


def _with(trust: Tensor, device: int, level: float) -> Tensor:
    changed = trust.clone()
    changed[device] = level
    return changed


def _changes(trust: Tensor, device: int) -> Iterator[Tensor]:
    for level in LEVELS:
        changed = _with(trust, device, level)
        if changed.max() == 1 and not torch.equal(changed, trust):
            yield changed


def _informs(
    decider: Decider, codes: Sequence[Tensor], present: Tensor, targets: Tensor, device: int
) -> bool:
    held = present[:, device] > 0
    if held.sum() < FEWEST_SAMPLES:
        return True
    alone = torch.zeros_like(present[held])
    alone[:, device] = 1
    outputs = decider.predict([code[held] * (k == device) for k, code in enumerate(codes)], alone)
    # A guess is the device's own mean answer, so only what it reads from each sample counts.
    guess = outputs.mean(0).expand_as(outputs)
    return _clearly_below(_calibrated(outputs, targets[held])[1], _calibrated(guess, targets[held])[1], 1.5)


def _clearly_below(tried: Tensor, reference: Tensor, errors: float) -> bool:
    """By more than so many standard errors of the difference, and more than a trifle."""
    gain = reference - tried
    return bool(gain.mean() - errors * gain.std() / len(gain) ** 0.5 > 0.01 * reference.mean())


def _calibrated(outputs: Tensor, targets: Tensor) -> tuple[float, Tensor]:
    """The factor on the outputs that fits the targets best, and each sample's loss with it."""
    if outputs.shape[1] == 1:
        return 1.0, losses(outputs, targets)
    # Allowing for one error more than was seen keeps a flawless validation part from meaning certainty.
    doubt = 1 / (len(targets) + 2)
    scaled = (outputs.new_tensor(SHARPNESSES)[:, None, None] * outputs).flatten(0, 1)
    tried = losses(scaled, targets.repeat(len(SHARPNESSES)), doubt).view(len(SHARPNESSES), -1)
    best = int(tried.mean(1).argmin())
    return SHARPNESSES[best], tried[best]
