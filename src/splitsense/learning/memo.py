"""Summaries that are worked out once and kept."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from splitsense.models import Shape
from splitsense.protocol.messages import Rows

MOST_BYTES = 512 << 20
VALUES_AT_ONCE = 400_000


class Memo:
    """Samples are worked out in fixed groups, so that a result never depends on which were asked for."""

    def __init__(self, work: Callable[[Rows], Tensor], held: NDArray[np.bool_], shape: Shape) -> None:
        self._work, self._rows, self._places = work, np.flatnonzero(held), held.cumsum() - 1
        self._size = max(1, min(1024, VALUES_AT_ONCE // math.prod(shape)))
        self._done = np.zeros(math.ceil(len(self._rows) / self._size), bool)
        self._kept: Tensor | None = None
        self._fits = True

    @torch.no_grad()
    def take(self, rows: Rows) -> Tensor:
        places = self._places[rows]
        if self._kept is None and self._fits:
            first = self._work(rows[:1])
            self._fits = len(self._rows) * first.nbytes <= MOST_BYTES
            self._kept = first.new_empty(len(self._rows), first.shape[1]) if self._fits else None
        if self._kept is None:
            return torch.cat(
                [self._work(rows[at : at + self._size]) for at in range(0, len(rows), self._size)]
            )
        groups = places // self._size
        for group in set(groups[~self._done[groups]].tolist()):
            span = slice(group * self._size, (group + 1) * self._size)
            self._kept[span], self._done[group] = self._work(self._rows[span]), True
        return self._kept.index_select(0, torch.from_numpy(places).to(self._kept.device))
