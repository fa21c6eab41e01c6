"""The order in which training samples are asked for."""

import numpy as np
from numpy.typing import NDArray

from splitsense.protocol.messages import Rows
from splitsense.seeds import generator

MOST_GROWTH = 4
"""Repeating rare classes may make an epoch at most about this many times longer."""


def repeats(classes: NDArray[np.int64], balance: float) -> NDArray[np.int64]:
    """How often an epoch has each sample: r**balance times, if its class is 1/r of the largest."""
    sizes = np.bincount(classes)
    extra = (sizes.max() / sizes[classes]) ** balance - 1
    extra *= min(1.0, (MOST_GROWTH - 1) * len(classes) / max(extra.sum(), 1.0))
    return np.asarray(1 + np.rint(extra), np.int64)


class Batches:
    """An endless stream of shuffled epochs. Any place in it can be found again from the seed."""

    def __init__(self, count: int, classes: NDArray[np.int64] | None, balance: float, seed: int) -> None:
        self._seed = seed
        self._rows: Rows = np.arange(count).repeat(1 if classes is None else repeats(classes, balance))
        self._epoch = -1

    def take(self, start: int, count: int) -> Rows:
        pieces = []
        while count:
            epoch, offset = divmod(start, len(self._rows))
            if epoch != self._epoch:
                self._epoch, self._order = (
                    epoch,
                    generator(self._seed, "epoch", epoch).permutation(self._rows),
                )
            pieces.append(self._order[offset : offset + count])
            start, count = start + len(pieces[-1]), count - len(pieces[-1])
        return np.concatenate(pieces)
