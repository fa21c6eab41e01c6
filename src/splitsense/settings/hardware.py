"""Links, processors and energy: what all devices have, and what sets one apart."""

from typing import Annotated, Literal

from pydantic import Field

from splitsense.settings.radar import Decibels, Point
from splitsense.settings.section import Listed, Positive, Section

AIR = "air"
MODELLED = ("isac", "mmwave", AIR)
"""The links whose rate follows from their physics."""

PRESETS: dict[str, dict[str, float]] = {
    "ble": {"rate_bps": 300e3, "latency_s": 0.0075, "power_dbm": 0.0},
    "lora": {"rate_bps": 5469.0, "latency_s": 0.021, "power_dbm": 14.0},
    "lora-far": {"rate_bps": 293.0, "latency_s": 0.66, "power_dbm": 14.0},
    "wifi": {"rate_bps": 25e6, "latency_s": 0.002, "power_dbm": 15.0},
}

Rate = Annotated[float, Field(ge=1e-3, le=1e18)]
Latency = Annotated[float, Field(ge=0, le=86_400)]
Loss = Annotated[float, Field(ge=0, le=250)]
Energy = Annotated[float, Field(ge=0, le=1e9)]
Width = Annotated[int, Field(ge=1, le=512)]
CodeLength = Annotated[int, Field(ge=0, le=65_536)]


class LinkSettings(Section):
    kind: str = "memory"
    rate_bps: Rate = 200_000.0
    latency_s: Latency = 0.0
    """One way. It is waiting, and so no airtime."""
    power_dbm: Decibels | None = None
    level: Literal["symbols", "waveform"] = "symbols"
    gain_db: Decibels = 0.0
    packet_bytes: Annotated[int, Field(ge=8, le=4096)] = 512
    attempts: Annotated[int, Field(ge=1, le=100)] = 8
    position: Point | None = None
    """Of a coordinator that has no sensor."""
    bandwidth_hz: Positive = 1.76e9
    clear_dbm: Decibels = -29.0
    noise_dbm: Decibels = -60.0
    faded: Annotated[list[str], Listed] = Field(default=[])
    """The devices whose mmWave link fades as the forecast series does."""
    path_loss_db: Loss = 50.0
    fading: Literal["rayleigh", "none"] = "rayleigh"
    uses_per_s: Rate = 100_000.0

    def sending_dbm(self, usual: float = 10.0) -> float:
        return usual if self.power_dbm is None else self.power_dbm


class ProcessorSettings(Section):
    operations_per_s: Rate = 1e10
    """Times are counted at this speed, since a measured one would make them unrepeatable."""


class EnergySettings(Section):
    """The defaults are Horowitz's for 32 bits at 45 nm (ISSCC 2014)."""

    add_pj: Energy = 0.9
    multiply_pj: Energy = 3.7
    read_pj: Energy = 5.0
    sensing_w: Energy | None = None
    sample_s: Positive | None = None


class Own(Section):
    """What one device has in place of the experiment's value of the same name."""

    encoder: str | None = None
    width: Width | None = None
    split: int | str | None = None
    code_length: CodeLength | None = None
    uplink: str | None = None
    downlink: str | None = None
    link: str | None = None
    rate_bps: Rate | None = None
    latency_s: Latency | None = None
    power_dbm: Decibels | None = None
    path_loss_db: Loss | None = None
    operations_per_s: Rate | None = None
    add_pj: Energy | None = None
    multiply_pj: Energy | None = None
    read_pj: Energy | None = None
    sensing_w: Energy | None = None
    sample_s: Positive | None = None
    memory_bytes: Positive | None = None
