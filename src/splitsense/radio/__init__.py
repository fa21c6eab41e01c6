"""Waveforms, propagation, the modem and spectrograms, as functions of arrays."""

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.floating]
Complexes = NDArray[np.complexfloating]
