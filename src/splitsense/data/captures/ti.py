"""Texas Instruments radars: the mmWave SDK's .cfg file, and the DCA1000's .bin file (TI report SWRA581)."""

import itertools
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splitsense.data.captures.capture import TIMING, Frames, require, require_small, whole_frames
from splitsense.errors import InputError
from splitsense.settings.radar import CaptureSettings
from splitsense.settings.recipes import Values

_ARGUMENTS = {
    "channelCfg": 2,
    "profileCfg": 11,
    "chirpCfg": 8,
    "frameCfg": 5,
    "adcCfg": 2,
    "adcbufCfg": 4,
    "lvdsStreamCfg": 3,
    "dfeDataOutputMode": 1,
    "bpmCfg": 2,
}
"""The commands that matter here, and the fewest numbers that each has."""
_PLATFORM = re.compile(r"platform\W*[aix]wr(\d\d)", re.IGNORECASE)
_PART = re.compile(r"(.*_Raw_)(\d+)", re.IGNORECASE)
_FIRST_PACKET = (1).to_bytes(4, "little") + (1456).to_bytes(4, "little") + bytes(6)
_Commands = dict[str, list[list[float]]]


def read_config(path: Path) -> Values:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    commands = _commands(path, text)
    if commands["dfeDataOutputMode"] and commands["dfeDataOutputMode"][-1][0] != 1:
        raise InputError(f"{path}: only plain frames (dfeDataOutputMode 1) are supported.")
    for name in ("channelCfg", "profileCfg", "chirpCfg", "frameCfg"):
        if not commands[name]:
            raise InputError(f"{path} has no {name} line. Is it the radar's .cfg file, saved as UTF-8 text?")
    for _, header, content, *_ in commands["lvdsStreamCfg"][-1:]:
        if header or content > 1:
            raise InputError(
                f"{path}: with this lvdsStreamCfg the stream holds more than ADC samples. Record with "
                "lvdsStreamCfg -1 0 1 0."
            )
    values = _timing(path, commands) | {"receivers": int(commands["channelCfg"][-1][0]).bit_count()}
    for bits, form, *_ in commands["adcCfg"][-1:]:
        values |= {"adc_bits": 12 + 2 * bits, "real": form == 0}
    for *_, swap, separate, _ in commands["adcbufCfg"][-1:]:
        # Only the radars with four lanes interleave their antennas.
        values |= {"swap_iq": swap == 1, "lanes": 2 if separate else 4}
    if platform := _PLATFORM.search(text):
        values["lanes"] = 4 if platform[1] in ("12", "14", "22") else 2
    return {f"capture.{key}": value for key, value in values.items()}


def _commands(path: Path, text: str) -> _Commands:
    names = {name.lower(): name for name in _ARGUMENTS}
    commands: _Commands = defaultdict(list)
    for number, line in enumerate(text.splitlines(), 1):
        first, *words = re.split(r"[%#]|//", line)[0].split() or [""]
        if name := names.get(first.lower()):
            try:
                numbers = [float(word) for word in words]
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {error}. Write decimals with a point.") from error
            if len(numbers) < _ARGUMENTS[name] or not np.isfinite(numbers).all():
                raise InputError(
                    f"{path}, line {number}: {name} needs {_ARGUMENTS[name]} or more finite numbers."
                )
            commands[name].append(numbers)
    return commands


def _timing(path: Path, commands: _Commands) -> Values:
    first, last, loops, frames, *rest = commands["frameCfg"][-1]
    if not 0 <= first <= last < 512:
        raise InputError(
            f"{path}: frameCfg takes the chirps {first:g} to {last:g}; they must lie in 0 to 511."
        )
    loop = []
    for index in range(int(first), int(last) + 1):
        if not (found := [row[2:8] for row in commands["chirpCfg"] if row[0] <= index <= row[1]]):
            raise InputError(f"{path}: frameCfg uses chirp {index}, which no chirpCfg defines.")
        loop.append(found[-1])
    profiles = [row for row in commands["profileCfg"] if row[0] == loop[0][0]]
    if not profiles or any(chirp[0] != loop[0][0] or any(chirp[1:5]) for chirp in loop):
        raise InputError(
            f"{path}: a frame's chirps must all follow one defined profileCfg, without variations."
        )
    _, start_ghz, idle_us, adc_start_us, ramp_us, _, _, mhz_per_us, _, samples, ksps, *_ = profiles[-1]
    if mhz_per_us <= 0 or ksps <= 0:
        raise InputError(
            f"{path}: profileCfg needs a slope and a sampling rate above 0, not {mhz_per_us:g} and {ksps:g}."
        )
    coded = any(row[1] for row in commands["bpmCfg"])
    turns = len(loop) if coded or any(chirp != loop[0] for chirp in loop) else 1
    return {
        "carrier_hz": start_ghz * 1e9 + mhz_per_us * adc_start_us * 1e6,
        "sweep_hz": mhz_per_us * 1e9 * samples / ksps,
        "chirp_interval_s": turns * (idle_us + ramp_us) * 1e-6,
        # Newer versions of the SDK put the number of samples before the period.
        "frame_interval_s": rest[len(rest) >= 4] * 1e-3,
        "samples_per_chirp": samples,
        "chirps_per_frame": loops * len(loop) / turns,
        "transmitters": turns,
        "frames": frames,
    }


