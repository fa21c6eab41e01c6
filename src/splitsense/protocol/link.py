"""What the engine asks of a link."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

Endpoint = Callable[[bytes], bytes | None]
"""A device as a link sees it: a message in, perhaps a reply out."""


@dataclass(frozen=True)
class Frame:
    """One transmission by the coordinator. With several receivers it is a broadcast."""

    payload: bytes
    to: tuple[str, ...]


@dataclass(frozen=True)
class Delivery:
    """The outcome of one exchange. A device that is missing from `replies` was silent."""

    replies: dict[str, bytes] = field(default_factory=dict)
    downlink_s: list[float] = field(default_factory=list)
    """The airtime of each frame."""
    uplink_s: dict[str, float] = field(default_factory=dict)
    """The airtime that each device spent on its reply, whether or not it arrived."""
    uplink_bytes: dict[str, int] = field(default_factory=dict)
    receiving_s: dict[str, float] = field(default_factory=dict)
    """Where rates differ, the airtime of each device's frames on its own link."""


class Link(Protocol):
    clock_s: float
    """How long training has gone on. It is set before each exchange."""

    def exchange(self, frames: Sequence[Frame], rng: np.random.Generator | None) -> Delivery:
        """Send the frames in order, then collect all replies at once.

        `rng` is the source of any fading or noise in this exchange. It is `None` for setting up and
        checkpointing, whose messages must arrive intact.
        """

    def channel(self, step: int) -> Mapping[str, Mapping[str, float]]:
        """What is known of each device's channel before this step; the callback sees it."""
