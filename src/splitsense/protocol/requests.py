"""How a request names its samples in few bits. Over a slow link a list would cost more than the codes."""

import zlib

import numpy as np
from numpy.typing import NDArray

from splitsense.protocol.messages import Request, Rows
from splitsense.protocol.packing import pack, unpack
from splitsense.seeds import generator
from splitsense.settings.schema import MAX_BATCH


class Epochs:
    """An endless stream of shuffles of some rows. Any place in it can be found again from the seed."""

    def __init__(self, rows: NDArray[np.int64], seed: int) -> None:
        self._rows, self._seed, self._epoch = rows, seed, -1

    def take(self, start: int, count: int) -> Rows:
        pieces = []
        while count:
            epoch, offset = divmod(start, len(self._rows))
            if epoch != self._epoch:
                self._order = generator(self._seed, "epoch", epoch).permutation(self._rows)
                self._epoch = epoch
            pieces.append(self._order[offset : offset + count])
            start, count = start + len(pieces[-1]), count - len(pieces[-1])
        return np.concatenate(pieces)


class Requests:
    """Both ends of a link make this alike, from what `Setup` says."""

    def __init__(self, roster_size: int, training: int, seed: int) -> None:
        self._size, self._training = roster_size, training
        self._epochs = Epochs(np.arange(training), seed)

    def of(self, step: int | None, rows: Rows, place: int = 0) -> Request:
        """`place` is where a step's rows may lie in the stream of the training samples."""
        if step is None and np.array_equal(rows, np.arange(rows[0], rows[0] + len(rows))):
            return Request(step, len(rows), int(rows[0]))
        if step is not None and self._training and np.array_equal(rows, self._epochs.take(place, len(rows))):
            return Request(step, len(rows), (place, _check(rows)))
        return Request(step, len(rows), pack(rows, self._size.bit_length()))

    def rows(self, request: Request) -> Rows:
        if not 0 < request.count <= MAX_BATCH:
            raise ValueError(f"it asks for {request.count} samples at once")
        match request.rows:
            case bytes(listed):
                return unpack(listed, self._size.bit_length(), request.count).astype(np.int64)
            case int(first) if 0 <= first <= self._size - request.count:
                return np.arange(first, first + request.count)
            case (place, check) if self._training and place >= 0:
                if _check(rows := self._epochs.take(place, request.count)) != check:
                    raise ValueError("the two ends shuffle differently; give both the same NumPy")
                return rows
        raise ValueError("it asks for samples that are not in the roster")


def _check(rows: Rows) -> int:
    """Seven bits take one byte, and a difference shows within a few steps."""
    return zlib.crc32(rows.astype("<i8").tobytes()) & 0x7F
