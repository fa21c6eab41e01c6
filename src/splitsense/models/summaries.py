"""Fixed summaries of a series, on which a small network then learns.

A few hundred recordings are too few to learn from raw readings what levels, rhythms and movements are.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from splitsense.models import Shape

BINS = 24
BANDS = 16
BLOCKS = 16
FLOOR = 0.02
"""Of a channel's deviation. Differences below it count for little, so that silence has a logarithm."""


class Summary(nn.Module):
    """Takes samples with NaN for what is missing. It learns no weights, so its results can be kept."""

    mean: Tensor
    deviation: Tensor
    details: int = 0
    """How many of its last values are fine detail, which only many samples can make use of."""
    operations: int = 0
    """Roughly, for one sample."""

    def prepare(self, shape: Shape) -> None:
        self.size = self.describe(torch.zeros(1, *shape)).shape[1]
        self.register_buffer("mean", torch.zeros(self.size))
        self.register_buffer("deviation", torch.ones(self.size))

    def describe(self, batch: Tensor) -> Tensor:
        raise NotImplementedError

    def fit(self, samples: Tensor, zero: float | None) -> None:
        """`zero` is the value of no distance, if the samples are depths."""
        deviation, self.mean = torch.std_mean(self._describe_all(samples), dim=0, correction=0)
        self.deviation = torch.where(deviation > 1e-5, deviation, 1.0)

    def _describe_all(self, samples: Tensor) -> Tensor:
        return torch.cat([self.describe(chunk) for chunk in torch.split(samples, 16)])

    def forward(self, batch: Tensor) -> Tensor:
        return (self.describe(batch) - self.mean) / self.deviation


class Profile(Summary):
    """A window's course: its last value, and against that the mean of each stretch, finer towards the end."""

    weights: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        channels, points = shape
        even = torch.linspace(0, points, min(points, BINS) + 1).round().long().tolist()
        edges = sorted({*even, *(edge for edge in (1, 2, 3, 4, 6, 8, 12, 16) if edge < points)})
        weights = torch.zeros(points, len(edges) - 1)
        for stretch, (first, end) in enumerate(pairwise(points - edge for edge in reversed(edges))):
            weights[first:end, stretch] = 1 / (end - first)
        self.register_buffer("weights", weights, persistent=False)
        self.operations = (3 + 8 * (points > 2 * BINS)) * channels * points
        self.prepare(shape)

    def describe(self, batch: Tensor) -> Tensor:
        batch = batch.nan_to_num()
        last = batch[..., -1:]
        parts = [last, ((batch - last) @ self.weights)[..., :-1]]
        if batch.shape[-1] > 2 * BINS:
            parts += [batch.amin(-1, keepdim=True) - last, batch.amax(-1, keepdim=True) - last]
            parts += [batch.std(-1, keepdim=True), batch.diff().abs().mean(-1, keepdim=True)]
            centred = batch - batch.mean(-1, keepdim=True)
            parts += [*_timing(centred.relu()), *_timing(centred.neg().relu())]
        return torch.cat(parts, -1).flatten(1)


