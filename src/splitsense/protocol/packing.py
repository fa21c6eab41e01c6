"""Whole numbers packed into as few bits as they need."""

import zlib

import numpy as np
from numpy.typing import NDArray

MAX_INFLATED_BYTES = 256 << 20


def pack(values: NDArray[np.integer], bits: int) -> bytes:
    """Values in 0 ... 2**bits - 1 (at most 32 bits), lowest bit first, padded to a whole byte."""
    width = _bytes_for(bits)
    octets = np.ascontiguousarray(values, dtype=f"<u{width}").reshape(-1, 1).view(np.uint8)
    if bits == 8 * width:
        return octets.tobytes()
    planes = np.unpackbits(octets, axis=1, count=bits, bitorder="little")
    return np.packbits(planes, bitorder="little").tobytes()


def unpack(payload: bytes, bits: int, count: int) -> NDArray[np.unsignedinteger]:
    if len(payload) != (count * bits + 7) // 8:
        raise ValueError(f"{len(payload)} bytes cannot be {count} values of {bits} bits")
    width = _bytes_for(bits)
    octets = np.frombuffer(payload, np.uint8)
    if bits != 8 * width:
        planes = np.zeros((count, 8 * width), np.uint8)
        planes[:, :bits] = np.unpackbits(octets, count=count * bits, bitorder="little").reshape(count, bits)
        octets = np.packbits(planes, bitorder="little")
    return octets.view(f"<u{width}")


def inflate(payload: bytes, most: int = MAX_INFLATED_BYTES) -> bytes:
    stream = zlib.decompressobj()
    try:
        content = stream.decompress(payload, most + 1)
    except zlib.error as error:
        raise ValueError(str(error)) from error
    if not stream.eof or len(content) > most:
        raise ValueError(f"compressed data is cut off, or holds more than {most:,} bytes")
    return content


def _bytes_for(bits: int) -> int:
    return 1 if bits <= 8 else 2 if bits <= 16 else 4
