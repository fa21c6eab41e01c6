"""From chirps to power by velocity and time, for simulated and captured echoes alike.

Approaching is positive.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from splitsense.radio import Complexes, Reals
from splitsense.settings.radar import LIGHT_MPS, SpectrogramSettings

Chirps = NDArray[np.inexact]
"""Antennas × pulses × samples: evenly spaced pulses, with complex or real samples."""
LEAST_WINDOW = 16
"""Pulses. A slow radar's window is lengthened to this, where its bursts allow."""
MAIN_LOBE_CELLS = 3
VALUES_AT_ONCE = 1 << 22
MOST_ROUNDS = 100


class Spectrogram(NamedTuple):
    power_db: Reals
    """Velocity × time."""
    velocity_mps: Reals
    time_s: Reals
    """The middle of each column's window."""


def joined(parts: Sequence[Spectrogram]) -> Spectrogram:
    power, velocities, times = zip(*parts, strict=True)
    return Spectrogram(np.hstack(power), velocities[0], np.concatenate(times))


def without_strongest_component(chirps: Complexes) -> Complexes:
    """The published filter, summed over fast time: pulses × samples less their first singular component."""
    # Power iteration. Static echoes dominate so far that it takes three or four rounds.
    strongest = _unit(chirps[len(chirps) // 2].conj())
    for _ in range(MOST_ROUNDS):
        before, strongest = strongest, _unit((_unit(chirps @ strongest).conj() @ chirps).conj())
        if np.linalg.norm(strongest - before) < 1e-6:
            break
    return np.asarray(chirps @ (1 - strongest * strongest.sum().conjugate()))


def _unit(vector: Complexes) -> Complexes:
    return np.asarray(vector / (np.linalg.norm(vector.astype(complex)) or 1), np.complex64)


@dataclass(frozen=True)
class Receiver:
    settings: SpectrogramSettings
    pulse_interval_s: float
    wavelength_m: float
    sweep_hz: float
    longest_burst: int
    """The most pulses that follow each other without a pause."""

    @cached_property
    def window(self) -> Reals:
        """Scaled so that a steady target reads its power."""
        length = max(LEAST_WINDOW, round(self.settings.window_s / self.pulse_interval_s))
        shape = np.kaiser(min(length, self.longest_burst), self.settings.kaiser_beta)
        return np.asarray(shape / shape.sum(), np.float32)

    @property
    def hop(self) -> int:
        return max(1, round(self.settings.hop_s / self.pulse_interval_s))

    @property
    def unambiguous_mps(self) -> float:
        return self.wavelength_m / (4 * self.pulse_interval_s)

    @cached_property
    def _bins(self) -> NDArray[np.int64]:
        """In order of rising velocity, which is that of falling Doppler frequency."""
        length = len(self.window)
        share = (self.settings.max_velocity_mps or math.inf) / self.unambiguous_mps
        most = length if share >= 1 else max(1, round(share * length))
        return -np.arange(-most, most)

    @property
    def velocity_mps(self) -> Reals:
        return -self._bins * (self.unambiguous_mps / len(self.window))

    def slow_time(self, chirps: Chirps) -> Complexes:
        """Series × pulses, without the static echoes. Their powers add up to that of what moves.

        The chirps are overwritten: a copy would take as long as the arithmetic.
        """
        declutter, samples = self.settings.declutter, chirps.shape[-1]
        if declutter == "svd":
            views = chirps.astype(np.complex64, copy=False)
            return np.asarray(np.stack([without_strongest_component(view) for view in views]) / samples)
        if declutter == "mean":
            chirps -= chirps.mean(1, keepdims=True)
        taper = np.hanning(samples + 2)[1:-1]
        chirps *= (taper / math.sqrt(samples * (taper**2).sum())).astype(np.float32)
        # Real samples have a mirror image at negative ranges, with the opposite Doppler.
        cells = (
            fft.fft(chirps, overwrite_x=True) if np.iscomplexobj(chirps) else fft.rfft(chirps.real)[..., 1:-1]
        )
        # The gate follows the strongest movement. Its width is fixed, and so is the noise that it lets in.
        width = math.ceil(self.settings.gate_m * 2 * self.sweep_hz / LIGHT_MPS) + MAIN_LOBE_CELLS
        parts = cells.view(cells.real.dtype)
        energy = np.einsum("apc,apc->c", parts, parts).reshape(-1, 2).sum(1)
        gated = cells[..., np.sort(np.argsort(energy)[-width:])]
        return np.asarray(gated.transpose(0, 2, 1).reshape(-1, chirps.shape[1]))

    def spectrogram(self, chirps: Chirps, start_s: float = 0.0) -> Spectrogram:
        """Of one burst, whose first pulse is at `start_s`. It is overwritten."""
        series, length = self.slow_time(chirps), len(self.window)
        windows = sliding_window_view(series, length, axis=1)[:, :: self.hop]
        power = np.empty((len(self._bins), windows.shape[1]), np.float32)
        step = max(1, VALUES_AT_ONCE // (2 * length * len(series)))
        for first in range(0, power.shape[1], step):
            spectra = fft.fft(windows[:, first : first + step] * self.window, 2 * length)
            power[:, first : first + step] = (spectra.real**2 + spectra.imag**2).sum(0)[:, self._bins].T
        decibels = 10 * np.log10(np.maximum(power, np.finfo(np.float32).tiny))
        middles = np.arange(power.shape[1]) * self.hop + (length - 1) / 2
        return Spectrogram(decibels, self.velocity_mps, start_s + middles * self.pulse_interval_s)
