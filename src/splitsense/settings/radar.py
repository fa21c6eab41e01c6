"""A radar's waveform, and how its echoes become spectrograms. SI units, with powers and gains in dB."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from splitsense.settings.section import Count, Listed, Positive, Section, Side

LIGHT_MPS = 299_792_458.0
THERMAL_DBM_PER_HZ = -173.975
"""kT at 290 K."""

MOST_OVERLAP = 100

Point = Annotated[tuple[float, float, float], Listed]
Frequency = Annotated[float, Field(ge=1e8, le=1e12)]
Decibels = Annotated[float, Field(ge=-150, le=90)]


class Waveform(Section):
    carrier_hz: Frequency = 60e9
    """Where the sweep starts."""
    sweep_hz: Annotated[float, Field(ge=1e5, le=2e10)] = 10e6
    chirp_s: Annotated[float, Field(ge=1e-7, le=0.01)] = 10e-6
    sample_rate_hz: Positive = 10e6
    chirps_per_frame: Count = 25
    every_chirp: bool = False
    """Sense with every chirp, and not just the first of each frame."""
    power_dbm: Decibels = 30.0
    gain_db: Decibels = 25.0
    """Of each antenna, towards every target."""
    noise_figure_db: Annotated[float, Field(ge=0, le=90)] = 10.0

    @property
    def samples(self) -> int:
        return round(self.chirp_s * self.sample_rate_hz)

    @property
    def slope_hz_per_s(self) -> float:
        return self.sweep_hz / self.chirp_s

    @property
    def wavelength_m(self) -> float:
        """At the middle of the sweep."""
        return LIGHT_MPS / (self.carrier_hz + self.sweep_hz / 2)

    @property
    def frame_s(self) -> float:
        return self.chirp_s * self.chirps_per_frame

    @property
    def pulse_interval_s(self) -> float:
        return self.chirp_s if self.every_chirp else self.frame_s

    @property
    def max_range_m(self) -> float:
        """Where the beat frequency reaches the complex sampling rate."""
        return LIGHT_MPS * self.sample_rate_hz / (2 * self.slope_hz_per_s)

    @property
    def noise_dbm_per_hz(self) -> float:
        return THERMAL_DBM_PER_HZ + self.noise_figure_db


class Radar(Waveform):
    """One radar: its place, and whatever sets its waveform apart from the others'."""

    position: Point

    @model_serializer(mode="wrap")
    def _only_what_was_given(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in self.model_fields_set}


class SpectrogramSettings(Section):
    declutter: Literal["mean", "svd", "none"] = "mean"
    gate_m: Annotated[float, Field(gt=0, le=1e6)] = 2.0
    window_s: Annotated[float, Field(gt=0, le=10)] = 0.05
    hop_s: Annotated[float, Field(gt=0, le=10)] = 0.012
    kaiser_beta: Annotated[float, Field(ge=0, le=30)] = 6.0
    max_velocity_mps: Positive | None = None
    picture_size: Annotated[tuple[Side, Side], Listed] = (96, 32)
    range_db: Annotated[float, Field(ge=0, le=300)] = 60.0
    """From a picture's strongest point down to its darkest colour; 0 reaches down to its weakest point."""

    @model_validator(mode="after")
    def _windows_overlap_within_reason(self) -> Self:
        if self.window_s > MOST_OVERLAP * self.hop_s:
            raise ValueError(
                f"hop_s = {self.hop_s:g} must be at least window_s / {MOST_OVERLAP} = "
                f"{self.window_s / MOST_OVERLAP:g}"
            )
        return self


class CaptureSettings(Section):
    """How a capture was recorded. A TI or Infineon configuration fills these in."""

    carrier_hz: Frequency | None = None
    sweep_hz: Annotated[float, Field(ge=0, le=2e10)] | None = None
    """The part of the sweep that is sampled."""
    chirp_interval_s: Annotated[float, Field(ge=1e-7, le=1)] | None = None
    """From one chirp to the next from the same transmitter."""
    frame_interval_s: Positive | None = None
    samples_per_chirp: Annotated[int, Field(ge=1, le=65_536)] | None = None
    chirps_per_frame: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    receivers: Annotated[int, Field(ge=1, le=256)] | None = None
    transmitters: Annotated[int, Field(ge=1, le=512)] = 1
    frames: Annotated[int, Field(ge=0)] = 0
    """How many were to be recorded; 0 if that was left open."""
    lanes: Annotated[int, Field(ge=2, le=4, multiple_of=2)] | None = None
    adc_bits: Annotated[int, Field(ge=8, le=16)] = 16
    real: bool = False
    swap_iq: bool = False
    axes: Annotated[tuple[Literal["frame", "antenna", "chirp", "sample"], ...], Listed] | None = None
    variable: str | None = None

    @model_validator(mode="after")
    def _chirps_fit_their_frame(self) -> Self:
        busy = (self.chirps_per_frame or 0) * (self.chirp_interval_s or 0)
        if self.frame_interval_s and busy > self.frame_interval_s * 1.001:
            raise ValueError(
                f"a frame's {self.chirps_per_frame} chirps take {busy:g} s, longer than the "
                f"{self.frame_interval_s:g} s between frames"
            )
        return self


class Conversion(Section):
    """Everything that the settings file of `splitsense spectrogram` can say."""

    capture: CaptureSettings = CaptureSettings()
    spectrogram: SpectrogramSettings = SpectrogramSettings()
