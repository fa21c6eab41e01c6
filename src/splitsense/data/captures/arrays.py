"""Captures that are arrays already: NumPy and MATLAB files."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from splitsense.data.captures.capture import TIMING, Frames, require, require_small, whole_frames
from splitsense.errors import InputError, extra, some, suggest
from splitsense.settings.radar import CaptureSettings

_ORDER = ("frame", "chirp", "antenna", "sample")
MAX_WHOLE_VALUES = 2**28
"""Of a MATLAB file that cannot be read in parts."""
_SMALLEST = 64
"""MATLAB variables with fewer values are settings, and not the capture."""


class _Stored(NamedTuple):
    shape: tuple[int, ...]
    take: Callable[[tuple[slice, ...]], NDArray[Any]]


def _npy(path: Path) -> _Stored:
    # Mapped anew for each read, so that what has been read does not stay in memory.
    array = np.lib.format.open_memmap(path, "r")
    if array.dtype.kind not in "iufc":
        raise InputError(f"{path} holds {array.dtype}, not numbers.")
    return _Stored(array.shape, lambda part: np.array(np.lib.format.open_memmap(path, "r")[part]))


def _mat(path: Path, variable: str | None) -> _Stored:
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] < 2:
        numeric = ("double", "single", "int16", "uint16", "int32")
        shapes = {name: shape for name, shape, kind in matlab.whosmat(path) if kind in numeric}
        name = _choose(path, shapes, variable)
        if (values := math.prod(shapes[name])) > MAX_WHOLE_VALUES:
            raise InputError(
                f"{path} holds {values:,} values; the limit is {MAX_WHOLE_VALUES:,}. Save it with -v7.3."
            )
        array = matlab.loadmat(path, variable_names=[name])[name]
        return _Stored(array.shape, array.__getitem__)

    # Version 7.3 is HDF5, with the axes reversed and complex numbers as pairs.
    h5py = extra("h5py", "matlab", path)
    with h5py.File(path) as file:
        arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
        shapes = {name: item.shape[::-1] for name, item in arrays.items() if item.dtype.kind in "iufV"}
    name = _choose(path, shapes, variable)

    def take(part: tuple[slice, ...]) -> NDArray[Any]:
        with h5py.File(path) as file:
            values = file[name][part[::-1]].T
        return np.asarray(values["real"] + 1j * values["imag"] if values.dtype.names else values)

    return _Stored(shapes[name], take)


def _choose(path: Path, shapes: Mapping[str, tuple[int, ...]], variable: str | None) -> str:
    if variable:
        if variable not in shapes:
            raise InputError(f"{path} has no array '{variable}'. {suggest(variable, shapes)}")
        return variable
    large = [name for name, shape in shapes.items() if math.prod(shape) >= _SMALLEST]
    if len(large) != 1:
        listed = some((f"{name} {shape}" for name, shape in shapes.items()), 8) or "none"
        raise InputError(f"{path}: set capture.variable to the array that is the capture. It has {listed}.")
    return large[0]


def _axes(path: Path, shape: tuple[int, ...], settings: CaptureSettings, matlab: bool) -> dict[str, int]:
    """Which axis is which, from the sizes that the settings give. Axes of length 1 need no name."""
    long = [axis for axis, size in enumerate(shape) if size > 1]
    if given := settings.axes:
        places = range(len(shape)) if len(given) == len(shape) else long
        named: dict[str, int] = dict(zip(given, places, strict=False))
        fitting = [named] if len(named) == len(places) == len(given) else []
    else:
        fitting = [dict(zip(names, long, strict=True)) for names in itertools.permutations(_ORDER, len(long))]
    fitting = [axes for axes in fitting if _fits({name: shape[at] for name, at in axes.items()}, settings)]
    # Where sizes coincide, samples are the axis that varies fastest in the file, and frames the slowest.
    fastest, slowest = (long[0], long[-1]) if matlab else (long[-1], long[0])
    fitting = [axes for axes in fitting if axes.get("sample") == fastest] or fitting
    fitting = [axes for axes in fitting if axes.get("frame", slowest) == slowest] or fitting
    # An axis is frames or antennas as the settings speak of either. If of both, it stays open.
    if not (settings.frame_interval_s and settings.receivers):
        fitting = [
            axes for axes in fitting if ("frame" in axes) == bool(settings.frame_interval_s)
        ] or fitting
    if len(fitting) != 1:
        sizes = ", ".join(
            f"{key} = {value}"
            for key in ("samples_per_chirp", "chirps_per_frame", "receivers", "transmitters", "axes")
            if (value := getattr(settings, key))
        )
        cause = "can be read in several ways with" if fitting else "does not fit"
        raise InputError(
            f"{path} has the shape {shape}, which {cause} {sizes}. Correct these, or name its axes in "
            "capture.axes, from frame, antenna, chirp and sample."
        )
    return fitting[0]


def _fits(sizes: Mapping[str, int], settings: CaptureSettings) -> bool:
    samples, antennas = sizes.get("sample", 1), sizes.get("antenna", 1)
    if "chirp" not in sizes or samples != (settings.samples_per_chirp or samples):
        return False
    receivers = settings.receivers or antennas
    if "antenna" in sizes and antennas not in (receivers, receivers * settings.transmitters):
        return False
    chirps = settings.chirps_per_frame and settings.chirps_per_frame * _turns(antennas, settings)
    return "frame" not in sizes or sizes["chirp"] == (chirps or sizes["chirp"])


def _turns(antennas: int, settings: CaptureSettings) -> int:
    """How many transmitters take turns along the chirp axis: none, if they are among the antennas."""
    return 1 if antennas == (settings.receivers or 0) * settings.transmitters else settings.transmitters


def _as_rows(stored: _Stored, samples: int) -> _Stored:
    """One long vector, cut into chirps."""
    axis = int(np.argmax(stored.shape))

    def take(part: tuple[slice, ...]) -> NDArray[Any]:
        span = slice(part[0].start * samples, part[0].stop * samples)
        return stored.take(_along(stored.shape, axis, span)).reshape(-1, samples)

    return _Stored((stored.shape[axis] // samples, samples), take)


def _along(shape: Sequence[int], axis: int, span: slice) -> tuple[slice, ...]:
    return tuple(span if index == axis else slice(None) for index in range(len(shape)))


def open_array(path: Path, settings: CaptureSettings) -> tuple[int, Frames]:
    matlab = path.suffix.lower() == ".mat"
    try:
        stored = _mat(path, settings.variable) if matlab else _npy(path)
    except InputError:
        raise
    except Exception as error:  # The readers raise many types for damaged files; all mean the same here.
        raise InputError(f"{path} cannot be read: {error}") from error
    require(path, settings, *TIMING, *([] if settings.axes else ["samples_per_chirp"]))
    values, samples = math.prod(stored.shape), settings.samples_per_chirp
    if values < 2:
        raise InputError(f"{path} holds {values} values.")
    if samples and values == max(stored.shape):
        if values % samples or (settings.receivers or 1) > 1:
            raise InputError(
                f"{path} is one vector of {values:,} values, not one antenna's chirps of {samples}."
            )
        stored, axes = _as_rows(stored, samples), {"chirp": 0, "sample": 1}
    else:
        axes = _axes(path, stored.shape, settings, matlab)
    sizes = {name: stored.shape[axes[name]] if name in axes else 1 for name in _ORDER}
    turns, lead = _turns(sizes["antenna"], settings), "frame" if "frame" in axes else "chirp"
    if sizes["frame"] > 1:
        require(path, settings, "frame_interval_s")
    elif settings.frame_interval_s and lead == "chirp":
        require(path, settings, "chirps_per_frame")
    rows = 1 if lead == "frame" else turns * (settings.chirps_per_frame or 1)
    if lead == "frame" and sizes["chirp"] % turns:
        raise InputError(
            f"{path}: {turns} transmitters cannot take turns in frames of {sizes['chirp']} chirps."
        )
    require_small(path, rows * values // sizes[lead])
    named = [axes[name] for name in _ORDER if name in axes]

    def read(first: int, end: int) -> NDArray[Any]:
        try:
            part = stored.take(_along(stored.shape, axes[lead], slice(first * rows, end * rows)))
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read: {error}") from error
        ordered = np.moveaxis(part, named, range(len(named)))
        return ordered.reshape(end - first, -1, turns * sizes["antenna"], sizes["sample"])

    if lead == "frame":
        return sizes["frame"], read
    # An array is often an excerpt, so the number of frames that were recorded says nothing.
    excerpt = settings.model_copy(update={"frames": 0})
    return whole_frames(path, excerpt, sizes["chirp"], rows, "chirps", f"{turns} transmitters", read), read
