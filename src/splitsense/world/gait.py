"""Walking and standing, along +x from the origin.

Stride, timing, and the motion of pelvis and arms follow Boulic, Magnenat-Thalmann and Thalmann, "A global
human walking model with real-time kinematic personification" (1990). Its leg angles alone let the feet
slide. Here each foot rolls from heel to toe on the spot, and the knee follows from hip and ankle.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from splitsense.radio import Reals
from splitsense.world import body
from splitsense.world.body import Joint, both

SLOWEST = 0.02
"""In heights a second. Below it a person stands."""
_SIDES = np.array([1.0, -1.0])
_SIDE_PHASES = np.array([0.5, 0.0])
"""The cycle starts when the right heel lands."""
_LEAD = 0.22
"""How far ahead of the pelvis an ankle lands, in strides."""
_LONGEST_STRIDE = 1.15
"""In heights. The legs reach little further."""
_STRAIGHTEST = 0.997
_TURN = 2 * math.pi


@dataclass(frozen=True)
class Style:
    """How a person differs from the model's average one, as factors."""

    stride: float = 1.0
    arms: float = 1.0
    sway: float = 1.0
    lift: float = 1.0
    girth: float = 1.0

    @classmethod
    def draw(cls, rng: np.random.Generator, variety: float) -> Self:
        deviations = variety * np.array([0.04, 0.25, 0.15, 0.15, 0.08])
        return cls(*np.exp(deviations * rng.normal(size=5).clip(-2.5, 2.5)))


@dataclass(frozen=True)
class Gait:
    height_m: float
    speed_mps: float
    style: Style = Style()

    @property
    def relative_speed(self) -> float:
        """In hip heights a second."""
        return self.speed_mps / (body.HIP_HEIGHT * self.height_m)

    @property
    def stride_m(self) -> float:
        """Two steps."""
        share = 1.346 * math.sqrt(self.relative_speed) * body.HIP_HEIGHT * self.style.stride
        return min(share, _LONGEST_STRIDE) * self.height_m

    @property
    def cycle_s(self) -> float:
        return self.stride_m / self.speed_mps

    @property
    def support(self) -> float:
        """The share of the cycle for which a foot is on the floor."""
        return 0.752 - 0.143 / self.cycle_s

    def poses(self, times_s: Reals, phase: float) -> Reals:
        """`phase`, from 0 to 1, is the place in the cycle at time 0."""
        # Half a cycle is added, to find how low the pelvis must stay for the legs to reach the floor.
        cycles = np.concatenate([phase + times_s / self.cycle_s, np.linspace(0, 0.5, 50)])
        poses = self._trunk_and_arms(cycles)
        poses[:, both(Joint.ANKLE)], poses[:, both(Joint.TOE)] = self._feet(cycles[:, None] + _SIDE_PHASES)
        legs = poses[-50:, both(Joint.HIP)] - poses[-50:, both(Joint.ANKLE)]
        reach = (_STRAIGHTEST * (body.THIGH + body.SHANK)) ** 2 - (legs[..., :2] ** 2).sum(-1)
        poses[:, : Joint.KNEE, 2] -= (legs[..., 2] - np.sqrt(reach)).max()
        poses = _with_knees(poses[:-50]) * self.height_m
        poses[..., 0] -= phase * self.stride_m
        return poses

    def _trunk_and_arms(self, cycles: Reals) -> Reals:
        """In heights, as are the feet."""
        speed, turn = self.relative_speed, _TURN * cycles
        # These reach their full size at half a hip height a second.
        grown = self.style.sway * (4 * speed * (1 - speed) if speed < 0.5 else 1)
        surge = -0.021 * grown * np.sin(2 * turn + 2 * _TURN * (0.625 - self.support))
        side = -0.032 * grown * np.sin(turn - 0.1 * _TURN)
        bob = 0.015 * speed * self.style.sway * (np.sin(2 * turn - 0.35 * _TURN) - 1)
        pelvis = body.HIP_HEIGHT * np.stack([surge, side, 1 + bob], axis=1)
        pelvis[:, 0] += cycles * self.stride_m / self.height_m
        lean = math.radians(2) * grown * (1 - np.sin(2 * turn - 0.1 * _TURN))
        twist = math.radians(4) * speed * np.cos(turn)

        own = cycles[:, None] + _SIDE_PHASES
        swing = 9.88 * speed * self.style.arms
        shoulders = 3 - swing / 2 - swing * np.cos(_TURN * own)
        straightest, most_bent = (
            np.interp(speed, (0, 0.5, 1.3, 3), at) for at in ((3, 6, 14, 8), (3, 20, 44, 70))
        )
        elbows = straightest + (most_bent - straightest) * self.style.arms * np.sin(math.pi * own) ** 2
        return _upper_body(pelvis, lean, twist, np.radians(shoulders), np.radians(elbows))

    def _feet(self, cycles: Reals) -> tuple[Reals, Reals]:
        """Ankles and toes. A foot turns about its heel as it lands, and about its toe as it leaves."""
        stride, support = self.stride_m / self.height_m, self.support
        size = min(1.2, stride / (1.346 * body.HIP_HEIGHT))
        strides, at = np.divmod(cycles, 1)
        swing = ((at - support) / (1 - support)).clip(0, 1)
        landing, leaving, steepest = math.radians(18) * size, math.radians(-60) * size, support + 0.04
        pitch = (
            landing * (1 - _ease(at, 0, 0.12))
            + leaving * _ease(at, 0.55 * support, steepest)
            + (landing - leaving) * _ease(at, steepest, 1)
        )
        pivot = body.HEEL + (body.TOE - body.HEEL) * (_ease(at, 0.12, 0.55 * support) - _ease(swing, 0.5, 1))
        # Side views are complex numbers: forward + j up.
        ground = stride * (strides - _SIDE_PHASES + _LEAD + _ease(swing, 0, 1)) + pivot
        ground = ground + 0.02j * size * self.style.lift * np.sin(math.pi * swing) ** 2
        ankles, toes = (
            ground + (point - pivot) * np.exp(1j * pitch) for point in (1j * body.ANKLE_HEIGHT, body.TOE)
        )
        return _in_space(ankles, 0.7 * body.HALF_HIPS), _in_space(toes, 0.7 * body.HALF_HIPS)


