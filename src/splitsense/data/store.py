"""One device's samples: kept in memory up to a budget, and read again from their source beyond it."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from splitsense.data.records import LeftOut, Source, Unusable, describe
from splitsense.data.samples import Array, Form, load, usual_form
from splitsense.errors import InputError
from splitsense.progress import Progress, silent
from splitsense.settings.schema import DataSettings

PROBES = 32
MOST_UNUSABLE = 0.1
"""A larger share of a device's samples, if more than a few, points to a mistake and not to damage."""


class Store(Protocol):
    """What a device takes its samples from."""

    device: str
    form: Form
    left_out: list[LeftOut]
    checksums: dict[str, int]
    """Of each sample or recording that can be used."""

    def positions(self, ids: Sequence[str]) -> NDArray[np.int64]: ...

    def take(self, positions: NDArray[np.int64]) -> Array: ...


class SampleStore:
    def __init__(
        self,
        device: str,
        sources: Mapping[str, Source],
        form: Form,
        cache_bytes: int,
        progress: Progress = silent,
    ) -> None:
        """Read every sample once, so that a damaged one is found now and not hours into training."""
        self.device = device
        self.form = form
        self.left_out: list[LeftOut] = []
        self.checksums: dict[str, int] = {}
        self._sources = sources
        self._ids: list[str] = []
        sample_bytes = math.prod(form.shape) * np.dtype(form.dtype).itemsize
        self._cache = np.empty((min(len(sources), cache_bytes // sample_bytes), *form.shape), form.dtype)
        for done, (sample, source) in enumerate(sources.items(), start=1):
            try:
                self._add(sample, load(source, form))
            except Unusable as fault:
                self.left_out.append(LeftOut(device, describe(source, sample), str(fault)))
            if done % 200 == 0 or done == len(sources):
                progress(f"Reading {device}", done, len(sources))
        require_usable(device, self.left_out, len(sources))

    def _add(self, sample: str, array: Array) -> None:
        if len(self._ids) < len(self._cache):
            self._cache[len(self._ids)] = array
        self._ids.append(sample)
        self.checksums[sample] = zlib.crc32(array.tobytes())

    def positions(self, ids: Sequence[str]) -> NDArray[np.int64]:
        """Where `take` finds each of these samples; -1 for those that the device lacks."""
        position = {sample: index for index, sample in enumerate(self._ids)}
        return np.array([position.get(sample, -1) for sample in ids], dtype=np.int64)

    def take(self, positions: NDArray[np.int64]) -> Array:
        if len(self._ids) <= len(self._cache):
            return self._cache.take(positions, axis=0)
        return np.stack([self._cache[at] if at < len(self._cache) else self._reread(at) for at in positions])

    def _reread(self, position: int) -> Array:
        sample = self._ids[position]
        try:
            return load(self._sources[sample], self.form)
        except Unusable as fault:
            raise InputError(
                f"{describe(self._sources[sample], sample)} has changed and is now {fault}"
            ) from fault


def find_form(name: str, sources: Mapping[str, Source], settings: DataSettings) -> Form:
    ids = list(sources)
    probes = [sources[sample] for sample in ids[:: max(1, len(ids) // PROBES)]]
    try:
        return usual_form(probes, settings.max_pixels, settings.picture_size)
    except Unusable as fault:
        first = describe(probes[0], ids[0])
        raise InputError(f"The samples of '{name}' cannot be used. The first is {first}: {fault}.") from fault


def require_usable(device: str, left_out: Sequence[LeftOut], total: int, few: int = 5) -> None:
    if left_out and (len(left_out) == total or len(left_out) > max(few, MOST_UNUSABLE * total)):
        raise InputError(
            f"{len(left_out)} of the {total} samples of '{device}' cannot be used. "
            f"The first is {left_out[0].item}: {left_out[0].reason}."
        )
