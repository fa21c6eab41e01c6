"""Depth cameras, and the mmWave beam that people walk through. SI units, with powers in dBm."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from splitsense.settings.radar import LIGHT_MPS, Decibels, Frequency, Point
from splitsense.settings.section import Listed, Positive, Section, Share

RECEIVER = "rf"
"""The device that logs the beam's power."""
_Pixels = Annotated[int, Field(ge=4, le=640)]


class Camera(Section):
    position: Point
    look_at: Point | None = None
    """By default the middle of the room, 1 m up."""
    roll_deg: float = 0.0
    view_deg: Annotated[float, Field(ge=5, le=150)] = 70.0
    """From the left edge to the right."""
    picture_size: Annotated[tuple[_Pixels, _Pixels], Listed] = (40, 40)
    binning: Annotated[int, Field(ge=1, le=4)] = 2
    """A sensor has more pixels than a network takes. Each one saved is the mean of this many squared."""
    fps: Annotated[float, Field(ge=0.1, le=240)] = 10.0
    noise_m: Annotated[float, Field(ge=0, le=1)] = 0.0015
    """The deviation at 1 m. It grows with the square of the depth, as triangulation's does."""
    holes: Share = 0.01
    edge_holes: Share = 0.25
    power_w: Annotated[float, Field(ge=0, le=1000)] = 2.0
    range_m: Annotated[tuple[Positive, Annotated[float, Field(gt=0, le=65)]], Listed] = (0.4, 8.0)


class Beam(Section):
    transmitter: Point = (0.25, 0.0, 1.0)
    receiver: Point = (4.25, 0.0, 1.0)
    carrier_hz: Frequency = 60.48e9
    clear_dbm: Decibels = -29.0
    scatter_db: Annotated[float, Field(ge=-150, le=0)] = -25.0
    """What reaches the receiver by other ways than the direct one, against the clear path."""
    noise_db: Annotated[float, Field(ge=0, le=30)] = 0.3
    interval_s: Annotated[float, Field(ge=0.001, le=10)] = 0.1
    blockage: Literal["silhouette", "3gpp"] = "silhouette"

    @property
    def wavelength_m(self) -> float:
        return LIGHT_MPS / self.carrier_hz

    @model_validator(mode="after")
    def _can_be_crossed(self) -> Self:
        if math.dist(self.transmitter[:2], self.receiver[:2]) < 1:
            raise ValueError("the transmitter and the receiver must be 1 m apart on the floor, or more")
        return self
