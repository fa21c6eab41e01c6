"""A message as numbered packets, each with a checksum."""

import math
import zlib

import numpy as np

from splitsense.radio.modem import Packets

_WORD = 4
"""The bytes of a message's length, of a packet's number and of its CRC-32."""
_INTACT = 0x2144DF1C
"""The CRC-32 of any bytes that end in their own."""


def packet_shape(message_bytes: int, most_bytes: int) -> tuple[int, int]:
    """How many packets a message takes, and the size of each."""
    count = math.ceil((message_bytes + _WORD) / most_bytes)
    return count, math.ceil((message_bytes + _WORD) / count) + 2 * _WORD


def to_packets(message: bytes, most_bytes: int) -> Packets:
    count, size = packet_shape(len(message), most_bytes)
    stream = (len(message).to_bytes(_WORD, "little") + message).ljust(count * (size - 2 * _WORD), b"\0")
    packets = np.empty((count, size), np.uint8)
    packets[:, :_WORD] = np.arange(count, dtype="<u4")[:, None].view(np.uint8)
    packets[:, _WORD:-_WORD] = np.frombuffer(stream, np.uint8).reshape(count, -1)
    packets[:, -_WORD:] = np.fromiter(map(zlib.crc32, packets[:, :-_WORD].__iter__()), "<u4")[:, None].view(
        np.uint8
    )
    return packets


class Inbox:
    """Collects the packets of one message, and keeps only those whose checksum is right."""

    def __init__(self, count: int, size: int) -> None:
        self.missing = np.ones(count, bool)
        self._stream = np.empty((count, size - 2 * _WORD), np.uint8)

    def take(self, packets: Packets) -> None:
        intact = packets[np.fromiter(map(zlib.crc32, packets.__iter__()), np.uint32) == _INTACT]
        numbers = np.ascontiguousarray(intact[:, :_WORD]).view("<u4")[:, 0]
        # Once in 2**32 times, noise passes the checksum.
        ours = numbers < len(self.missing)
        self._stream[numbers[ours]] = intact[ours, _WORD:-_WORD]
        self.missing[numbers[ours]] = False

    def message(self) -> bytes:
        stream = self._stream.tobytes()
        return stream[_WORD : _WORD + int.from_bytes(stream[:_WORD], "little")]
