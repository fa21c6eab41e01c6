"""Each party as one function of tensors, which is what a graph can hold.

A running party does the work around its network in NumPy and Pillow. Here the same is done in PyTorch.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from splitsense.data.samples import Form, channels_last
from splitsense.learning.objective import Objective
from splitsense.models.deciders import Decider
from splitsense.models.timed import Summarised
from splitsense.protocol.codecs import FixedRange, Floats, SampleRange

PILLOW_STEPS = 2**22
"""Pillow resizes 8-bit pictures with weights in so many steps."""
PortableCodec = Floats | FixedRange | SampleRange


class Resizing(nn.Module):
    """Pillow's bilinear resize. ONNX's own does not round between its two passes as Pillow does."""

    across: Tensor
    down: Tensor

    def __init__(self, native: tuple[int, ...], wanted: tuple[int, ...], rounded: bool) -> None:
        super().__init__()
        self.rounded = rounded
        for name, old, new in zip(("down", "across"), native, wanted, strict=False):
            centres = (torch.arange(new, dtype=torch.float64) + 0.5) * (old / new)
            distances = (torch.arange(old, dtype=torch.float64)[:, None] + 0.5 - centres).abs()
            weights = (1 - distances / max(1, old / new)).clamp_min(0)
            weights /= weights.sum(0)
            if rounded:
                weights = (weights * PILLOW_STEPS + 0.5).floor() / PILLOW_STEPS
            self.register_buffer(name, weights.float())

    def forward(self, pictures: Tensor) -> Tensor:
        planes = pictures.movedim(-1, 1)
        for weights in (self.across, self.down):
            # In 32 bits, a sum would now and then be rounded to the other grey level.
            planes = (planes.double() @ weights.double()).mT
            planes = (planes + 0.5).floor() if self.rounded else planes
        return planes.float().movedim(1, -1)


class Loading(nn.Module):
    """`samples.load`, for a batch of pictures or arrays in the device's usual shape."""

    def __init__(self, form: Form) -> None:
        super().__init__()
        self.form, self.complex = form, form.native_type.startswith("complex")
        self.native_shape = (*form.native_shape, 2) if self.complex else form.native_shape
        self.native_type = form.native_type if form.picture else "float32"
        native = np.empty(form.native_shape, bool)
        laid = np.atleast_3d(native) if form.picture else channels_last(native)
        self.moved = not laid.flags.c_contiguous
        self.laid = (*laid.shape, 1) if self.complex and laid.ndim == 1 else laid.shape
        shape = (*self.laid[:-1], self.laid[-1] * (1 + self.complex))
        self.grid = shape if len(shape) == 3 else (1, *shape[::-1], 1)[-3:]
        self.resizing = (
            None if shape == form.shape else Resizing(self.grid, form.shape, form.dtype == "uint8")
        )

    def forward(self, batch: Tensor) -> Tensor:
        parts = batch.unbind(-1) if self.complex else [batch.float()]
        batch = torch.cat([self._laid_out(part) for part in parts], -1)
        if self.resizing is None:
            return batch
        grid = (batch.mT if batch.ndim == 3 else batch).reshape(-1, *self.grid)
        resized: Tensor = self.resizing(grid)
        if not self.form.depth:
            return resized
        share = self.resizing((grid > 0).float())
        return torch.where(share > 0.5, resized / share.clamp_min(0.5), 0.0)

    def _laid_out(self, batch: Tensor) -> Tensor:
        if self.moved:
            return batch.reshape(-1, self.laid[-1], *self.laid[:-1]).movedim(1, -1)
        return batch.reshape(-1, *self.laid)


def _held(series: Tensor, padded: bool) -> Tensor:
    """A missing value becomes the one before it, or else the first. Rows that pad the end stay NaN."""
    read, points = ~series.isnan(), series.shape[1]
    # ONNX has no running maximum, so the places of the readings are sorted to the front and counted.
    places = torch.where(read, torch.arange(points)[:, None], points - 1).sort(1).values
    held = series.gather(1, places.gather(1, (read.long().cumsum(1) - 1).clamp_min(0)))
    if not padded:
        return held
    counts = read.long().sum(2, keepdim=True)
    still_to_come = counts.sum(1, keepdim=True) - counts.cumsum(1) + counts
    return torch.where(still_to_come > 0, held, series)


