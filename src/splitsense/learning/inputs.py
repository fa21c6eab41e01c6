"""What a device does to its samples before its encoder."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
"""Samples as stored: the batch first and channels last."""

SHORTEST_SERIES = 16
LARGEST_DENSE = 8192


def is_ordered(samples: Array, rng: np.random.Generator) -> bool:
    """Whether neighbouring values are related, as in a picture or a signal and unlike a row of features.

    Their correlation, in value or in power, must stand out from that of places paired at random.
    """
    if samples.ndim == 2:
        samples = samples[..., None]
    places = int(np.prod(samples.shape[1:-1]))
    if places < SHORTEST_SERIES or samples[0].size > LARGEST_DENSE:
        return places >= SHORTEST_SERIES
    values = samples[:256].reshape(-1, places, samples.shape[-1]).astype(np.float64)
    values = (values - values.mean(0)) / np.where(values.std(0) > 0, values.std(0), 1)
    for feature in (values, values**2 - (values**2).mean(0)):
        for lag in (1, 2):
            orders = [np.arange(places), *(rng.permutation(places) for _ in range(12))]
            near, *chance = (np.mean(feature[:, order[lag:]] * feature[:, order[:-lag]]) for order in orders)
            if abs(near - np.mean(chance)) > 6 * np.std(chance) + 1e-9:
                return True
    return False


def fit_scaling(samples: Array, per_channel: bool) -> dict[str, Tensor]:
    """The mean and deviation of each channel, or of each value, in the shape of one sample."""
    axes = tuple(range(max(2, samples.ndim - 1))) if per_channel else (0,)
    deviation, mean = torch.std_mean(torch.from_numpy(samples).double(), dim=axes, correction=0)
    deviation = torch.where(deviation > 0, deviation, 1.0)
    return {
        "mean": mean.expand(samples.shape[1:]).float().contiguous(),
        "deviation": deviation.expand(samples.shape[1:]).float().contiguous(),
    }


def fit_timed_scaling(samples: Array) -> dict[str, Tensor]:
    """The same for each channel of series or clips, from the values that are there. Ages stay seconds."""
    readings = samples.reshape(-1, samples.shape[-1])[:: 1 + samples.size // 500_000 * 2]
    values = np.ma.masked_invalid(readings.astype(np.float64))
    mean = values.mean(0).filled(0)
    deviation = np.where((values.max(0) > values.min(0)).filled(False), values.std(0).filled(1), 1)
    if samples.ndim == 5:
        mean[-1], deviation[-1] = 0, 1
    return {
        name: torch.tensor(found.astype(samples.dtype))
        for name, found in (("mean", mean), ("deviation", deviation))
    }


def scale(samples: Array, scaling: dict[str, Tensor]) -> Tensor:
    """A standardised batch with channels first, on the scaling's device."""
    batch = torch.from_numpy(samples).to(scaling["mean"].device)
    # Readings far from zero, such as a latitude, keep their last digits until the mean is gone.
    batch = batch if batch.dtype == torch.float64 else batch.float()
    return batch.sub_(scaling["mean"]).div_(scaling["deviation"]).float().movedim(-1, 1)
