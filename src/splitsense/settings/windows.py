"""How recordings are cut into windows, and how their clocks differ."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from splitsense.settings.section import Section

OTHER_HORIZONS = (-0.6, -0.4, -0.2, 0, 0.2, 0.4, 0.6, 0.8, 1.2, 1.4, 1.6, 1.8, 2)
"""As shares of the horizon. Learning these as well keeps a network from learning its samples by heart."""
_Seconds = Annotated[float, Field(ge=0, le=1e9)]
_Duration = Annotated[float, Field(ge=1e-6, le=1e9)]


class WindowSettings(Section):
    forecast: str | None = None
    """`DEVICE`, or `DEVICE:COLUMN`."""
    look_back_s: _Seconds | None = None
    horizon_s: _Seconds | None = None
    stride_s: _Duration | None = None
    gap_s: _Duration | None = None
    tolerance_s: _Seconds | None = None
    """How long before an event's start or after its end an alarm still catches it."""
    max_frames: Annotated[int, Field(ge=2, le=256)] = 8

    @property
    def device(self) -> str:
        """The one that is forecast, if any."""
        return (self.forecast or "").partition(":")[0].strip()

    @property
    def column(self) -> str:
        return (self.forecast or "").partition(":")[2].strip()

    @model_validator(mode="after")
    def _says_how_far(self) -> Self:
        if self.forecast and not self.horizon_s:
            raise ValueError("--forecast needs --horizon: how many seconds ahead")
        return self


class Clock(Section):
    offset_s: Annotated[float, Field(ge=-1e11, le=1e11)] = 0.0
    """How far it is ahead."""
    unit_s: Annotated[float, Field(ge=1e-12, le=1e6)] | None = None
