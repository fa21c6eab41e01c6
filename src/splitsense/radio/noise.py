"""Receiver noise, and the powers that it is set against."""

import math

import numpy as np

from splitsense.radio import Complexes, Reals

LARGEST_NOISE = math.sqrt(33 * math.log(2)) * 1.001
"""No draw of unit power has a larger magnitude. True noise has, once in 2**33 draws."""
_PIECE = 16_000


def watts(dbm: float) -> float:
    return float(10 ** ((dbm - 30) / 10))


def phasors(radians: Reals, magnitudes: Reals | float = 1.0) -> Complexes:
    """magnitudes × exp(j radians). In single precision NumPy's sine is vectorised, and its exp is not."""
    angles = radians.astype(np.float32, copy=False)
    values = np.empty(angles.shape, np.complex64)
    np.multiply(np.cos(angles), magnitudes, out=values.real)
    np.multiply(np.sin(angles), magnitudes, out=values.imag)
    return values


def add_noise(values: Complexes, rng: np.random.Generator, power: float = 1.0) -> Complexes:
    """In place, and in pieces that stay in the processor's cache, which is three times faster."""
    rows = max(1, _PIECE // values.shape[1])
    for start in range(0, len(values), rows):
        piece = values[start : start + rows]
        piece += gaussian(rng, piece.shape, power)
    return values


def gaussian(rng: np.random.Generator, shape: tuple[int, ...], power: float = 1.0) -> Complexes:
    """Circular Gaussian noise by the Box–Muller method, which on whole arrays beats NumPy's normal draws."""
    uniform = rng.bit_generator.random_raw(math.prod(shape)).view(np.uint32).astype(np.float32)
    magnitudes, angles = uniform.reshape(2, *shape)
    magnitudes += 0.5
    magnitudes *= 2.0**-32
    np.log(magnitudes, out=magnitudes)
    magnitudes *= -power
    angles *= 2 * math.pi * 2.0**-32
    return phasors(angles, np.sqrt(magnitudes, out=magnitudes))
