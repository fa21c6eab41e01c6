"""Averaging in the air: all devices send at once, and the channel adds their signals.

Device k sends its values x_k / σ at the power p_k, with its channel's phase undone. Two values make one
complex symbol, and σ² is the largest mean square of any x_k. The receiver divides what arrives by √η:

    estimate = (Σ a_k x_k + σ √(N / η) z) / K,    a_k = √(g_k p_k / η)

where g_k is the channel's power gain, N the noise power, η the receive scaling and z standard normal.
"""

import numpy as np

from splitsense.radio import Reals


def best_scaling(gains: Reals, powers_w: Reals, noise_w: float) -> float:
    """The η of least error for uncorrelated values, if devices then turn down to p_k = η / g_k.

    The weakest few send at their limit. Without noise that is only the weakest, and every a_k is 1.
    """
    received_w = np.sort((gains * powers_w)[powers_w > 0])
    return float((((noise_w + received_w.cumsum()) / np.sqrt(received_w).cumsum()) ** 2).min())


def scaling_for(gains: Reals, powers_w: Reals, noise_w: float) -> float:
    """The η of least error for uncorrelated values, with the powers as they are."""
    received_w = gains * powers_w
    return float(((noise_w + received_w.sum()) / np.sqrt(received_w).sum()) ** 2)


def superposed(
    values: Reals, received_w: Reals, noise_w: float, scaling: float, rng: np.random.Generator
) -> Reals:
    """The estimate of the sum over the first axis. `received_w` holds each g_k p_k."""
    spread = np.sqrt(np.square(values).reshape(len(values), -1).mean(1).max() * noise_w / scaling)
    total: Reals = np.tensordot(np.sqrt(received_w / scaling), values, 1)
    return total + float(spread) * rng.standard_normal(total.shape)
