"""The order in which training samples are asked for."""

import numpy as np
from numpy.typing import NDArray

from splitsense.protocol.requests import Epochs

MOST_GROWTH = 4
"""Repeating rare classes may make an epoch at most about this many times longer."""


def repeats(classes: NDArray[np.int64], balance: float) -> NDArray[np.int64]:
    """How often an epoch has each sample: r**balance times, if its class is 1/r of the largest."""
    sizes = np.bincount(classes)
    extra = (sizes.max() / sizes[classes]) ** balance - 1
    extra *= min(1.0, (MOST_GROWTH - 1) * len(classes) / max(extra.sum(), 1.0))
    return np.asarray(1 + np.rint(extra), np.int64)


def batches(count: int, classes: NDArray[np.int64] | None, balance: float, seed: int) -> Epochs:
    return Epochs(np.arange(count).repeat(1 if classes is None else repeats(classes, balance)), seed)
