"""Training a model that does not lean on any one device."""

import numpy as np
from numpy.typing import NDArray

MOST_COPIES = 3


def rehearsals(
    samples: int, devices: int, share: float | None, rng: np.random.Generator
) -> tuple[NDArray[np.float32], list[float]]:
    """Who is heard in each copy of a batch (copies x samples x devices), and each copy's share of the loss.

    The head answers every batch with all devices, with one silent and with one alone. That costs no
    airtime, and makes each encoder worth having by itself. With `share`, it only answers once more, with
    devices silent at random: where samples are few, more would cost accuracy with all devices.
    """
    if share:
        heard = rng.random((2, samples, devices)) >= 1 / 3
        heard[0] = True
        return heard.astype(np.float32), [1 - share, share]
    everyone = np.ones((1, samples, devices), bool)
    turns = np.arange(min(devices, MOST_COPIES))[:, None] + rng.integers(devices, size=samples)
    alone = np.eye(devices, dtype=bool)[turns % devices]
    kinds = [everyone, alone, ~alone][:devices]
    if devices > MOST_COPIES:
        kinds.append(rng.random(everyone.shape) < rng.random((1, samples, 1)))
    shares = [1 / (len(kinds) * len(kind)) for kind in kinds for _ in kind]
    return np.concatenate(kinds).astype(np.float32), shares
