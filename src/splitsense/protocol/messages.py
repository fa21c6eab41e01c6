"""The messages. Each travels as a MessagePack array: a small tag, then its fields in order."""

import zlib
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from splitsense.protocol.packing import inflate

Rows = NDArray[np.int64]
"""Samples, as positions in the roster that `Setup` carried."""


MAX_ROSTER = 10_000_000
_Roster = Annotated[list[str], msgspec.Meta(max_length=MAX_ROSTER)]


class _Message(msgspec.Struct, array_like=True):
    pass


class Setup(_Message, tag=1):
    """Opens a session. The first `training` ids of the roster are the training samples."""

    settings: bytes
    roster: bytes
    training: int
    outputs: int = 0
    """Only for weight averaging, where a device holds the whole network."""


class Ready(_Message, tag=2):
    """Answers `Setup`: one bit for each sample that the device holds, and its encoder's sizes."""

    holds: bytes
    input_shape: tuple[int, ...]
    code_shape: tuple[int, ...]
    parameters: int
    operations: int
    training_operations: int
    stored: int = 0
    activations: int = 0


class Request(_Message, tag=3):
    """Asks for the codes of these samples, or for a local step on them. No step means: only predict."""

    step: int | None
    count: int
    rows: bytes | int | tuple[int, int]
    """As `Requests` spells them."""


class Codes(_Message, tag=4):
    """The codes of those requested samples that the device holds, in the order asked."""

    payload: bytes


class Gradient(_Message, tag=5):
    step: int
    payload: bytes


class Labels(_Message, tag=6):
    """The training labels as float32. Sent only for weight averaging, where devices train alone."""

    payload: bytes


class Weights(_Message, tag=7):
    """A device's weights after a local step, or the average of all devices' weights."""

    count: int
    payload: bytes
    loss: float = 0.0


class Checkpoint(_Message, tag=8):
    """Tells a device to store its state, on its own disk."""

    step: int


class ListCheckpoints(_Message, tag=9):
    pass


class Stored(_Message, tag=10):
    """Answers `ListCheckpoints`, and confirms `Checkpoint` and `Finish`."""

    steps: list[int]


class Restore(_Message, tag=11):
    step: int


class Finish(_Message, tag=12):
    """Tells a device to store its final weights."""


class Diverged(_Message, tag=13):
    """Sent in place of codes or weights that are no longer finite."""


class Share(_Message, tag=14):
    """Asks a device for its encoder's weights, to be averaged."""


Message = (
    Setup
    | Ready
    | Request
    | Codes
    | Gradient
    | Labels
    | Weights
    | Checkpoint
    | ListCheckpoints
    | Stored
    | Restore
    | Finish
    | Diverged
    | Share
)
_ENCODER = msgspec.msgpack.Encoder()
_DECODER: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


def encode(message: Message) -> bytes:
    return _ENCODER.encode(message)


def decode(payload: bytes) -> Message:
    return _DECODER.decode(payload)


def pack_roster(ids: Sequence[str]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(list(ids)))


def unpack_roster(roster: bytes) -> list[str]:
    ids: list[str] = msgspec.msgpack.decode(inflate(roster), type=_Roster)
    return ids
