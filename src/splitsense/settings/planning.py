"""What a plan must keep to, and what it may choose from."""

from typing import Annotated

from pydantic import Field

from splitsense.settings.hardware import Width
from splitsense.settings.section import Listed, Positive, Section, Share

_Few = Field(min_length=1, max_length=16)


class PlanSettings(Section):
    latency_s: Positive | None = None
    training_s: Positive | None = None
    airtime_s: Positive | None = None
    energy_j: Positive | None = None
    memory_bytes: Positive | None = None
    keep: Annotated[list[str], Listed] | None = None
    """The devices that must stay, or `all`."""
    widths: Annotated[list[Width], Listed, _Few] | None = None
    splits: Annotated[list[Annotated[int | str, Field(union_mode="left_to_right")]], Listed, _Few] | None = (
        None
    )
    code_lengths: Annotated[list[Annotated[int, Field(ge=1, le=65_536)]], Listed, _Few] | None = None
    bits: Annotated[list[Annotated[int, Field(ge=1, le=8)]], Listed, _Few] | None = None
    trials: Annotated[int, Field(ge=2, le=1000)] = 16
    tolerance: Share = 0.001
    """How much accuracy a cheaper setting may give up; for an RMSE, ten times this share of it."""
