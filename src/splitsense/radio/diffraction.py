"""What is left of a line-of-sight wave behind an obstacle.

Places are in the obstacle's plane, in metres from the line of sight: sideways, and up. `before_m` and
`behind_m` are that plane's distances from the two antennas.
"""

import numpy as np
from scipy.special import fresnel

from splitsense.radio import Complexes, Reals


def screen_loss_db(
    sides_m: tuple[Reals, Reals], ends_m: tuple[Reals, Reals], before_m: Reals, behind_m: Reals, wave_m: float
) -> Reals:
    """Blockage model B of 3GPP TR 38.901: four knife edges, at these places."""

    def shadow(low: Reals, high: Reals) -> Reals:
        edges = np.stack(np.broadcast_arrays(low, high, before_m)[:2])
        detour = np.hypot(before_m, edges) + np.hypot(behind_m, edges) - before_m - behind_m
        shares = np.arctan(np.sign(edges) * np.pi / 2 * np.sqrt(np.pi * detour.clip(0) / wave_m)) / np.pi
        return np.asarray(shares[1] - shares[0])

    return np.asarray(-20 * np.log10(1 - shadow(*sides_m) * shadow(*ends_m)))


def silhouette_field(
    lefts_m: Reals, rights_m: Reals, levels_m: Reals, before_m: Reals, behind_m: Reals, wave_m: float
) -> Complexes:
    """The field against the clear path's, by the Fresnel-Kirchhoff integral over what is covered.

    The silhouette is cut at `levels_m` into slices, each covered by strips from left to right:
    moments × slices × strips. Strips may overlap, and one with no width covers nothing.
    """
    order = lefts_m.argsort(-1)
    lefts, rights = (np.take_along_axis(edges, order, -1) for edges in (lefts_m, rights_m))
    rights = np.maximum.accumulate(rights, -1)
    lefts[..., 1:] = np.maximum(lefts[..., 1:], rights[..., :-1])
    moment, level, _ = found = np.nonzero(rights > lefts)
    scale = np.sqrt(2 / wave_m * (1 / before_m + 1 / behind_m))
    across = _spiral(rights[found] * scale[moment]) - _spiral(lefts[found] * scale[moment])
    covered = np.zeros(len(scale), complex)
    np.add.at(covered, moment, across * np.diff(_spiral(levels_m * scale[:, None]))[moment, level])
    return 1 - covered


def _spiral(clearance: Reals) -> Complexes:
    """Cornu's spiral, scaled so that it advances by 1 from end to end."""
    sine, cosine = fresnel(clearance)
    return np.asarray((cosine - 1j * sine) / (1 - 1j))
