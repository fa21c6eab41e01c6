"""A capture of any make, as bursts of evenly spaced pulses."""

import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splitsense.errors import InputError
from splitsense.radio.spectrogram import Chirps, Receiver, Spectrogram
from splitsense.settings.radar import LIGHT_MPS, CaptureSettings, SpectrogramSettings
from splitsense.settings.scene import SHORTEST_WINDOW

log = logging.getLogger("splitsense")
Frames = Callable[[int, int], NDArray[Any]]
"""Reads the frames from one number up to another: frames × chirps × antennas × samples."""

TIMING = ("carrier_hz", "sweep_hz", "chirp_interval_s")
BLOCK_S = 1.0
BLOCK_VALUES = 1 << 22
MAX_BURST_VALUES = 1 << 26
LEAST_LIKENESS = 0.8


def require(path: Path, settings: CaptureSettings, *names: str) -> None:
    if lacking := [f"capture.{name}" for name in names if getattr(settings, name) is None]:
        raise InputError(
            f"{path} cannot be read without {', '.join(lacking)}. Pass --config a TI .cfg file or a .toml "
            "file, or give each with --set."
        )


def require_small(path: Path, values: int) -> None:
    if values > MAX_BURST_VALUES:
        raise InputError(
            f"{path}: one frame or window has {values:,} values; the limit is {MAX_BURST_VALUES:,}."
        )


def whole_frames(
    path: Path, settings: CaptureSettings, size: int, frame_size: int, unit: str, layout: str, read: Frames
) -> int:
    """How many frames there are. A size that does not fit is a recording cut short, or the wrong settings."""
    frames, spare = divmod(size, frame_size)
    if frames and not spare and settings.frames in (0, frames):
        return frames
    found = f"{path} holds {size:,} {unit}: {frames:,} frames of {frame_size:,} ({layout})"
    found += f" and {spare:,} {unit} over" if spare else ""
    found += f", where the settings promise {settings.frames:,} frames" if settings.frames else ""
    # Exactly a half, a third or a quarter points to the wrong number of antennas or chirps.
    if frames > settings.frames > 0 or (
        frames and not spare and settings.frames in (2 * frames, 3 * frames, 4 * frames)
    ):
        raise InputError(f"{found}. If the size of a frame is right, set capture.frames = 0.")
    if not frames or _likeness(read(0, min(frames, 8))) < LEAST_LIKENESS:
        raise InputError(f"{found}. These settings are not the ones that it was recorded with.")
    log.warning("%s. Taking it as cut short, and using the whole frames; check their size.", found)
    return frames


def _likeness(frames: NDArray[Any]) -> float:
    """How much each chirp resembles the next. Near 1 where the layout is right, since rooms stand still."""
    chirps = frames.reshape(-1, *frames.shape[2:]).astype(np.complex64)
    chirps -= chirps.mean(-1, keepdims=True)
    return float(abs(np.vdot(chirps[1:], chirps[:-1])) / (np.vdot(chirps[1:], chirps[1:]).real or 1))


