"""What an FMCW radar receives from point targets.

The receiver multiplies its own unmodulated chirp by the conjugate of the echo. A target at delay τ then
gives, at time t into a chirp that starts at frequency f and rises with slope μ,

    a · conj(s) · exp(2πj (f τ + μ τ t − μ τ² / 2))

where s is the chirp's QPSK symbol and a² the received power in watts. So the beat frequency μτ is positive,
and the phase falls as a target approaches. Targets stand still during a chirp.
"""

import math

import numpy as np
from scipy.special import jv

from splitsense.radio import NEAR_M, Complexes, Reals
from splitsense.radio.noise import add_noise, phasors, watts
from splitsense.settings.radar import LIGHT_MPS, Waveform

SERIES_ERROR = 2e-7
PULSES_AT_ONCE = 4096


def amplitudes(radar: Waveform, ranges_m: Reals, cross_sections_m2: Reals) -> Reals:
    """The radar equation: the root of P G² λ² σ / ((4π)³ R⁴)."""
    scale = watts(radar.power_dbm + 2 * radar.gain_db) * radar.wavelength_m**2 / (4 * math.pi) ** 3
    return np.asarray(np.sqrt(scale * cross_sections_m2) / np.maximum(ranges_m, NEAR_M) ** 2)


def fast_time_s(radar: Waveform) -> Reals:
    """When the samples are taken, from the start of the chirp."""
    return radar.chirp_s / 2 + (np.arange(radar.samples) - (radar.samples - 1) / 2) / radar.sample_rate_hz


def echo_factors(radar: Waveform, ranges_m: Reals, strengths: Reals) -> tuple[Complexes, Complexes]:
    """Two thin matrices whose product is the echo, pulses × samples. The arguments are targets × pulses.

    With x for a delay and v for a moment in the chirp, each scaled to ±1, the echo is a sum of
    exp(jβxv) = Σ εₚ jᵖ Jₚ(βv) Tₚ(x) (Jacobi–Anger). It needs few more terms than the targets span range
    cells: 4 for a person at 10 MHz of sweep, about 80 at 4 GHz.
    """
    slope, delays = radar.slope_hz_per_s, ranges_m * (2 / LIGHT_MPS)
    middle, spread = (delays.max() + delays.min()) / 2, max((delays.max() - delays.min()) / 2, 1e-18)
    offsets = fast_time_s(radar) - radar.chirp_s / 2
    beta = 2 * math.pi * slope * spread * offsets[-1]
    orders = np.arange(math.ceil(beta + 8 * beta ** (1 / 3)) + 8)
    orders = orders[(orders <= beta) | (np.abs(jv(orders, beta)) > SERIES_ERROR)]
    # The Bessel functions are the Chebyshev coefficients of exp(jβxv), which a cosine sum gives faster.
    nodes = math.pi * (np.arange(len(orders) + 1) + 0.5) / (len(orders) + 1)
    tones = np.exp(2j * math.pi * slope * np.outer(middle + spread * np.cos(nodes), offsets))
    basis = np.cos(np.outer(orders, nodes)) @ tones * (np.where(orders, 2, 1) / len(nodes))[:, None]

    moments = np.empty((len(orders), delays.shape[1]), np.complex64)
    for start in range(0, delays.shape[1], PULSES_AT_ONCE):
        part = slice(start, start + PULSES_AT_ONCE)
        cycles = delays[:, part] * (radar.carrier_hz + radar.sweep_hz / 2 - slope / 2 * delays[:, part])
        term = phasors(2 * math.pi * (cycles - np.rint(cycles)), strengths[:, part].astype(np.float32))
        # Single precision loses about β roundings of x.
        x = ((delays[:, part] - middle) / spread).astype(np.complex64 if beta < 16 else np.complex128)
        previous, x = term * x, 2 * x
        for order in orders:
            moments[order, part] = term.sum(0)
            term, previous = x * term - previous, term
    return moments.T, basis.astype(np.complex64)


def static_echo(radar: Waveform, ranges_m: Reals, strengths: Reals) -> Complexes:
    """The one chirp that targets at rest return every time."""
    delays, slope = 2 * ranges_m[:, None] / LIGHT_MPS, radar.slope_hz_per_s
    cycles = delays * (radar.carrier_hz + slope * (fast_time_s(radar) - delays / 2))
    return np.asarray(strengths @ np.exp(2j * math.pi * cycles), np.complex64)


def receive(
    radar: Waveform,
    ranges_m: Reals,
    strengths: Reals,
    clutter: Complexes,
    symbols: Complexes,
    rng: np.random.Generator | None,
) -> Complexes:
    """The sampled chirps, pulses × samples, still modulated. Without `rng` there is no noise."""
    moments, basis = echo_factors(radar, ranges_m, strengths)
    moments = np.column_stack([moments, np.ones(len(moments), np.complex64)]) * symbols.conj()[:, None]
    chirps: Complexes = moments @ np.vstack([basis, clutter])
    return add_noise(chirps, rng, watts(radar.noise_dbm_per_hz) * radar.sample_rate_hz) if rng else chirps


def remove_modulation(chirps: Complexes, symbols: Complexes) -> Complexes:
    """Undo, in place, the phases that the radar itself gave its chirps."""
    chirps *= symbols[:, None]
    return chirps
