"""The IEEE 802.11ay quasi-deterministic channel between two points of an empty, box-shaped room.

The direct path and the reflections of first and second order follow from the geometry. Each reflection is a
cluster: a steady main ray, with weaker rays before and after it that fade.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from splitsense.radio import NEAR_M, Complexes, Reals
from splitsense.settings.radar import LIGHT_MPS, Point

REFLECTION_DB = {1: (-10.0, 4.0), 2: (-16.0, 5.0)}
"""The mean and deviation of the loss, by order."""
BEST_REFLECTION_DB = -2.0
ON_WALL_M = 0.05
"""An antenna this near a surface is mounted on it, and has no reflection from it."""


class _Side(NamedTuple):
    direction: int
    rays: int
    k_factor_db: float
    decay_s: float
    rays_per_s: float


_CONFERENCE_ROOM = (_Side(-1, 6, 10.0, 3.7e-9, 0.37e9), _Side(+1, 8, 14.2, 4.5e-9, 0.31e9))


class Rays(NamedTuple):
    """Each ray's gain is `steady` plus a circular Gaussian of deviation `fading`."""

    delays_s: Reals
    """After the direct path, which comes first."""
    steady: Complexes
    fading: Reals


def reflection_gain(order: int, rng: np.random.Generator) -> float:
    """The share of the power that is left after this many reflections."""
    return float(10 ** (min(rng.normal(*REFLECTION_DB[order]), BEST_REFLECTION_DB) / 10))


def reflected_paths(start: Point, end: Point, bounds: tuple[Point, Point]) -> Iterator[tuple[int, float]]:
    """The order and length of each path that meets one or two surfaces, by the method of images."""
    axes = []
    for a, b, low, high in zip(start, end, *bounds, strict=True):
        images = [(0, a)]
        for first, second in ((low, high), (high, low)):
            if abs(a - first) > ON_WALL_M:
                images += [(1, 2 * first - a)] if abs(b - first) > ON_WALL_M else []
                images += [(2, 2 * (second - first) + a)] if abs(b - second) > ON_WALL_M else []
        axes.append(images)
    for combination in itertools.product(*axes):
        orders, image = zip(*combination, strict=True)
        if 1 <= sum(orders) <= 2:
            yield sum(orders), math.dist(image, end)


def trace(
    start: Point, end: Point, bounds: tuple[Point, Point], wavelength_m: float, rng: np.random.Generator
) -> Rays:
    direct_m = math.dist(start, end)

    def free_space(length_m: float) -> float:
        return wavelength_m / (4 * math.pi * max(length_m, NEAR_M))

    rays: list[tuple[float, complex, float]] = [(0.0, free_space(direct_m), 0.0)]
    for order, length_m in reflected_paths(start, end, bounds):
        delay_s = (length_m - direct_m) / LIGHT_MPS
        main = free_space(length_m) * math.sqrt(reflection_gain(order, rng))
        rays.append((delay_s, main * np.exp(2j * math.pi * rng.random()), 0.0))
        for side in _CONFERENCE_ROOM:
            for offset_s in rng.exponential(1 / side.rays_per_s, side.rays).cumsum():
                share = 10 ** (-side.k_factor_db / 10) * math.exp(-offset_s / side.decay_s)
                # Nothing arrives before the direct path.
                rays.append((max(0.0, delay_s + side.direction * offset_s), 0j, main * math.sqrt(share)))
    return Rays(*map(np.array, zip(*rays, strict=True)))
