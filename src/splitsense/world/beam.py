"""The power that arrives over a mmWave beam while people walk through it."""

from collections.abc import Sequence

import numpy as np

from splitsense.radio import NEAR_M, Reals, diffraction
from splitsense.settings.camera import Beam
from splitsense.world import body
from splitsense.world.walks import Walker

SCREEN_WIDTH_M = 0.3
DWELL_S = np.linspace(-0.02, 0, 5)
"""A reading is the mean power over the 20 ms before its time."""
_LEVELS_M = np.linspace(-0.9, 0.9, 121)


def frame(beam: Beam) -> tuple[Reals, float]:
    """The directions along the beam, to its left and up, as rows; and its length."""
    line = np.subtract(beam.receiver, beam.transmitter)
    along, left = body.unit(line), body.unit(np.cross([0, 0, 1.0], line))
    return np.stack([along, left, np.cross(along, left)]), float(np.linalg.norm(line))


def received_dbm(beam: Beam, walkers: Sequence[Walker], times_s: Reals, rng: np.random.Generator) -> Reals:
    """Several people's losses add up in decibels, as in TR 38.901."""
    moments = (times_s[:, None] + DWELL_S).ravel()
    gain = np.prod([_gain(beam, walker, moments) for walker in walkers], axis=0)
    power = gain.reshape(len(times_s), -1).mean(1) + 10 ** (beam.scatter_db / 10)
    return np.asarray(beam.clear_dbm + 10 * np.log10(power) + rng.normal(0, beam.noise_db, len(times_s)))


def _gain(beam: Beam, walker: Walker, times_s: Reals) -> Reals:
    (axes, length_m), parts = frame(beam), walker.parts(times_s)
    centres = (parts.centres - beam.transmitter) @ axes.T
    along_m, aside_m, _ = centres[:, body.TORSO].T
    before_m = along_m.clip(NEAR_M, length_m - NEAR_M)
    distances = before_m, length_m - before_m, beam.wavelength_m
    if beam.blockage == "3gpp":
        floor_m = -(beam.transmitter[2] + along_m * axes[0, 2])
        sides = aside_m - SCREEN_WIDTH_M / 2, aside_m + SCREEN_WIDTH_M / 2
        loss_db = diffraction.screen_loss_db(sides, (floor_m, floor_m + walker.height_m), *distances)
        gain = 10 ** (-loss_db / 10)
    else:
        # Seen along the beam, an ellipsoid is the ellipse whose spread is the rest of its own.
        spread = (axes[1:] @ body.shapes(parts, 2) @ axes[1:].T)[:, None]
        wide, slant, tall = spread[..., 0, 0], spread[..., 0, 1], spread[..., 1, 1]
        above = (_LEVELS_M[1:] + _LEVELS_M[:-1])[:, None] / 2 - centres[:, None, :, 2]
        middle = centres[:, None, :, 1] + slant / tall * above
        half = np.sqrt(((wide - slant**2 / tall) * (1 - above**2 / tall)).clip(0))
        gain = abs(diffraction.silhouette_field(middle - half, middle + half, _LEVELS_M, *distances)) ** 2
    return np.where((along_m > 0) & (along_m < length_m), gain, 1)
