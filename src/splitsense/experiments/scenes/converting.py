"""`spectrogram` and `convert`: raw radar captures to spectrograms, data folders and time-stamped frames."""

import io
import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from splitsense.data.captures.capture import Capture
from splitsense.data.captures.opening import DEEPEST, data_file, find_captures, open_capture
from splitsense.errors import InputError, some
from splitsense.progress import Progress, silent
from splitsense.radio.pictures import picture
from splitsense.radio.spectrogram import Spectrogram, joined
from splitsense.settings.files import flatten
from splitsense.settings.options import PathName
from splitsense.settings.radar import Conversion
from splitsense.storage import file_name, write_bytes

log = logging.getLogger("splitsense")
MAX_SPECTROGRAM_VALUES = 2**26
MAX_FRAMES = 1_000_000
SHORTEST_STRIDE_S = 0.001


@dataclass(frozen=True)
class _Cutting:
    window_s: float
    stride_s: float
    start_s: float


def spectrogram(
    capture: PathName,
    *,
    config: PathName | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> Spectrogram:
    """One capture's `power_db` (velocity × time), `velocity_mps` (approaching is positive) and `time_s`."""
    path = _existing(capture)
    return _whole(_opener(path.parent, config, settings)(path), progress)


def convert(
    captures: PathName,
    out: PathName,
    *,
    config: PathName | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    window_s: float | None = None,
    stride_s: float | None = None,
    start_time: float | str | datetime | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Path]:
    """Write one capture as `.npz` or `.png`, or any number as pictures in a folder. Returns the files.

    With `window_s`, each capture becomes a folder of pictures, named by the time at which each ends.
    """
    path, target = _existing(captures), Path(out).expanduser()
    cutting, single = _cutting(window_s, stride_s, start_time), path.is_file() or bool(data_file(path))
    opened = _opener(path.parent if single else path, config, settings)
    if target.suffix.lower() in (".npz", ".png"):
        if cutting or not single:
            raise InputError(f"--out {out}: several captures, or --window, need a folder to write into.")
        _write_file(target, opened(path), progress)
        return [target]
    if target.is_file() or (target.suffix[1:].isalpha() and not target.is_dir()):
        raise InputError(f"--out {out}: give a .npz file, a .png file or a folder.")
    if single:
        place = target if cutting else target / file_name(device or "") / _stem(path)
        return _write_pictures(opened(path), place, cutting, overwrite, progress)
    if cutting and start_time is not None:
        raise InputError("--start-time is that of one capture. Convert each by itself.")

    written, faults, places = [], [], _places(path, device)
    for done, (source, place) in enumerate(places.items(), 1):
        try:
            written += _write_pictures(opened(source), target / place, cutting, overwrite, silent)
        except InputError as fault:
            # Going on would leave an earlier picture in the data folder, as if it were this capture's.
            if (old := target / (place if cutting else f"{place}.png")).exists():
                raise InputError(f"{fault} An earlier conversion is in {old}.") from fault
            faults.append(fault)
        progress("Captures", done, len(places))
    if len(faults) > len(places) // 10:
        raise InputError(
            f"{len(faults)} of the {len(places)} captures were not converted. The first: {faults[0]}"
        )
    for left_out in faults:
        log.warning("Left out: %s", left_out)
    return written


def _existing(name: PathName) -> Path:
    if not (path := Path(name).expanduser()).exists():
        raise InputError(f"{path} does not exist.")
    return path


def _opener(
    root: Path, config: PathName | None, settings: Mapping[str, Any] | None
) -> Callable[[Path], Capture]:
    overrides, file = flatten(settings or {}, Conversion), _existing(config) if config else None
    return lambda path: open_capture(path, root, file, overrides)


def _stem(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def _cutting(
    window_s: float | None, stride_s: float | None, start: float | str | datetime | None
) -> _Cutting | None:
    if window_s is None:
        if stride_s is not None or start is not None:
            raise InputError("--stride and --start-time need --window.")
        return None
    stride_s = window_s if stride_s is None else stride_s
    if not all(SHORTEST_STRIDE_S <= value < math.inf for value in (window_s, stride_s)):
        raise InputError(
            f"--window and --stride must be {SHORTEST_STRIDE_S} s or more, not {window_s:g} and {stride_s:g}."
        )
    try:
        if isinstance(start, str) and not re.fullmatch(r"\s*[+-]?[\d.]+(e\+?\d+)?\s*", start):
            start = datetime.fromisoformat(start.strip())
        if isinstance(start, datetime) and start.tzinfo is None:
            raise ValueError("it has no time zone")
        start_s = start.timestamp() if isinstance(start, datetime) else float(start or 0)
        if not 0 <= start_s < 1e11:
            raise ValueError("seconds must be from 0 to 1e11")
    except ValueError as error:
        raise InputError(
            f"--start-time {start}: {error}. Give seconds, or a date like 2025-03-01T14:30:00+01:00."
        ) from error
    return _Cutting(window_s, stride_s, start_s)


def _places(folder: Path, device: str | None) -> dict[Path, Path]:
    """Where each capture belongs in a data folder, without its ending."""
    found = {path: path.parent.relative_to(folder) / _stem(path) for path in find_captures(folder)}
    depths = {len(place.parts) for place in found.values()}
    if len(depths) != 1:
        cause = "has captures at different depths" if found else "holds no .bin, .npy or .mat captures"
        raise InputError(f"{folder} {cause}. They belong in <class>/<name> or <device>/<class>/<name>.")
    seen: dict[Path, Path] = {}
    for path, place in found.items():
        if (other := seen.setdefault(place, path)) != path:
            raise InputError(f"{other} and {path} would both become the sample '{place.name}'.")
    if depths == {DEEPEST}:
        if device:
            raise InputError(f"--device {device}: the folders in {folder} name the devices already.")
        return found
    name = device or folder.resolve().name
    if not device and depths == {2}:
        log.info(
            "Taking %s as classes of one radar, '%s'. If they are radars, convert each by itself.",
            some(sorted({place.parts[0] for place in found.values()})),
            name,
        )
    return {path: file_name(name) / place for path, place in found.items()}


def _whole(capture: Capture, progress: Progress) -> Spectrogram:
    receiver, bursts, values = capture.receiver, [], 0
    for first, end in capture.bursts(0, capture.duration_s):
        bursts.append((first, end))
        values += ((end - first - len(receiver.window)) // receiver.hop + 1) * len(receiver.velocity_mps)
        if values > MAX_SPECTROGRAM_VALUES:
            raise InputError(
                f"{capture.path} would give more than {MAX_SPECTROGRAM_VALUES:,} values, the limit. Cut it "
                "with --window, or set a longer spectrogram.hop_s or a lower spectrogram.max_velocity_mps."
            )
    parts = []
    for burst in bursts:
        parts.append(capture.spectrogram(*burst))
        progress("Spectrogram", len(parts), len(bursts))
    return joined(parts)


def _write_file(target: Path, capture: Capture, progress: Progress) -> None:
    result = _whole(capture, progress)
    if target.suffix.lower() == ".npz":
        np.savez(file := io.BytesIO(), **result._asdict())
        write_bytes(target, file.getvalue())
    else:
        from splitsense.report import radar_plots
        from splitsense.report.pages import write_picture

        write_picture(target, lambda: radar_plots.spectrogram(*result, capture.receiver.settings.range_db))


def _write_pictures(
    capture: Capture, place: Path, cutting: _Cutting | None, overwrite: bool, progress: Progress
) -> list[Path]:
    if cutting:
        frames = _frame_ends(capture, cutting)
        files = [place / f"{cutting.start_s + end:.6f}.png" for end in frames]
        stamped = (path for path in place.glob("*.png") if re.fullmatch(r"\d+\.\d{6}", path.stem))
        stale = {path for path in stamped if 0 < float(path.stem) - cutting.start_s <= capture.duration_s}
        stale -= set(files)
        if stale and not overwrite:
            raise InputError(
                f"{place} holds other frames of this time, such as {min(stale).name}. "
                "Choose another --out, or pass --overwrite."
            )
        results = _frames(capture, frames, cutting.window_s)
    else:
        files, stale = [place.with_name(f"{place.name}.png")], set()
        results = iter([_whole(capture, progress)])
    for done, (file, result) in enumerate(zip(files, results, strict=True), 1):
        content = picture(result.power_db, capture.receiver.settings)
        if file.exists() and not overwrite and file.read_bytes() != content:
            raise InputError(f"{file} exists, and differs. Choose another --out, or pass --overwrite.")
        write_bytes(file, content, durable=False)
        progress("Pictures", done, len(files))
    for file in stale:
        file.unlink()
    return files


def _frame_ends(capture: Capture, cutting: _Cutting) -> list[float]:
    count = math.floor((capture.duration_s - cutting.window_s) / cutting.stride_s + 1e-9) + 1
    if count < 1:
        raise InputError(
            f"{capture.path} lasts {capture.duration_s:g} s, less than --window {cutting.window_s:g}."
        )
    if count > MAX_FRAMES:
        raise InputError(f"{capture.path} would give {count:,} frames; the limit is {MAX_FRAMES:,}.")
    ends = [cutting.window_s + index * cutting.stride_s for index in range(count)]
    if not all(any(capture.bursts(end - cutting.window_s, end)) for end in ends):
        raise InputError(
            f"--window {cutting.window_s:g} is too short for {capture.path}: each window must hold a whole "
            "frame of chirps, or spectrogram.window_s if the chirps never pause."
        )
    return ends


def _frames(capture: Capture, ends: list[float], window_s: float) -> Iterator[Spectrogram]:
    """Each from its own window's chirps alone, so that none knows the future."""
    columns = lru_cache(2 * len(list(capture.bursts(0, window_s))) + 2)(capture.spectrogram)
    for end in ends:
        yield joined([columns(*burst) for burst in capture.bursts(end - window_s, end)])
