"""Costs, counted from what crossed a link."""

from typing import Literal

import msgspec

Purpose = Literal["setup", "training", "evaluation"]


class Traffic(msgspec.Struct):
    """One direction of one device's link, during training."""

    bits: int = 0
    """Whole messages, with headers."""
    seconds: float = 0.0
    codec_bits: int = 0
    code_bits: int = 0
    """Those of them that are codes, and not weights."""
    samples: int = 0

    @property
    def bits_per_sample(self) -> float:
        return self.codec_bits / self.samples if self.samples else 0.0


class Account(msgspec.Struct):
    """What one device has spent on training."""

    uplink: Traffic = msgspec.field(default_factory=Traffic)
    downlink: Traffic = msgspec.field(default_factory=Traffic)
    samples: int = 0
    """Samples that went through its encoder."""
    requests: int = 0
    silent_steps: int = 0
    """Steps at which it was asked and no answer arrived."""


class Ledger(msgspec.Struct):
    devices: dict[str, Account]
    airtime_s: dict[Purpose, float] = msgspec.field(
        default_factory=lambda: {"setup": 0.0, "training": 0.0, "evaluation": 0.0}
    )
    downlink: Traffic = msgspec.field(default_factory=Traffic)
    """The coordinator's one transmitter: a broadcast counts once."""
    head_samples: int = 0
    compute_s: float = 0.0
    """From counted operations, for the link's clock."""
