"""How the coordinator learns what a device holds: names, shapes and time stamps, but no reading."""

from collections.abc import Mapping

import msgspec

from splitsense.data.layouts import Entry
from splitsense.data.records import LeftOut
from splitsense.data.samples import Form

Setting = str | int | float | list[int] | None


class _Message(msgspec.Struct, array_like=True):
    pass


class List(_Message, tag=1):
    recordings: list[str] | None
    """The folders that are recordings and not classes. None stands for all."""


class Listing(_Message, tag=2):
    entries: list[Entry]


class Read(_Message, tag=3):
    files: Mapping[str, str]
    """The entry of each id."""
    settings: dict[str, Setting]


class Inventory(_Message, tag=4):
    form: Form
    ids: list[str]
    digest: int
    """Changes when any sample does."""
    left_out: list[LeftOut]
    timelines: list[tuple[bytes, bytes]]
    """For windows: each recording's steps in time, and which of its readings have a value."""


Message = List | Listing | Read | Inventory
encode = msgspec.msgpack.encode
_DECODER: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


def decode(payload: bytes) -> Message:
    return _DECODER.decode(payload)