class Statistics(Summary):
    """A whole recording of any length: how its values spread, its rhythms, and its bursts and drifts."""

    bands: Tensor
    gains: Tensor

    def __init__(self, shape: Shape, detail: float) -> None:
        super().__init__()
        self.detail = detail
        channels, points = shape
        self._block = max(2, points // BLOCKS)
        # Overlapping bands, evenly spaced in octaves. The lowest can be narrower than a frequency's step.
        octaves = torch.arange(1, max(points, 4) // 2 + 1).log()
        bands = (1 - ((BANDS - 1) * octaves[:, None] / octaves[-1] - torch.arange(BANDS)).abs()).clamp_min(0)
        self.register_buffer("bands", bands[:, bands.sum(0) > 0.5], persistent=False)
        self.details = channels * BLOCKS + min(channels, 16) ** 2
        self.operations = 8 * channels * points * points.bit_length()
        self.prepare(shape)
        self.register_buffer("gains", torch.ones(self.size))

    def fit(self, samples: Tensor, zero: float | None) -> None:
        """A value counts as far as the even and the odd readings agree on it. The rest is their noise."""
        super().fit(samples, zero)
        points = samples.shape[-1]
        halves = (samples[..., (torch.arange(points) // 2 * 2 + odd).clamp_max(points - 1)] for odd in (0, 1))
        even, odd = (self._describe_all(half) for half in halves)
        agreement = functional.cosine_similarity(even - even.mean(0), odd - odd.mean(0), dim=0)
        gains = agreement.clamp_min(0.1).square()
        gains[-self.details :] *= self.detail
        self.gains = gains / gains.square().mean().sqrt()

    def forward(self, batch: Tensor) -> Tensor:
        return super().forward(batch).clamp(-3, 3) * self.gains

    def describe(self, batch: Tensor) -> Tensor:
        batch = functional.pad(batch, (0, max(0, 4 - batch.shape[-1])), value=torch.nan)
        lengths = batch.isfinite().any(1).sum(1).clamp_min(1)[:, None, None]
        mean = batch.nanmean(-1, keepdim=True)
        centred = (batch - mean).nan_to_num()
        spread = _quantiles(batch, 0.5, 0, 0.05, 0.25, 0.75, 0.95, 1)
        steps = _quantiles(batch.diff(), 0, 0.05, 0.25, 0.75, 0.95, 1)
        power = (torch.fft.rfft(centred)[..., 1:].abs().square() @ self.bands) / lengths / batch.shape[-1]
        blocks = batch.unfold(-1, self._block, max(1, self._block // 2))
        levels = blocks.nanmean(-1)
        bursts = _quantiles((blocks - levels[..., None]).square().nanmean(-1).sqrt(), 0.1, 0.5, 0.75, 1)
        places = (torch.linspace(0, 1, BLOCKS, device=batch.device) * (lengths - 1)).long()
        smooth = functional.avg_pool1d(centred, self._block | 1, 1, self._block // 2)
        course = smooth.gather(-1, places.expand(-1, batch.shape[1], -1))
        unit = functional.normalize(centred[:, :16], dim=-1)
        # Above the diagonal, how channels move together; below it, which of two leads.
        leads = unit[..., :-1] @ unit[..., 1:].mT
        parts = (
            lengths.log(),
            spread[..., :1],
            ((spread[..., 1:] - spread[..., :1]) / 0.3).asinh(),
            (steps / FLOOR).asinh(),
            power**0.25,
            (power / (power.sum(-1, keepdim=True) + 1e-9)).sqrt(),
            (bursts + FLOOR).log(),
            _quantiles(levels, 0, 1) - levels[..., :1],
            torch.stack([_steepness(centred, max(1, self._block // part)) for part in (1, 3, 9)], -1),
            course,
            (unit @ unit.mT).triu(1) + (leads - leads.mT).tril(-1),
        )
        return torch.cat([part.flatten(1) for part in parts], 1).nan_to_num()


def _timing(heights: Tensor) -> tuple[Tensor, Tensor]:
    """When the peak was, from -1 to 1; and that times its height."""
    weights = heights.square().square_()
    times = torch.linspace(-1, 1, heights.shape[-1], device=heights.device)[:, None]
    when = weights @ times / (weights.sum(-1, keepdim=True) + 1e-9)
    return when, when * heights.amax(-1, keepdim=True)


def _steepness(centred: Tensor, points: int) -> Tensor:
    """Above 0 where the level, over so many points, rises more sharply than it falls."""
    smooth = functional.avg_pool1d(centred, points, 1)
    changes = smooth[..., points:] - smooth[..., :-points]
    return changes.pow(3).sum(-1) / (changes.abs().pow(3).sum(-1) + 1e-9)


def _quantiles(values: Tensor, *shares: float) -> Tensor:
    """Along the last axis, of the values that are not NaN."""
    places = values.new_tensor(shares) * (values.isfinite().sum(-1, keepdim=True) - 1).clamp_min(0)
    return values.sort(-1).values.gather(-1, places.round().long())
