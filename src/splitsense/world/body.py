"""A body: 20 joints, and 16 ellipsoids between them.

A pose is an array of moments × joints × 3, in metres, with z up and the floor at z = 0.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from splitsense.radio import Reals

# Lengths as shares of the height, from the usual anthropometric table (Drillis and Contini).
ANKLE_HEIGHT, SHANK, THIGH, TRUNK, NECK, HEAD = 0.039, 0.246, 0.245, 0.288, 0.052, 0.130
UPPER_ARM, FOREARM, HAND = 0.186, 0.146, 0.108
HIP_HEIGHT = ANKLE_HEIGHT + SHANK + THIGH
HALF_HIPS, HALF_SHOULDERS = 0.055, 0.115
HEEL, TOE = -0.035, 0.105
"""Along the sole, from below the ankle."""

SKIN_REFLECTIVITY = 0.38
"""Of power, for dry skin near 60 GHz, whose relative permittivity is about 8 − 11j."""


class Joint(IntEnum):
    """A joint of the right side follows its left one."""

    PELVIS = 0
    NECK = 1
    CHIN = 2
    CROWN = 3
    SHOULDER = 4
    ELBOW = 6
    WRIST = 8
    FINGERS = 10
    HIP = 12
    KNEE = 14
    ANKLE = 16
    TOE = 18


JOINTS = 20


def both(joint: Joint) -> slice:
    return slice(joint, joint + 2)


class _Part(NamedTuple):
    start: int
    end: int
    radius: float
    """Front to back, as a share of the height."""
    half_width: float = 0.0
    """Side to side, where that differs."""


_LIMBS = (
    _Part(Joint.SHOULDER, Joint.ELBOW, 0.026),
    _Part(Joint.ELBOW, Joint.WRIST, 0.021),
    _Part(Joint.WRIST, Joint.FINGERS, 0.016),
    _Part(Joint.HIP, Joint.KNEE, 0.044),
    _Part(Joint.KNEE, Joint.ANKLE, 0.031),
    _Part(Joint.ANKLE, Joint.TOE, 0.024),
)
PARTS = (
    _Part(Joint.PELVIS, Joint.NECK, 0.065, 0.095),
    _Part(Joint.CHIN, Joint.CROWN, 0.05),
    _Part(Joint.SHOULDER, Joint.SHOULDER + 1, 0.035),
    _Part(Joint.HIP, Joint.HIP + 1, 0.06),
    *(limb._replace(start=limb.start + side, end=limb.end + side) for limb in _LIMBS for side in (0, 1)),
)
TORSO = 0
_STARTS, _ENDS, _RADII, _WIDTHS = map(np.array, zip(*PARTS, strict=True))


class Ellipsoids(NamedTuple):
    """Moments × parts, with a last axis of three for vectors."""

    centres: Reals
    axes: Reals
    """Unit vectors along each part."""
    across: Reals
    """Unit vectors at right angles to those, towards the person's left."""
    half_lengths: Reals
    half_widths: Reals
    radii: Reals


def unit(vectors: Reals) -> Reals:
    return np.asarray(vectors / np.sqrt(dot(vectors, vectors) + 1e-24)[..., None])


def dot(first: Reals, second: Reals) -> Reals:
    return np.asarray(np.einsum("...k,...k->...", first, second))


def turned(poses: Reals, radians: float) -> Reals:
    """About the vertical, anticlockwise from above."""
    cos, sin = math.cos(radians), math.sin(radians)
    return np.asarray(poses @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]))


def ellipsoids(poses: Reals, height_m: float, girth: float = 1.0) -> Ellipsoids:
    starts, ends = poses[:, _STARTS], poses[:, _ENDS]
    axes, radii = unit(ends - starts), _RADII * height_m * girth
    left = (poses[:, Joint.SHOULDER] - poses[:, Joint.SHOULDER + 1])[:, None]
    return Ellipsoids(
        centres=(starts + ends) / 2,
        axes=axes,
        across=unit(left - axes * dot(left, axes)[..., None]),
        half_lengths=np.maximum(dot(ends - starts, axes) / 2, radii),
        half_widths=np.maximum(_WIDTHS * height_m * girth, radii),
        radii=radii,
    )


def cross_sections_m2(body: Ellipsoids, directions: Reals) -> Reals:
    """By geometrical optics: π a²b²c² / (a²x² + b²y² + c²z²)², seen along the unit vector (x, y, z)."""
    a, b, c = body.radii**2, body.half_widths**2, body.half_lengths**2
    extent = a + (b - a) * dot(directions, body.across) ** 2 + (c - a) * dot(directions, body.axes) ** 2
    return np.asarray(SKIN_REFLECTIVITY * math.pi * a * b * c / extent**2)


def shapes(body: Ellipsoids, power: int) -> Reals:
    """For each part, the 3 × 3 matrix that stretches each of its axes by that half-length to this power."""
    matrices = body.radii[:, None, None] ** power * np.eye(3)
    for direction, half in ((body.axes, body.half_lengths), (body.across, body.half_widths)):
        excess = (half**power - body.radii**power)[..., None, None]
        matrices = matrices + excess * direction[..., None] * direction[..., None, :]
    return np.asarray(matrices)