class Capture:
    def __init__(
        self, path: Path, settings: CaptureSettings, frames: int, read: Frames, wanted: SpectrogramSettings
    ) -> None:
        assert settings.carrier_hz and settings.chirp_interval_s and settings.sweep_hz is not None
        self.path, self._read, self._swap = path, read, settings.swap_iq
        _, per_frame, antennas, samples = (first := read(0, 1)).shape
        self._per_frame: int = per_frame
        if samples < 8 and not np.iscomplexobj(first):
            raise InputError(f"{path} has real values and {samples} a chirp, so its Doppler has no sign.")
        if wanted.declutter == "svd" and (samples == 1 or not np.iscomplexobj(first)):
            raise InputError(f"{path}: spectrogram.declutter = 'svd' needs chirps of complex samples.")
        interval_s = settings.chirp_interval_s
        self._frame_s: float = settings.frame_interval_s or self._per_frame * interval_s
        self._continuous = frames == 1 or self._frame_s - self._per_frame * interval_s < 0.01 * interval_s
        # A frame too short for a spectrum is one pulse, and its chirps add up as antennas do.
        self._folded = not self._continuous and self._per_frame < SHORTEST_WINDOW
        if self._folded:
            antennas, self._per_frame, interval_s = antennas * self._per_frame, 1, self._frame_s
            self._continuous = True
            if per_frame > 1:
                log.warning(
                    "%s has only %d chirps a frame, so Doppler is taken from frame to frame.", path, per_frame
                )
        elif frames == 1:
            self._frame_s = self._per_frame * interval_s
        self.pulses: int = frames * self._per_frame
        self._pulse_values = antennas * samples
        if self.pulses < SHORTEST_WINDOW:
            raise InputError(f"{path} has {self.pulses} chirps; a spectrum needs {SHORTEST_WINDOW} or more.")
        wavelength_m = LIGHT_MPS / (settings.carrier_hz + settings.sweep_hz / 2)
        burst = self.pulses if self._continuous else self._per_frame
        self.receiver = Receiver(wanted, interval_s, wavelength_m, settings.sweep_hz, burst)
        require_small(path, len(self.receiver.window) * self._pulse_values)

    @property
    def duration_s(self) -> float:
        return self.time_s(self.pulses - 1) + self.receiver.pulse_interval_s

    def time_s(self, pulse: int) -> float:
        frame, within = divmod(pulse, self._per_frame)
        return frame * self._frame_s + within * self.receiver.pulse_interval_s

    def _pulses_before(self, time_s: float) -> int:
        frame = math.floor(time_s / self._frame_s + 1e-9)
        within = math.ceil((time_s - frame * self._frame_s) / self.receiver.pulse_interval_s - 1e-6)
        return min(self.pulses, frame * self._per_frame + min(within, self._per_frame))

    def bursts(self, start_s: float, end_s: float) -> Iterator[tuple[int, int]]:
        """The first pulse and the end of each stretch in this time that is processed as one."""
        first, end = self._pulses_before(start_s), self._pulses_before(end_s)
        if not self._continuous:
            for frame in range(math.ceil(first / self._per_frame), end // self._per_frame):
                yield frame * self._per_frame, (frame + 1) * self._per_frame
            return
        # Blocks overlap so that their columns follow each other evenly.
        window, hop = len(self.receiver.window), self.receiver.hop
        most = min(BLOCK_S / self.receiver.pulse_interval_s, BLOCK_VALUES / self._pulse_values)
        columns = max(0, (end - first - window) // hop + 1)
        blocks = min(columns, math.ceil(columns * hop / max(most, window)))
        for block in range(blocks):
            low, high = (columns * edge // blocks for edge in (block, block + 1))
            yield first + low * hop, first + (high - 1) * hop + window

    def chirps(self, first: int, end: int) -> Chirps:
        frame, skipped = divmod(first, self._per_frame)
        frames = self._read(frame, math.ceil(end / self._per_frame))
        pulses = frames.reshape(len(frames) * self._per_frame, -1, frames.shape[-1])[skipped:][: end - first]
        chirps = pulses.swapaxes(0, 1).astype(
            np.complex64 if np.iscomplexobj(pulses) else np.float32, order="C"
        )
        if frames.dtype.kind in "fc" and not np.isfinite(chirps).all():
            raise InputError(f"{self.path} holds NaN or infinite values near {self.time_s(first):.3f} s.")
        # Swapping I and Q conjugates the signal. Without a sweep, the phase rises on approach.
        return chirps.conj() if self._swap != (chirps.shape[-1] == 1) else chirps

    def spectrogram(self, first: int, end: int) -> Spectrogram:
        return self.receiver.spectrogram(self.chirps(first, end), self.time_s(first))
