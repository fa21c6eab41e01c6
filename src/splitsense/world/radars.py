"""What a radar in the room sees of a person."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.sparse import csr_array

from splitsense.radio import NEAR_M, Complexes, Reals, echoes
from splitsense.radio.channel import reflection_gain
from splitsense.radio.modem import CHIRPS_A_BYTE, modulate
from splitsense.radio.spectrogram import Receiver, Spectrogram
from splitsense.seeds import generator
from splitsense.settings.radar import Radar
from splitsense.settings.scene import Room, SceneSettings
from splitsense.world import body

FURNITURE_DB = (-10.0, 5.0)
"""The mean and deviation of a piece's cross section, in dB over 1 m²."""


@dataclass(frozen=True)
class Targets:
    """Point targets as one radar sees them: moments × targets."""

    times_s: Reals
    ranges_m: Reals
    strengths: Reals

    @property
    def fastest_mps(self) -> float:
        return float(np.abs(np.diff(self.ranges_m, axis=0)).max() / (self.times_s[1] - self.times_s[0]))


def clutter(scene: SceneSettings, radar: Radar) -> Complexes:
    """The echo of the empty room. A flat surface at distance d returns as much as a target of πd² would."""
    rng, position = generator(scene.room_seed, "clutter"), np.array(radar.position)
    low, high = map(np.array, scene.bounds)
    surfaces = np.concatenate([position - low, high - position])
    mirrors = [math.pi * d**2 * reflection_gain(1, rng) * (d >= NEAR_M) for d in surfaces]
    furniture = rng.uniform(low, np.minimum(high, [math.inf, math.inf, 2]), (scene.furniture, 3))
    sections = np.concatenate([mirrors, 10 ** (rng.normal(*FURNITURE_DB, scene.furniture) / 10)])
    ranges = np.concatenate([surfaces, np.linalg.norm(furniture - position, axis=1)])
    return echoes.static_echo(radar, ranges, echoes.amplitudes(radar, ranges, sections))


class RoomRadar:
    def __init__(self, room: Room, radar: Radar) -> None:
        self.radar = radar
        self.pulses = round(room.scene.duration_s / radar.pulse_interval_s)
        self.clutter = clutter(room.scene, radar)
        # Sensing with every chirp shows the same velocities as with one a frame, without their aliases.
        fastest = room.spectrogram.max_velocity_mps or radar.wavelength_m / (4 * radar.frame_s)
        settings = room.spectrogram.model_copy(update={"max_velocity_mps": fastest})
        self.receiver = Receiver(
            settings, radar.pulse_interval_s, radar.wavelength_m, radar.sweep_hz, self.pulses
        )

    def targets(self, times_s: Reals, parts: body.Ellipsoids) -> Targets:
        """Each part echoes from its centre, and none hides another."""
        towards = parts.centres - np.array(self.radar.position)
        ranges = np.sqrt(body.dot(towards, towards))
        sections = body.cross_sections_m2(parts, body.unit(towards))
        return Targets(times_s, ranges, echoes.amplitudes(self.radar, ranges, sections))

    def at_pulses(self, targets: Targets) -> tuple[Reals, Reals]:
        """Ranges and strengths, targets × pulses."""
        times = targets.times_s
        spline = make_interp_spline(
            times, np.hstack([targets.ranges_m, targets.strengths]), check_finite=False
        )
        weights = _spline_weights(tuple(spline.t), self.pulses, self.radar.pulse_interval_s)
        ranges, strengths = np.split(np.ascontiguousarray((weights @ spline.c).T), 2)
        return ranges, strengths

    def chirps(self, targets: Targets, rng: np.random.Generator, noise: bool = True) -> Complexes:
        """The slow-time × fast-time matrix, after the chirps have carried random data."""
        data = rng.integers(256, size=math.ceil(self.pulses / CHIRPS_A_BYTE), dtype=np.uint8)
        symbols = modulate(data)[: self.pulses]
        received = echoes.receive(
            self.radar, *self.at_pulses(targets), self.clutter, symbols, rng if noise else None
        )
        return echoes.remove_modulation(received, symbols)

    def spectrogram(self, targets: Targets, rng: np.random.Generator) -> Spectrogram:
        """Power is in dBW at the receiver's input."""
        return self.receiver.spectrogram(self.chirps(targets, rng)[None])


@lru_cache(maxsize=8)
def _spline_weights(knots: tuple[float, ...], pulses: int, interval_s: float) -> csr_array:
    return BSpline.design_matrix(np.arange(pulses) * interval_s, np.array(knots), 3, extrapolate=True)
