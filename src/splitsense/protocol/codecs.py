"""Codecs: a batch of vectors, samples x values, to bytes and back."""

from functools import partial
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from splitsense.errors import InputError
from splitsense.protocol.packing import pack, unpack
from splitsense.settings.parts import Factory, Parts
from splitsense.settings.schema import DeviceSettings

Matrix = NDArray[np.float32]
Content = Literal["squashed", "values", "gradients"]


class Codec(Protocol):
    """Each party makes its own instance, so all that `decode` needs must be in the bytes."""

    def encode(self, values: Matrix, rng: np.random.Generator) -> bytes: ...

    def decode(self, payload: bytes, shape: tuple[int, int]) -> Matrix: ...


class Floats:
    """IEEE floats. Values beyond the type's range saturate."""

    def __init__(self, dtype: str) -> None:
        self.dtype = np.dtype(dtype)

    def encode(self, values: Matrix, rng: np.random.Generator) -> bytes:
        if self.dtype != values.dtype:
            limit = float(np.finfo(self.dtype).max)
            values = values.clip(-limit, limit)
        return values.astype(self.dtype, copy=False).tobytes()

    def decode(self, payload: bytes, shape: tuple[int, int]) -> Matrix:
        return np.frombuffer(payload, self.dtype).reshape(shape).astype(np.float32)


class _Levels:
    """2**bits evenly spaced levels, the first at 0 and the last at 1."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.top = 2**bits - 1

    def _pack(self, unit: NDArray[np.floating], dither: Matrix | float = 0.5) -> bytes:
        return pack((unit * self.top + dither).clip(0, self.top).astype(np.uint16), self.bits)

    def _unpack(self, payload: bytes, shape: tuple[int, int]) -> Matrix:
        levels = unpack(payload, self.bits, shape[0] * shape[1]).reshape(shape)
        return levels.astype(np.float32) / np.float32(self.top)


class FixedRange(_Levels):
    """For codes squashed into -1 ... 1: the nearest level, and no scale to send."""

    def encode(self, values: Matrix, rng: np.random.Generator) -> bytes:
        return self._pack((values + 1) / 2)

    def decode(self, payload: bytes, shape: tuple[int, int]) -> Matrix:
        return self._unpack(payload, shape) * 2 - 1


class SampleRange(_Levels):
    """The nearest level within each sample's own range, so that no sample depends on its batch."""

    def encode(self, values: Matrix, rng: np.random.Generator) -> bytes:
        low = values.min(axis=1, keepdims=True)
        span = values.max(axis=1, keepdims=True) - low
        unit = (values - low) / np.where(span > 0, span, 1)
        return np.hstack([low, span]).astype("<f4").tobytes() + self._pack(unit)

    def decode(self, payload: bytes, shape: tuple[int, int]) -> Matrix:
        ranges = np.frombuffer(payload, "<f4", count=2 * shape[0]).reshape(-1, 2)
        values: Matrix = self._unpack(payload[ranges.nbytes :], shape) * ranges[:, 1:] + ranges[:, :1]
        return values


class RandomRounding(_Levels):
    """For gradients: one 16-bit scale a batch, and rounding at random so that the mean is exact.

    From two bits up, one level is given up so that zero is a level: most samples' gradients are near
    zero late in training, and would otherwise each add half a level of noise.
    """

    def __init__(self, bits: int) -> None:
        super().__init__(bits)
        self.top = max(self.top - 1, 1)

    def encode(self, values: Matrix, rng: np.random.Generator) -> bytes:
        # The upper half of a float32, rounded up so that nothing is clipped.
        header = ((int(np.abs(values).max().view(np.uint32)) + 0xFFFF) >> 16).to_bytes(2, "little")
        unit = (values / (self._scale(header) or np.float32(1)) + 1) / 2
        return header + self._pack(unit, rng.random(values.shape, dtype=np.float32))

    def decode(self, payload: bytes, shape: tuple[int, int]) -> Matrix:
        return (self._unpack(payload[2:], shape) * 2 - 1) * self._scale(payload[:2])

    @staticmethod
    def _scale(header: bytes) -> np.float32:
        return np.float32(np.frombuffer(b"\0\0" + header, "<f4")[0])


class _UsersOwn:
    """Says so where a user's codec breaks the contract, which would otherwise show far from its cause."""

    def __init__(self, codec: Codec, name: str) -> None:
        self._codec, self._name = codec, name

    def encode(self, values: Matrix, rng: np.random.Generator) -> bytes:
        if not isinstance(payload := self._codec.encode(values, rng), bytes | bytearray):
            raise InputError(f"The codec '{self._name}' must encode to bytes, not {type(payload).__name__}.")
        return bytes(payload)

    def decode(self, payload: bytes, shape: tuple[int, int]) -> Matrix:
        values = np.array(self._codec.decode(payload, shape), np.float32)
        if values.shape != shape and values.size == shape[0] * shape[1]:
            raise InputError(
                f"The codec '{self._name}' must decode to the shape {shape}, not {values.shape}."
            )
        return values


def built_in_codecs(content: Content) -> dict[str, Factory]:
    """The codecs by name. `intN` spends N bits a value in the way that suits what is sent."""
    integers = {"squashed": FixedRange, "values": SampleRange, "gradients": RandomRounding}[content]
    floats: dict[str, Factory] = {"float32": partial(Floats, "<f4"), "float16": partial(Floats, "<f2")}
    return floats | {f"int{bits}": partial(integers, bits) for bits in range(1, 9)}


def make_codecs(settings: DeviceSettings, parts: Parts) -> tuple[Codec, Codec]:
    """The uplink and the downlink codec, which both ends of a link make alike."""
    if settings.own:
        return Floats("<f4"), Floats("<f4")
    up: Content = "squashed" if settings.model.code_length else "values"
    down: Content = "values" if settings.training.averages else "gradients"

    def make(key: str, name: str, content: Content) -> Codec:
        codec: Codec = parts.find(key, name, known := built_in_codecs(content))()
        return codec if name in known else _UsersOwn(codec, name)

    return make("codec.uplink", settings.codec.uplink, up), make(
        "codec.downlink", settings.codec.downlink, down
    )


def decode_finite(codec: Codec, payload: bytes, shape: tuple[int, int]) -> Matrix:
    """Raises ValueError unless the payload holds just so many finite values."""
    with np.errstate(all="ignore"):
        values = codec.decode(payload, shape)
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(f"a payload does not hold {shape[0]} × {shape[1]} finite values")
    return values