def standing(height_m: float, times_s: Reals, rng: np.random.Generator) -> Reals:
    """Someone who takes 12 to 20 breaths a minute, and sways about the ankles by half a centimetre."""
    rates_hz = np.concatenate([rng.uniform(0.1, 0.6, 6), rng.uniform(12, 20, 1) / 60])
    waves = np.sin(_TURN * (times_s[:, None] * rates_hz + rng.random(7)))
    still = np.zeros(len(times_s))
    pelvis = np.tile([0, 0, body.ANKLE_HEIGHT + _STRAIGHTEST * (body.THIGH + body.SHANK)], (len(still), 1))
    poses = _upper_body(pelvis, still, still, np.zeros((len(still), 2)), np.full((len(still), 2), 0.2))
    poses[:, both(Joint.ANKLE)] = _in_space(np.full(2, 1j * body.ANKLE_HEIGHT), body.HALF_HIPS)
    poses[:, both(Joint.TOE)] = _in_space(np.full(2, body.TOE + 0j), body.HALF_HIPS)
    poses = _with_knees(poses)
    tilts = np.stack([0.004 * waves[:, :3].sum(1), 0.002 * waves[:, 3:6].sum(1)], axis=1)
    poses[..., :2] += tilts[:, None] * np.maximum(poses[..., 2:] - body.ANKLE_HEIGHT, 0)
    poses[:, Joint.NECK : Joint.HIP] += waves[:, 6, None, None] * np.array([0.002, 0, 0.001])
    return poses * height_m


def _ease(values: Reals, start: float, end: float) -> Reals:
    """From 0 to 1 between these two, with no jump in speed."""
    share = ((values - start) / (end - start)).clip(0, 1)
    return np.asarray(share * share * (3 - 2 * share))


def _in_space(side_view: Reals, half_apart: float) -> Reals:
    return np.stack(np.broadcast_arrays(side_view.real, half_apart * _SIDES, side_view.imag), axis=-1)


def _upper_body(pelvis: Reals, lean: Reals, twist: Reals, shoulders: Reals, elbows: Reals) -> Reals:
    """Poses without the legs. Angles are in radians; the shoulders twist against the hips."""

    def across(angle: Reals) -> Reals:
        left = np.stack([-np.sin(angle), np.cos(angle), 0 * angle], axis=1)
        return np.stack([left, -left], axis=1)

    def hanging(angle: Reals) -> Reals:
        return np.stack([np.sin(angle), 0 * angle, -np.cos(angle)], axis=-1)

    poses, up = np.zeros((len(pelvis), body.JOINTS, 3)), -hanging(-lean)
    heights = np.cumsum([0, body.TRUNK, body.NECK, body.HEAD])
    poses[:, : Joint.SHOULDER] = pelvis[:, None] + heights[:, None] * up[:, None]
    poses[:, both(Joint.HIP)] = pelvis[:, None] + body.HALF_HIPS * across(twist)
    poses[:, both(Joint.SHOULDER)] = poses[:, Joint.NECK, None] + body.HALF_SHOULDERS * across(-0.375 * twist)
    poses[:, both(Joint.ELBOW)] = poses[:, both(Joint.SHOULDER)] + body.UPPER_ARM * hanging(shoulders)
    forearms = hanging(shoulders + elbows)
    poses[:, both(Joint.WRIST)] = poses[:, both(Joint.ELBOW)] + body.FOREARM * forearms
    poses[:, both(Joint.FINGERS)] = poses[:, both(Joint.WRIST)] + body.HAND * forearms
    return poses


def _with_knees(poses: Reals) -> Reals:
    """Put each knee where thigh and shank meet, bent forwards."""
    hips = poses[:, both(Joint.HIP)]
    legs = poses[:, both(Joint.ANKLE)] - hips
    down = body.unit(legs)
    length = body.dot(legs, down)[..., None]
    along = (length**2 + body.THIGH**2 - body.SHANK**2) / (2 * length)
    forward = body.unit(np.array([1.0, 0, 0]) - down * down[..., :1])
    poses[:, both(Joint.KNEE)] = hips + along * down + np.sqrt(body.THIGH**2 - along**2) * forward
    return poses
