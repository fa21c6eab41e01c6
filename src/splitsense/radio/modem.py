"""Data on the chirps: one QPSK symbol a chirp, after a preamble of unmodulated chirps.

The receiver correlates each chirp with a clean one, timed to the direct path; estimates the channel as the
mean over the preamble; and decides each symbol by its quadrant. The channel holds for one packet.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from splitsense.radio import Complexes, Reals
from splitsense.radio.channel import Rays
from splitsense.radio.noise import LARGEST_NOISE, add_noise, gaussian, watts
from splitsense.settings.radar import Waveform

Packets = NDArray[np.uint8]
"""Packets × bytes."""
PREAMBLE_CHIRPS = 16
CHIRPS_A_BYTE = 4
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
_SYMBOLS = ((1 - 2.0 * _BITS) / math.sqrt(2)).astype(np.float32).view(np.complex64)


def modulate(data: Packets) -> Complexes:
    """Gray-coded phases at odd multiples of π/4, four for each byte along the last axis."""
    return _SYMBOLS.take(data, axis=0).reshape(*data.shape[:-1], -1)


def decide(outputs: Complexes, estimates: Complexes) -> Packets:
    """The bytes, from each packet's matched-filter outputs and the estimate of its channel."""
    aligned = (outputs * estimates.conj()[:, None]).astype(np.complex64, copy=False)
    return np.packbits(aligned.view(np.float32) < 0, axis=1)


@dataclass(frozen=True)
class Path:
    """One transmitter as one receiver hears it. Amplitudes are in units of the noise after the filter."""

    rays: Rays
    waveform: Waveform
    """The transmitter's."""
    power_dbm: float
    noise_dbm_per_hz: float

    @property
    def scale(self) -> float:
        return math.sqrt(watts(self.power_dbm) * self.waveform.chirp_s / watts(self.noise_dbm_per_hz))

    @cached_property
    def gain(self) -> tuple[complex, float]:
        """The mean and the deviation of the filter's output. A delay δ passes it as exp(−jπBδ) sinc(Bδ)."""
        cells = self.waveform.sweep_hz * self.rays.delays_s
        passed = self.scale * np.exp(-1j * math.pi * cells) * np.sinc(cells)
        return complex(self.rays.steady @ passed), float(np.linalg.norm(self.rays.fading * passed))

    @property
    def snr_db(self) -> float:
        """The mean of Es/N0."""
        return 10 * math.log10(abs(self.gain[0]) ** 2 + self.gain[1] ** 2)


def send_symbols(path: Path, packets: Packets, rng: np.random.Generator) -> Packets:
    """What is decoded, worked out from the matched filter's outputs."""
    fading, error = gaussian(rng, (2, len(packets)))
    gains = path.gain[0] + path.gain[1] * fading
    estimates = gains + error / math.sqrt(PREAMBLE_CHIRPS)
    # No noise that can be drawn moves a symbol further than LARGEST_NOISE, so such packets need none drawn.
    aligned = gains * estimates.conj()
    exposed = aligned.real - np.abs(aligned.imag) <= math.sqrt(2) * LARGEST_NOISE * np.abs(estimates)
    if not exposed.any():
        return packets
    outputs = add_noise(modulate(packets[exposed]) * gains[exposed, None], rng)
    decoded = packets.copy()
    decoded[exposed] = decide(outputs, estimates[exposed])
    return decoded


def waveform_samples(waveforms: Sequence[Waveform]) -> int:
    """Samples a chirp that hold all these sub-channels, with a quarter to spare."""
    band_hz = max(w.carrier_hz + w.sweep_hz for w in waveforms) - min(w.carrier_hz for w in waveforms)
    return math.ceil(1.25 * band_hz * waveforms[0].chirp_s)


def send_waveforms(
    paths: Sequence[Path], packets: Sequence[Packets], rng: np.random.Generator
) -> list[Packets]:
    """What one receiver decodes when these transmitters send at once, worked out from the sampled signal.

    Their chirps must be of one length.
    """
    count, chirp_s = waveform_samples([path.waveform for path in paths]), paths[0].waveform.chirp_s
    lowest_hz = min(path.waveform.carrier_hz for path in paths)
    times = (np.arange(count) + 0.5) * chirp_s / count

    def chirp(waveform: Waveform, at: Reals) -> Complexes:
        cycles = (waveform.carrier_hz - lowest_hz) * at + waveform.slope_hz_per_s * at**2 / 2
        return np.asarray(np.exp(2j * math.pi * cycles) / math.sqrt(count), np.complex64)

    copies = []
    for path in paths:
        # A late ray begins with the end of the chirp before. Its gain already holds its carrier's phase.
        late = times - path.rays.delays_s[:, None]
        turned = np.exp(2j * math.pi * (path.waveform.carrier_hz - lowest_hz) * path.rays.delays_s[:, None])
        rays = path.scale * turned * chirp(path.waveform, late % chirp_s)
        copies.append(np.stack([rays * (late >= 0), rays * (late < 0)]).astype(np.complex64))
    filters = np.stack([chirp(path.waveform, times).conj() for path in paths], axis=1)

    decoded = [np.empty_like(sent) for sent in packets]
    for index in range(max(map(len, packets))):
        active = [k for k, sent in enumerate(packets) if index < len(sent)]
        signal = gaussian(
            rng, (PREAMBLE_CHIRPS + CHIRPS_A_BYTE * max(packets[k].shape[1] for k in active), count)
        )
        for k in active:
            _, steady, fading = paths[k].rays
            gains = (steady + fading * gaussian(rng, fading.shape)).astype(np.complex64)
            symbols = np.concatenate([np.zeros(1), np.ones(PREAMBLE_CHIRPS), modulate(packets[k][index])])
            signal[: len(symbols) - 1] += np.column_stack([symbols[1:], symbols[:-1]]).astype(
                np.complex64
            ) @ (gains @ copies[k])
        outputs = (signal @ filters).T
        found = decide(
            np.ascontiguousarray(outputs[:, PREAMBLE_CHIRPS:]), outputs[:, :PREAMBLE_CHIRPS].mean(1)
        )
        for k in active:
            decoded[k][index] = found[k, : packets[k].shape[1]]
    return decoded
