"""The link between parties that share a process."""

from collections.abc import Mapping, Sequence

import numpy as np

from splitsense.protocol.link import Delivery, Endpoint, Frame
from splitsense.settings.hardware import LinkSettings


class MemoryLink:
    """An error-free link at a fixed rate, with a sub-channel for each device.

    For another channel, subclass it and override `downlink` and `uplink`.
    """

    def __init__(self, endpoints: Mapping[str, Endpoint], settings: LinkSettings) -> None:
        self.endpoints = endpoints
        self.rate_bps = settings.rate_bps
        self.clock_s = 0.0

    def seconds(self, payload: bytes) -> float:
        return 8 * len(payload) / self.rate_bps

    def code_seconds(self, payload: bytes, values: int) -> float:
        """The airtime of a message that holds so many values of codes, if nothing is lost."""
        return self.seconds(payload)

    def downlink(self, frame: Frame, rng: np.random.Generator) -> tuple[dict[str, bytes], float]:
        """What each receiver gets of one frame (leave out those that miss it), and its airtime."""
        return dict.fromkeys(frame.to, frame.payload), self.seconds(frame.payload)

    def uplink(
        self, sent: dict[str, bytes], rng: np.random.Generator
    ) -> tuple[dict[str, bytes], dict[str, float]]:
        """What the coordinator gets when these devices send at once, and each one's airtime."""
        return sent, {name: self.seconds(payload) for name, payload in sent.items()}

    def channel(self, step: int) -> Mapping[str, Mapping[str, float]]:
        return {name: {"rate_bps": self.rate_bps} for name in self.endpoints}

    def exchange(self, frames: Sequence[Frame], rng: np.random.Generator | None) -> Delivery:
        # Messages that must arrive skip a subclass's channel.
        channel, rng = (type(self), rng) if rng else (MemoryLink, np.random.default_rng(0))
        sent, downlink_s = {}, []
        for frame in frames:
            received, seconds = channel.downlink(self, frame, rng)
            downlink_s.append(seconds)
            for name, payload in received.items():
                if (reply := self.endpoints[name](payload)) is not None:
                    sent[name] = reply
        sizes = {name: len(payload) for name, payload in sent.items()}
        replies, uplink_s = channel.uplink(self, sent, rng) if sent else ({}, {})
        return Delivery(replies, downlink_s, uplink_s, sizes)
