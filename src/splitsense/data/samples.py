"""One sample, from a file or an array to the layout that an encoder takes."""

import math
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from splitsense.data.records import Source, Unusable
from splitsense.errors import some

Array = NDArray[Any]
SUFFIXES = {"csv", "npy", "png", "jpg", "jpeg", "bmp", "tif", "tiff", "webp", "gif", "pgm", "ppm"}
MAX_VALUES = 2**26
MAX_SERIES_CHANNELS = 16
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")


class Timing(msgspec.Struct, frozen=True):
    """How samples are cut from a device's recordings."""

    interval_s: float
    """From one reading to the next."""
    step_s: float
    """From one point of a sample to the next."""
    gap_s: float
    look_back_s: float | None
    """Without one, a sample is a whole recording."""
    columns: tuple[str, ...]
    frame: "Form | None"


class Form(msgspec.Struct, frozen=True):
    """What a device's samples are like, and what they are turned into."""

    picture: bool
    native_shape: tuple[int, ...]
    native_type: str
    shape: tuple[int, ...]
    """(values), (time, channels), (height, width, channels) or (time, height, width, channels)."""
    timing: Timing | None = None

    @property
    def depth(self) -> bool:
        """Whether zero is no reading, as in a 16-bit depth picture."""
        return (
            bool(self.timing.frame and self.timing.frame.depth)
            if self.timing
            else self.picture and self.native_type == "uint16"
        )

    @property
    def dtype(self) -> str:
        return "uint8" if self.picture and self.native_type == "uint8" else "float32"

    def __str__(self) -> str:
        if timing := self.timing:
            each = timing.frame or some(timing.columns, 6)
            return (
                f"{each}; {1 / timing.interval_s:.4g} readings a second, up to {self.shape[0]:,} in a sample"
            )
        native, used = ("×".join(map(str, shape)) or "1" for shape in (self.native_shape, self.shape))
        resized = math.prod(self.native_shape) != math.prod(self.shape)
        kind = "pictures" if self.picture else "arrays"
        return f"{self.native_type} {kind} of {native}" + (f", used as {used}" if resized else "")


def read(source: Source) -> Array:
    """The sample as stored. A picture comes back as height x width, with a third axis if in colour."""
    try:
        if not isinstance(source, str | PathLike):
            array = np.asarray(source() if callable(source) else source)
        elif not _is_array_file(source):
            return _read_picture(source)
        elif Path(source).stat().st_size > 16 * MAX_VALUES:
            raise Unusable(f"too large: the limit is {MAX_VALUES:,} values")
        else:
            with Path(source).open("rb") as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
    except Unusable:
        raise
    except (MemoryError, Image.DecompressionBombError) as error:
        raise Unusable(f"too large: the limit is {MAX_VALUES:,} values") from error
    except Exception as error:  # Decoders raise many types for damaged files; all mean the same here.
        raise Unusable(f"unreadable: {error}") from error
    if array.dtype.kind not in "buifc" or not 0 < array.size <= MAX_VALUES:
        raise Unusable(
            f"not usable: {array.size:,} values of type {array.dtype}; 1 to {MAX_VALUES:,} numbers are"
        )
    return array.squeeze()


def _is_array_file(source: Source) -> bool:
    return not isinstance(source, str | PathLike) or str(source)[-4:].lower() == ".npy"


def _read_picture(path: str | PathLike[str]) -> Array:
    with Image.open(path, formats=_FORMATS) as picture:
        if picture.width * picture.height > MAX_VALUES:
            raise Unusable(f"too large: {picture.width}×{picture.height}; the limit is {MAX_VALUES:,} pixels")
        if picture.mode.startswith("I"):
            values = np.asarray(picture)
            if picture.mode == "I" and not 0 <= values.min() <= values.max() < 2**16:
                raise Unusable("not usable: its values do not lie in 0 to 65,535. Save it as .npy")
            return values.astype(np.uint16)
        if picture.mode in ("L", "RGB", "F"):
            return np.asarray(picture)
        return np.asarray(picture.convert("L" if picture.mode in ("1", "LA") else "RGB"))


