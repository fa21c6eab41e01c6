"""Layers that vary their input while training, so that a small data set is not learned by heart."""

import torch
from torch import Tensor, nn
from torch.nn import functional

MOST_SHIFT = 0.08
"""As a share of the length."""
MOST_NOISE = 0.5
"""In deviations of the standardised input."""
MOST_STRETCH = (0.25, 0.15)
"""Of a picture's width and height, as natural logarithms."""
RULER = 3.0
SPARE_NOISE = 1 << 18


class Jitter(nn.Module):
    """Shifts each sample along its last axis (time, in a spectrogram or a series) and adds noise.

    One channel is appended, a ruler that shifts with the sample. Where the position of something is what
    counts, the network can still read it; where it is not, the network learns to ignore it.
    """

    noise: Tensor | None

    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength
        self.register_buffer("noise", None, persistent=False)

    def forward(self, batch: Tensor) -> Tensor:
        samples = batch.movedim(1, -1)
        length = samples.shape[-2]
        places = torch.arange(length, device=batch.device).expand(batch.shape[0], -1)
        if self.training and self.strength:
            most = min(round(self.strength * MOST_SHIFT * length), length - 1)
            starts = torch.randint(2 * most + 1, (len(batch), 1), device=batch.device)
            samples = self._noisy(_windows(samples, starts, most))
            places = places + (starts - most)
        ruler = RULER * ((2 * places + 1) / length - 1)
        ruler = ruler.view(-1, *[1] * (samples.ndim - 3), length, 1).expand(*samples.shape[:-1], 1)
        return torch.cat([samples, ruler], dim=-1).movedim(-1, 1)

    def _noisy(self, samples: Tensor) -> Tensor:
        # Drawing fresh noise would take a quarter of a step. Stretches of one long draw serve as well.
        if self.noise is None:
            fixed = torch.Generator().manual_seed(0)
            self.noise = torch.randn(samples[0].numel() + SPARE_NOISE, generator=fixed).to(samples.device)
        starts = torch.randint(SPARE_NOISE, (len(samples),), device=samples.device)
        noise = self.noise.unfold(0, samples[0].numel(), 1).index_select(0, starts)
        # Each sample gets its own level, so that clean samples stay familiar too.
        levels = self.strength * MOST_NOISE * torch.rand(len(samples), 1, device=samples.device)
        return samples.flatten(1).addcmul_(noise, levels).view(samples.shape)


class Stretch(Jitter):
    """As `Jitter`, and also stretches a picture both ways, as a slower or a faster mover would."""

    def forward(self, batch: Tensor) -> Tensor:
        if not self.training or not self.strength:
            return super().forward(batch)
        draws = self.strength * (2 * torch.rand(3, len(batch), device=batch.device) - 1)
        maps = batch.new_zeros(len(batch), 2, 3)
        maps[:, 0, 0], maps[:, 1, 1] = (draws[axis].mul(most).exp() for axis, most in enumerate(MOST_STRETCH))
        maps[:, 0, 2] = 2 * MOST_SHIFT * draws[2]
        places = functional.affine_grid(maps, list(batch.shape), align_corners=False)
        warped = functional.grid_sample(batch, places, padding_mode="border", align_corners=False)
        samples = self._noisy(warped.movedim(1, -1).contiguous())
        return torch.cat([samples, RULER * places[..., :1]], dim=-1).movedim(-1, 1)


def _windows(samples: Tensor, starts: Tensor, margin: int) -> Tensor:
    """Each sample, extended by `margin` copies of its edge at both ends, from its own start on."""
    *_, length, channels = samples.shape
    lines = samples.reshape(len(samples), -1, length * channels)
    left, right = (edge.repeat(1, 1, margin) for edge in (lines[..., :channels], lines[..., -channels:]))
    padded = torch.cat([left, lines, right], dim=2)
    firsts = torch.arange(0, padded.numel(), padded.shape[2], device=samples.device).view(len(samples), -1)
    stretches = padded.view(-1).unfold(0, length * channels, 1)
    return stretches.index_select(0, (firsts + starts * channels).view(-1)).view(samples.shape)


class Noise(nn.Module):
    """Adds noise to values in no order, each sample at its own level."""

    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength

    def forward(self, batch: Tensor) -> Tensor:
        if not self.training or not self.strength:
            return batch
        levels = self.strength * MOST_NOISE * torch.rand_like(batch[:, :1])
        return batch.addcmul(torch.randn_like(batch), levels)


class Dropout(nn.Module):
    """As `nn.Dropout`, whose random draw is three times slower on a processor."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.keep = 1 - share

    def forward(self, batch: Tensor) -> Tensor:
        if not self.training or self.keep == 1:
            return batch
        return batch * torch.rand_like(batch).lt_(self.keep).div_(self.keep)
