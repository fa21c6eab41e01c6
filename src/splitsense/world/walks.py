"""People who keep crossing a line, with changing speed, pauses and turns."""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline, RegularGridInterpolator

from splitsense.radio import Reals
from splitsense.world import body, gait

TICK_S = 0.02
LEAD_IN_S = 1.0
"""Walks begin this long before time 0."""
SPEEDS = (0.35, 0.8)
"""What someone sets out at, in heights a second: a stroll to a brisk walk."""
RELAXATION_S = 0.5
"""How fast a pedestrian takes up the speed they want (Helbing and Molnár, 1995)."""
FASTEST_TURN = math.pi
"""In radians a second."""
DRIFT, DRIFT_S = 0.15, 2.0
"""How much the wanted speed wanders, as a share, and how slowly."""
PAUSES_S = (0.3, 2.0)
PAUSE_AT_GOAL = 0.4
PAUSES_A_S, TURNS_BACK_A_S = 0.04, 0.03
"""On the way."""
_ARRIVED_M = 0.3
_TABLE_SPEEDS = np.linspace(0, 1.2, 25)
_TABLE_PHASES = np.linspace(0, 1, 65)

Goal = Callable[[int], complex]
"""Draws a place on the floor, x + jy, on the side 1 or −1."""


@dataclass(frozen=True)
class Walker:
    height_m: float
    girth: float
    track: CubicSpline
    """From a time to x, y, the heading, the speed in heights a second, and the gait cycles so far."""
    postures: RegularGridInterpolator[np.float64]
    """From a speed and a place in the cycle to a pose on the spot."""

    def poses(self, times_s: Reals) -> Reals:
        x, y, heading, speed, cycles = self.track(times_s).T
        poses = self.postures(np.stack([speed.clip(0, _TABLE_SPEEDS[-1]), cycles % 1], axis=1))
        floor = (poses[..., 0] + 1j * poses[..., 1]) * np.exp(1j * heading)[:, None] + (x + 1j * y)[:, None]
        return np.stack([floor.real, floor.imag, poses[..., 2]], axis=-1)

    def parts(self, times_s: Reals) -> body.Ellipsoids:
        return body.ellipsoids(self.poses(times_s), self.height_m, self.girth)


def walker(
    height_m: float, style: gait.Style, goal: Goal, duration_s: float, rng: np.random.Generator
) -> Walker:
    """A longer walk begins as a shorter one with the same generators does."""
    gaits = [gait.Gait(height_m, speed * height_m, style) for speed in _TABLE_SPEEDS[1:]]
    postures = [gait.standing(height_m, np.zeros(1), rng).repeat(len(_TABLE_PHASES), axis=0)]
    for steady in gaits:
        postures.append(steady.poses(_TABLE_PHASES * steady.cycle_s, 0))
        postures[-1][..., 0] -= _TABLE_PHASES[:, None] * steady.stride_m
    times_s = np.arange(-LEAD_IN_S, duration_s + LEAD_IN_S, TICK_S)
    steps = _steer(height_m, goal, len(times_s), rng)
    cadence = np.interp(steps[:, 3], _TABLE_SPEEDS, [0, *(1 / steady.cycle_s for steady in gaits)])
    track = CubicSpline(times_s, np.column_stack([steps, TICK_S * cadence.cumsum()]))
    table = RegularGridInterpolator((_TABLE_SPEEDS, _TABLE_PHASES), np.array(postures, float))
    return Walker(height_m, style.girth, track, table)


def _steer(height_m: float, goal: Goal, ticks: int, rng: np.random.Generator) -> Reals:
    """x, y, heading and speed at each tick."""
    side = int(rng.choice([-1, 1]))
    place, target = goal(-side), goal(side)
    heading, turning, speed = cmath.phase(target - place), 0.0, 0.0
    wanted, drift, waiting_s = rng.uniform(*SPEEDS), 0.0, rng.uniform(*PAUSES_S)
    steps = np.empty((ticks, 4))
    for tick in range(ticks):
        arrived, chance = abs(target - place) < _ARRIVED_M, rng.random() / TICK_S
        if arrived or (waiting_s <= 0 and chance < TURNS_BACK_A_S):
            side = -side
            target, wanted = goal(side), rng.uniform(*SPEEDS)
            waiting_s = rng.uniform(*PAUSES_S) if arrived and rng.random() < PAUSE_AT_GOAL else 0
        elif waiting_s <= 0 and chance < TURNS_BACK_A_S + PAUSES_A_S:
            waiting_s = rng.uniform(*PAUSES_S)
        waiting_s -= TICK_S
        drift += DRIFT * math.sqrt(2 * TICK_S / DRIFT_S) * rng.standard_normal() - drift * TICK_S / DRIFT_S
        astray = math.remainder(cmath.phase(target - place) - heading, math.tau)
        # People slow down as they near their goal, and do not walk on while they face away from it.
        aim = min(wanted * math.exp(drift), abs(target - place) / RELAXATION_S / height_m)
        aim *= max(0, math.cos(astray)) * (waiting_s <= 0)
        speed += (aim - speed) * TICK_S / RELAXATION_S
        turn = max(-FASTEST_TURN, min(FASTEST_TURN, 3 * astray)) * (waiting_s <= 0)
        turning += (turn - turning) * TICK_S / 0.1
        heading += turning * TICK_S
        place += cmath.rect(speed * height_m * TICK_S, heading)
        steps[tick] = place.real, place.imag, heading, speed
    return steps
