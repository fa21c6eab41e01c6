"""Waveforms, propagation, the modem and spectrograms, as functions of arrays."""

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.floating]
Complexes = NDArray[np.complexfloating]

NEAR_M = 0.3
"""Power falls with distance only in the far field. Whatever is nearer counts as this far."""