def usual_form(sources: Sequence[Source], max_pixels: int, picture_size: tuple[int, int] | None) -> Form:
    """The form that most of these samples have."""
    faults = []
    seen: Counter[tuple[bool, tuple[int, ...], str]] = Counter()
    for source in sources:
        try:
            array = read(source)
        except Unusable as fault:
            faults.append(fault)
            continue
        rgb = array.dtype == np.uint8 and array.ndim == 3 and array.shape[2] == 3
        seen[rgb or not _is_array_file(source), array.shape, array.dtype.name] += 1
    if not seen:
        raise faults[0]
    picture, native, dtype = max(seen, key=lambda kind: (seen[kind], kind))
    if picture:
        # A few colour pictures among grey ones must not lose their colour.
        if dtype == "uint8" and any(len(shape) == 3 for _, shape, _ in seen):
            native = (*native[:2], 3)
        shape = (*native, 1)[:3]
    else:
        shape = channels_last(np.broadcast_to(np.zeros((), dtype), native)).shape
    if picture_size:
        shape = (*picture_size, shape[2] if len(shape) == 3 else 1)
    elif len(shape) == 3 and shape[0] * shape[1] > max_pixels:
        shrink = math.sqrt(max_pixels / (shape[0] * shape[1]))
        shape = (max(1, round(shape[0] * shrink)), max(1, round(shape[1] * shrink)), shape[2])
    return Form(picture, native, dtype, shape)


def load(source: Source, form: Form) -> Array:
    """The sample in the device's form."""
    array = read(source)
    if form.picture:
        array = _as_picture(array, form)
    elif array.shape != form.native_shape:
        raise Unusable(f"wrong shape: {array.shape}, where this device's samples are {form.native_shape}")
    elif (array.dtype.kind == "c") != form.native_type.startswith("complex"):
        raise Unusable(f"wrong type: {array.dtype}, where this device's samples are {form.native_type}")
    else:
        array = channels_last(array)
    if form.dtype == "float32":
        with np.errstate(over="ignore"):
            array = array.astype(np.float32, copy=False)
        if not (finite := np.isfinite(array)).all():
            raise Unusable(f"non-finite values: {array.size - int(finite.sum())} are NaN or infinite")
    if array.shape != form.shape:
        grid = array if array.ndim == 3 else np.atleast_2d(array.T)[..., None]
        array = _resize(grid, form.shape, holes=form.depth)
    return array


def _as_picture(array: Array, form: Form) -> Array:
    """Bring grey and colour, and 8 and 16 bits, to what the device's other pictures have."""
    depths = {"uint8": 255, "uint16": 65535}
    same_scale = array.dtype.name == form.native_type
    if array.shape[2:] not in ((), (3,)) or array.ndim < 2:
        raise Unusable(f"wrong shape: {array.shape}, where this device has pictures")
    if not same_scale and not {array.dtype.name, form.native_type} <= depths.keys():
        raise Unusable(f"wrong type: {array.dtype}, where this device's pictures are {form.native_type}")
    scale = 1.0 if same_scale else depths[form.native_type] / depths[array.dtype.name]
    if array.ndim == 3 and form.shape[2] == 1:
        array = array.mean(axis=2)
    if scale != 1 or array.dtype.name != form.native_type:
        array = np.rint(array * scale).astype(form.native_type)
    return array if array.ndim == 3 else np.repeat(array[..., None], form.shape[2], axis=2)


def channels_last(array: Array) -> Array:
    """Guess an array's channel axis from its shape. Complex numbers take two channels."""
    if array.ndim <= 1:
        array = array.reshape(-1, 1) if array.dtype.kind == "c" else array.reshape(-1)
    elif array.ndim == 2:
        short, long = sorted(array.shape)
        if short > MAX_SERIES_CHANNELS or long < 4 * short:
            array = array[..., None]
        elif array.shape[0] == short:
            array = array.T
    elif array.ndim > 3 or array.shape[0] <= array.shape[2]:
        array = np.moveaxis(array.reshape(-1, *array.shape[-2:]), 0, -1)
    return np.concatenate([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


def _resize(grid: Array, shape: tuple[int, ...], holes: bool) -> Array:
    def scaled(plane: Array) -> Array:
        return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))

    if grid.dtype == np.uint8 and grid.shape[2] == 3:
        return scaled(grid)
    resized = np.stack([scaled(grid[..., channel]) for channel in range(grid.shape[2])], axis=-1)
    if holes:
        # In a 16-bit depth picture zero is no reading, and must not be averaged into distances.
        share = scaled((grid[..., 0] > 0).astype(np.float32))[..., None]
        resized = np.where(share > 0.5, resized / np.maximum(share, 0.5), np.float32(0))
    return resized
