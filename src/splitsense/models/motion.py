"""A fixed summary of a clip: where the foreground is, its shape, and how both change."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from splitsense.models import Shape
from splitsense.models.summaries import Summary

NOISE_MARGIN = 4
GRID = 6
_BACKGROUND_FRAMES = 256


class Motion(Summary):
    """In depth pictures, places and sizes are scaled by distance, which makes them lengths in the room.

    With `pictures`, the frames follow the summary, with their background taken away.
    """

    background: Tensor
    noise: Tensor
    zero: Tensor
    contrast: Tensor
    powers: Tensor

    def __init__(self, shape: Shape, pictures: bool, grid: bool) -> None:
        super().__init__()
        channels, frames, height, width = shape
        self.pictures = (channels - 1) * frames * height * width * pictures
        self.register_buffer("background", torch.zeros(channels - 1, 1, height, width))
        self.register_buffer("noise", torch.zeros(height, width))
        self.register_buffer("zero", torch.tensor(math.nan))
        self.register_buffer("contrast", torch.ones(()))
        y, x = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
        powers = torch.stack([torch.ones_like(x), x, y, x * x, y * y, x * y, x * y * y, y**3], -1)
        self.register_buffer("powers", powers.flatten(0, 1), persistent=False)
        self.details = (channels - 1) * GRID**2 * min(frames, 2) * grid
        self.operations = 25 * math.prod(shape[1:]) * (channels - 1)
        self.prepare(shape)

    def fit(self, samples: Tensor, zero: float | None) -> None:
        frames = samples[:_BACKGROUND_FRAMES, :-1, -1]
        median = frames.nanmedian(0).values
        # A pixel that never has a reading lies beyond the camera's range.
        background = median.nan_to_num(float(frames.nan_to_num(-math.inf).max().nan_to_num(0, 0, 0)))
        differences = frames - background
        noise = 1.48 * differences.abs().amax(1).nanmedian(0).values
        self.background, self.noise = background[:, None], NOISE_MARGIN * noise.nan_to_num().clamp_min(0.005)
        self.contrast = differences.nan_to_num().square().mean().sqrt().clamp_min(1e-3)
        self.zero.fill_(math.nan if zero is None else zero)
        super().fit(samples, zero)

    def describe(self, batch: Tensor) -> Tensor:
        differences, ages_s = batch[:, :-1] - self.background, batch[:, -1, :, 0, 0]
        each = (
            self._of_light(differences.nan_to_num_())
            if math.isnan(self.zero)
            else self._of_depth(differences[:, 0])
        )
        # A straight line through the frames, and a parabola where there are enough.
        since = ages_s.mean(1, keepdim=True) - ages_s
        basis = [torch.ones_like(since), since]
        if since.shape[1] > 4:
            basis.append(since.square() - since.square().mean(1, keepdim=True))
        fits = torch.stack(basis[: since.shape[1]], 1)
        fits = fits / fits.square().sum(2, keepdim=True).clamp_min(1e-12)
        parts = [fits @ each, ages_s.mean(1, keepdim=True).mul(100).round()]
        if self.details:
            rows, columns = (_pooling(side, batch) for side in differences.shape[-2:])
            parts.append(
                fits[:, :2] @ (rows @ differences.nan_to_num_() @ columns.T).movedim(2, 1).flatten(2)
            )
        return torch.cat([part.flatten(1) for part in parts], 1)

    def forward(self, batch: Tensor) -> Tensor:
        summary = super().forward(batch)
        if not self.pictures:
            return summary
        return torch.cat(
            [summary, ((batch[:, :-1] - self.background) / self.contrast).nan_to_num_().flatten(1)], 1
        )

    def _of_light(self, differences: Tensor) -> Tensor:
        cover = differences.abs().amax(1).sub_(self.noise).clamp_min_(0)
        level = differences.mean((1, 3, 4))
        return torch.cat([self._moments(cover, torch.ones_like(level)), level[..., None]], -1)

    def _of_depth(self, differences: Tensor) -> Tensor:
        room = self.background[0, 0] - self.zero
        nearer = torch.where(differences < -self.noise, -differences, 0)
        # Holes gather at edges, where they would shift the centre. Most outlines run up and down.
        holes = differences[..., 1:-1, :].isnan()
        nearer[..., 1:-1, :].addcmul_(nearer[..., 2:, :] + nearer[..., :-2, :], holes, value=0.5)
        # A pixel on the outline reads between the two depths, which tells how much of it is covered.
        depth, weights = room - nearer, nearer.square().square_()
        distance = _mean(depth, weights)
        cover = nearer.div_((room - distance[..., None, None]).clamp_min_(0.1 * room.mean())).clamp_max_(1)
        distance = _mean(depth, cover.square().square_().square_())
        return torch.cat([self._moments(cover, distance), distance[..., None]], -1)

    def _moments(self, cover: Tensor, distance: Tensor) -> Tensor:
        sums = cover.flatten(2) @ self.powers
        x, y, xx, yy, xy, xyy, yyy = (sums[..., 1:] / (sums[..., :1] + 0.01)).unbind(-1)
        wide, tall = ((square - centre**2).clamp_min(0).sqrt() for square, centre in ((xx, x), (yy, y)))
        slant, scale = xy - x * y, tall + 0.02
        bend = xyy - 2 * y * xy - x * yy + 2 * x * y * y
        skew = yyy - 3 * y * yy + 2 * y**3
        lengths = torch.stack([x, y, wide, tall, slant / scale, bend / scale**2, skew / scale**2], -1)
        area = (sums[..., :1] * distance[..., None] ** 2 + 0.3).log()
        return torch.cat([area, lengths * distance[..., None]], -1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((2, 3)) / weights.sum((2, 3)).clamp_min(1e-9)


def _pooling(side: int, like: Tensor) -> Tensor:
    return functional.adaptive_avg_pool1d(torch.eye(side, device=like.device), GRID).T