def _as_decoded(values: Tensor, codec: PortableCodec) -> Tensor:
    if isinstance(codec, Floats):
        limit = torch.finfo(torch.float16).max
        return values.clamp(-limit, limit).half().float() if codec.dtype == np.float16 else values

    def nearest(unit: Tensor) -> Tensor:
        top: int = codec.top
        return (unit * top + 0.5).clamp(0, top).floor() / top

    if isinstance(codec, FixedRange):
        return nearest((values + 1) / 2) * 2 - 1
    axes = list(range(1, values.ndim))
    low = values.amin(axes, keepdim=True)
    span = values.amax(axes, keepdim=True) - low
    return nearest((values - low) / torch.where(span > 0, span, 1.0)) * span + low


class PortableDevice(nn.Module):
    """From raw samples to their codes, as the coordinator would decode them."""

    sample_mean: Tensor
    sample_deviation: Tensor

    def __init__(
        self, form: Form, scaling: Mapping[str, Tensor], encoder: nn.Module, codec: PortableCodec
    ) -> None:
        super().__init__()
        self.form, self.encoder, self.codec = form, encoder, codec
        each = form.timing.frame if form.timing else form
        self.loading = Loading(each) if each else None
        # The exporter names values after their operations, and fails on a buffer called `mean`.
        for name in ("mean", "deviation"):
            self.register_buffer(f"sample_{name}", scaling[name])

    def examples(self) -> dict[str, Tensor]:
        """A batch of two for each input."""
        if self.loading is None:
            return {"sample": torch.zeros(2, *self.form.shape, dtype=self.sample_mean.dtype)}
        points = self.form.shape[:1] if self.form.timing else ()
        shape = (2, *points, *self.loading.native_shape)
        found = {"sample": torch.from_numpy(np.zeros(shape, self.loading.native_type))}
        return found | {"ages_s": torch.zeros(2, *points)} if len(self.form.shape) == 4 else found

    def forward(self, sample: Tensor, ages_s: Tensor | None = None) -> Tensor:
        form = self.form
        if self.loading:
            sample = self.loading(sample.flatten(0, 1) if form.timing else sample)
        if ages_s is not None:
            frames = sample.reshape(-1, *form.shape[:-1], form.shape[-1] - 1)
            frames = torch.where(frames == 0, torch.nan, frames) if form.depth else frames
            sample = torch.cat([frames, ages_s[..., None, None, None].expand_as(frames[..., :1])], -1)
        elif form.timing:
            sample = _held(sample.reshape(-1, *form.shape), padded=form.timing.look_back_s is None)
        scaled = ((sample - self.sample_mean) / self.sample_deviation).float().movedim(-1, 1)
        if form.timing and not isinstance(self.encoder, Summarised):
            scaled = scaled.nan_to_num()
        return _as_decoded(self.encoder(scaled), self.codec)


class PortableCoordinator(nn.Module):
    """From the devices' codes and `present` to class probabilities, or to values in the labels' unit."""

    prior: Tensor
    deviation: Tensor

    def __init__(self, decider: Decider, objective: Objective) -> None:
        super().__init__()
        self.decider, self.classifies = decider, bool(objective.classes)
        prior = [*objective.prior, *objective.bounds]
        self.outputs = (
            ["probabilities"] if self.classifies else ["prediction", "lower", "upper"][: len(prior)]
        )
        # A value far from zero, such as a latitude, would lose its last digits in 32 bits.
        dtype = torch.float32 if self.classifies else torch.float64
        self.register_buffer("prior", torch.tensor(prior, dtype=dtype))
        self.register_buffer("deviation", torch.tensor([objective.deviation], dtype=dtype))

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        *codes, present = inputs
        heard = present > 0
        codes = [
            torch.where(heard[:, index].view(-1, *[1] * (code.ndim - 1)), code, 0.0)
            for index, code in enumerate(codes)
        ]
        outputs, anyone = self.decider.predict(codes, present), present.sum(1, keepdim=True) > 0
        if self.classifies:
            return torch.where(anyone, outputs.softmax(1), self.prior)
        if len(self.outputs) > 1:
            outputs = torch.cat([outputs, self.decider.bounds(codes, present)], 1)
        return torch.where(anyone, outputs.double() * self.deviation + self.prior[0], self.prior).unbind(1)
