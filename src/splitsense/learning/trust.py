"""How much each device counts, decided on validation samples.

An encoder can learn its training samples by heart from a useless sensor, and the head cannot tell.
Held-out samples can.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from splitsense.models.deciders import Decider, Forecaster, losses

FEWEST_SAMPLES = 10
LEVELS = (0.0, 0.33, 0.67, 1.0)
SHARPNESSES = np.geomspace(0.25, 4, 17).tolist()


@torch.no_grad()
def weigh(
    decider: Decider, codes: Sequence[Tensor], present: Tensor, targets: Tensor, alike: int = 1
) -> None:
    """Set the decider's trust and sharpness. So many neighbouring samples as are `alike` count as one.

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
    # What a device adds to a forecast can lie in a few moments, and show only beside the series itself.
    alone = () if isinstance(decider, Forecaster) else range(len(codes))
    doubtful = [k for k in alone if not _informs(decider, codes, present, targets, k, alike)]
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
                if _clearly_below(tried, best, 2.5, alike):
                    trust, sharpness, best = candidate, factor, tried
    decider.trust.copy_(trust)
    decider.sharpness.fill_(sharpness)


@torch.no_grad()
def calibrate_forecast(
    forecaster: Forecaster, codes: Sequence[Tensor], present: Tensor, targets: Tensor, alike: int
) -> None:
    """Shrink the head's correction as far as that clearly helps, then fit the interval (split conformal)."""
    tried = {}
    for sharpness in (1.0, 0.75, 0.5, 0.25, 0.0) if len(targets) >= FEWEST_SAMPLES else (1.0,):
        forecaster.sharpness.fill_(sharpness)
        tried[sharpness] = losses(forecaster.predict(codes, present), targets)
    best = min(tried, key=lambda sharpness: float(tried[sharpness].mean()))
    # The correction stays whole only if it is worth something, or what it learned by heart would remain.
    if (
        best < 1
        and _clearly_below(tried[1.0], tried[0.0], 1, alike)
        and not _clearly_below(tried[best], tried[1.0], 1, alike)
    ):
        best = 1.0
    forecaster.sharpness.fill_(best)
    forecaster.reach.fill_(1)
    guesses = forecaster.predict(codes, present)
    needed = (
        ((targets[:, None] - guesses) / (forecaster.bounds(codes, present) - guesses))
        .nan_to_num(0, 0, 0)
        .amax(1)
    )
    rank = min(len(needed), math.ceil((len(needed) + 1) * forecaster.coverage))
    forecaster.reach.copy_(needed.kthvalue(rank).values)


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
    decider: Decider, codes: Sequence[Tensor], present: Tensor, targets: Tensor, device: int, alike: int
) -> bool:
    held = present[:, device] > 0
    if held.sum() < FEWEST_SAMPLES:
        return True
    alone = torch.zeros_like(present[held])
    alone[:, device] = 1
    outputs = decider.predict([code[held] * (k == device) for k, code in enumerate(codes)], alone)
    # A guess is the device's own mean answer, so only what it reads from each sample counts.
    guess = outputs.mean(0).expand_as(outputs)
    return _clearly_below(
        _calibrated(outputs, targets[held])[1], _calibrated(guess, targets[held])[1], 1.5, alike
    )


def _clearly_below(tried: Tensor, reference: Tensor, errors: float, alike: int) -> bool:
    """By more than so many standard errors of the difference, and more than a trifle."""
    gain = reference - tried
    alike = max(1, min(alike, len(gain) // FEWEST_SAMPLES))
    means = gain.unfold(0, alike, alike).mean(1)
    return bool(gain.mean() - errors * means.std() / len(means) ** 0.5 > 0.01 * reference.mean())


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
