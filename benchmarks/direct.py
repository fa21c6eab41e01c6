"""One radar's view as a researcher would first write it: a sum over targets, and a full SVD."""

import numpy as np

LIGHT_MPS = 299_792_458.0


def echo(radar, ranges_m, strengths):
    """Pulses × samples, from ranges and strengths of targets × pulses."""
    times = (np.arange(radar.samples) + 0.5) / radar.sample_rate_hz
    slope = radar.sweep_hz / radar.chirp_s
    total = np.zeros((ranges_m.shape[1], radar.samples), complex)
    for target_m, strength in zip(ranges_m, strengths, strict=True):
        delay = 2 * target_m[:, None] / LIGHT_MPS
        total += strength[:, None] * np.exp(
            2j * np.pi * delay * (radar.carrier_hz + slope * (times - delay / 2))
        )
    return total


def noise(radar, shape, rng):
    power = 1.380649e-23 * 290 * radar.sample_rate_hz * 10 ** (radar.noise_figure_db / 10)
    return np.sqrt(power / 2) * (rng.normal(size=shape) + 1j * rng.normal(size=shape))


def declutter(chirps):
    """Without the first singular component, summed over fast time."""
    left, values, right = np.linalg.svd(chirps, full_matrices=False)
    return ((left[:, 1:] * values[1:]) @ right[1:]).sum(1)