def is_later_part(path: Path) -> bool:
    """The DCA1000 continues `NAME_Raw_0.bin` in `NAME_Raw_1.bin`, in the middle of a frame."""
    match = _PART.fullmatch(path.stem)
    return bool(match and int(match[2]) and path.suffix.lower() == ".bin")


def unpack(words: NDArray[np.int16], lanes: int, real: bool, antennas: int, samples: int) -> NDArray[Any]:
    """Chirps × antennas × samples."""
    values: NDArray[Any] = words
    if not real:
        pairs, values = (
            words.reshape(-1, 2, lanes),
            np.empty((len(words) // (2 * lanes), lanes), np.complex64),
        )
        for lane in range(lanes):
            values.real[:, lane], values.imag[:, lane] = pairs[:, 0, lane], pairs[:, 1, lane]
    return (
        values.reshape(-1, antennas, samples) if lanes == 2 else values.reshape(-1, samples, 4).swapaxes(1, 2)
    )


def open_bin(path: Path, settings: CaptureSettings) -> tuple[int, Frames]:
    require(
        path,
        settings,
        *TIMING,
        "frame_interval_s",
        "samples_per_chirp",
        "chirps_per_frame",
        "receivers",
        "lanes",
    )
    samples, chirps, lanes = settings.samples_per_chirp, settings.chirps_per_frame, settings.lanes
    assert samples and chirps and lanes and settings.receivers
    if is_later_part(path):
        raise InputError(f"{path} continues another file. Give the one that ends in _Raw_0.bin.")
    if lanes == 2 and samples % 2 and not settings.real:
        raise InputError(f"{path}: two lanes carry samples in pairs, but the settings say {samples} a chirp.")
    files = [path]
    if (match := _PART.fullmatch(path.stem)) and match[2] == "0":
        files += itertools.takewhile(
            Path.exists, (path.with_stem(f"{match[1]}{k}") for k in itertools.count(1))
        )
    with path.open("rb") as file:
        if file.read(len(_FIRST_PACKET)) == _FIRST_PACKET:
            raise InputError(
                f"{path} still has its packet headers. Run TI's packet reorder tool on it first."
            )
    sizes = [file.stat().st_size for file in files]
    # Four lanes are always written; those of unused antennas hold zeros.
    antennas, sample_bytes = 4 if lanes == 4 else settings.receivers, 2 if settings.real else 4
    require_small(path, chirps * settings.transmitters * antennas * samples)
    frame_bytes = chirps * settings.transmitters * antennas * samples * sample_bytes

    def read(first: int, end: int) -> NDArray[Any]:
        pieces, start, stop = [], first * frame_bytes, end * frame_bytes
        for file, size in zip(files, sizes, strict=True):
            if (count := min(stop, size) - max(start, 0)) > 0:
                pieces.append(np.fromfile(file, np.uint8, count, offset=max(start, 0)))
            start, stop = start - size, stop - size
        words = np.concatenate(pieces).view("<i2")
        if unused := 16 - settings.adc_bits:
            words = (words << unused) >> unused
        return unpack(words, lanes, settings.real, antennas, samples).reshape(
            end - first, chirps, -1, samples
        )

    layout = f"{chirps * settings.transmitters} chirps × {antennas} antennas × {samples} samples"
    layout += f" × {sample_bytes} bytes"
    return whole_frames(path, settings, sum(sizes), frame_bytes, "bytes", layout, read), read
