"""Recorded motion: a BVH file, on our body."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import butter, sosfiltfilt
from scipy.spatial.transform import Rotation

from splitsense.errors import InputError, extra, some
from splitsense.radio import Reals
from splitsense.world import body
from splitsense.world.body import Joint, both

MAX_FILE_BYTES = 256 << 20
MAX_JOINTS, MAX_DEPTH = 1000, 100
MAX_POSES = 10_000_000
"""Joints times frames."""
FEWEST_FRAMES = 10
SMOOTH_HZ = 12.0
"""Above this a recording holds more marker jitter than motion."""
_END = "END-OF-FILE"
_RIGGING = re.compile(r"roll|twist|(?<![a-z])ik|pole|target|ctrl", re.IGNORECASE)


class _Bone(NamedTuple):
    name: str
    ancestors: tuple["_Bone", ...]
    """The nearest first."""
    rest: Reals
    places: Reals
    """Frames × 3."""


@dataclass(frozen=True)
class Clip:
    name: str
    frame_s: float
    frames: Reals
    """Poses in heights, with the lowest point on the floor."""

    @property
    def duration_s(self) -> float:
        return (len(self.frames) - 1) * self.frame_s

    def poses(self, times_s: Reals) -> Reals:
        """By cubic splines, since a kink in position would be a streak in Doppler."""
        first = max(0, int(times_s[0] / self.frame_s) - 4)
        near = self.frames[first : int(times_s[-1] / self.frame_s) + 6]
        return np.asarray(CubicSpline((first + np.arange(len(near))) * self.frame_s, near)(times_s))


def read_clip(path: Path, up: str | None = None) -> Clip:
    """Units do not matter: the body is scaled by the length of its legs."""
    bones, frame_s = _read(path)
    chosen = _canonical(path, bones)
    frames = np.stack([bone.places for bone in chosen], axis=1)
    leg = sum(
        np.linalg.norm(frames[:, both(a)] - frames[:, both(b)], axis=-1).mean()
        for a, b in ((Joint.HIP, Joint.KNEE), (Joint.KNEE, Joint.ANKLE))
    )
    if leg <= 0:
        raise InputError(f"{path} has legs of no length.")
    frames = _without_calibration(frames * ((body.THIGH + body.SHANK) / leg))
    if (up or _up_axis(path, frames, chosen[Joint.CHIN].rest - chosen[Joint.ANKLE].rest)) == "y":
        frames = frames[..., [2, 0, 1]]
    _complete(frames)
    low_pass = butter(4, min(SMOOTH_HZ, 0.4 / frame_s), fs=1 / frame_s, output="sos")
    frames = sosfiltfilt(low_pass, frames, axis=0, padlen=min(len(frames) - 1, 30))
    frames[..., 2] -= np.percentile(frames[..., 2].min(1), 10)
    return Clip(path.name, frame_s, frames)


def _read(path: Path) -> tuple[list[_Bone], float]:
    bvhio = extra("bvhio", "mocap", path)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    # At the end of a file that was cut short, bvhio waits for ever. A last line that fits nowhere stops it.
    text = f"{path.read_text(encoding='utf-8-sig', errors='replace')}\n{_END}\n"
    _require_small(path, text)
    with TemporaryDirectory() as folder:
        (copy := Path(folder, "clip.bvh")).write_text(text, encoding="ascii", errors="replace")
        try:
            file = bvhio.readAsBvh(str(copy))
        except (SyntaxError, ValueError, IndexError, RecursionError) as error:
            short = isinstance(error, IndexError) or _END in (getattr(error, "text", None) or "")
            cause = "it ends early, or a line is incomplete" if short else getattr(error, "msg", error)
            raise InputError(f"{path} cannot be read as BVH: {cause}.") from error
    if file.FrameCount < FEWEST_FRAMES or not 0.0005 <= file.FrameTime <= 0.1:
        raise InputError(
            f"{path} has {file.FrameCount} frames of {file.FrameTime:g} s; it needs {FEWEST_FRAMES} or more, "
            "at 10 to 2,000 a second."
        )
    origin = _Bone("", (), np.zeros(3), np.zeros((file.FrameCount, 3)))
    try:
        return list(_descend(file.Root, origin, Rotation.identity(file.FrameCount))), file.FrameTime
    except ValueError as error:
        raise InputError(f"{path} holds values that are not finite.") from error


def _require_small(path: Path, text: str) -> None:
    frames = re.search(r"Frames:\s+(\d{1,30})", text)
    joints = text.count("JOINT") + 1
    depth = max(accumulate(1 if brace[0] == "{" else -1 for brace in re.finditer("[{}]", text)), default=0)
    for count, what, most in (
        (joints, "joints", MAX_JOINTS),
        (depth, "joints in one chain", MAX_DEPTH),
        (joints * int(frames[1] if frames else 0), "joints × frames", MAX_POSES),
    ):
        if count > most:
            raise InputError(f"{path} has {count:,} {what}; the limit is {most:,}.")


def _descend(joint: Any, parent: _Bone, turn: Rotation) -> Iterator[_Bone]:
    """Forward kinematics. Each end site is a bone without a name."""
    offsets = np.asarray_chkfinite([tuple(key.Position) for key in joint.Keyframes])
    rest, end = np.asarray_chkfinite([tuple(joint.Offset), tuple(joint.EndSite)])
    ancestors = parent.ancestors if _RIGGING.search(parent.name) else (parent, *parent.ancestors)
    bone = _Bone(joint.Name, ancestors, parent.rest + rest, parent.places + turn.apply(offsets))
    yield bone
    turn = turn * Rotation.from_quat(
        [(q.x, q.y, q.z, q.w) for q in (key.Rotation for key in joint.Keyframes)]
    )
    for child in joint.Children:
        yield from _descend(child, bone, turn)
    if not joint.Children:
        yield _Bone("", (bone, *ancestors), bone.rest + end, bone.places + turn.apply(end))


def _canonical(path: Path, bones: list[_Bone]) -> list[_Bone]:
    """Our joints. Exporters agree on the words for head, hand and foot; the rest follows from the tree."""

    def named(words: str, count: int, depth: int) -> list[_Bone]:
        word = re.compile(words, re.IGNORECASE)
        found = [
            bone
            for bone in bones
            if word.search(bone.name)
            and not _RIGGING.search(bone.name)
            and len(bone.ancestors) > depth
            and not any(word.search(above.name) for above in bone.ancestors)
        ]
        if len(found) != count:
            raise InputError(
                f"{path} needs {count} limbs with a joint named like '{words}', but has {len(found)}. "
                f"Its joints are {some((bone.name for bone in bones if bone.name), 40)}."
            )
        return found

    def tip(joint: _Bone) -> _Bone:
        beyond = [bone for bone in bones if any(above is joint for above in bone.ancestors)]
        return max(beyond, key=lambda bone: float(np.linalg.norm(bone.rest - joint.rest)))

    [head], wrists, ankles = named("head", 1, 1), named("hand|wrist", 2, 2), named("foot|ankle", 2, 2)
    joints = [head, head, head, tip(head)]
    for ends in (wrists, ankles):
        joints += [*(end.ancestors[depth] for depth in (1, 0) for end in ends), *ends, *map(tip, ends)]
    return joints


def _complete(frames: Reals) -> None:
    """Put in place the joints that exporters define in different ways, or leave without length."""
    frames[:, Joint.PELVIS] = frames[:, both(Joint.HIP)].mean(1)
    frames[:, Joint.NECK] = frames[:, both(Joint.SHOULDER)].mean(1)
    for before, start, end, length in (
        (Joint.NECK, Joint.CHIN, Joint.CROWN, body.HEAD),
        *((Joint.ELBOW + side, Joint.WRIST + side, Joint.FINGERS + side, body.HAND) for side in (0, 1)),
    ):
        along = frames[:, end] - frames[:, start] + 0.01 * (frames[:, start] - frames[:, before])
        frames[:, end] = frames[:, start] + length * body.unit(along)


def _without_calibration(frames: Reals) -> Reals:
    """Drop a T-pose at the start, which shows as a jump that no body makes."""
    jumps = np.linalg.norm(np.diff(frames[:60], axis=0), axis=-1).max(1)
    sudden = np.flatnonzero(jumps[: len(jumps) // 2][:5] > max(0.03, 4 * np.median(jumps)))
    return frames[sudden[-1] + 1 :] if len(sudden) else frames


def _up_axis(path: Path, frames: Reals, at_rest: Reals) -> str:
    """That of the rest pose, unless the motion is upright only along the other one."""
    rest, other = (1, 2) if abs(at_rest[1]) >= abs(at_rest[2]) else (2, 1)
    upright = body.unit(frames[:, Joint.CHIN] - frames[:, both(Joint.ANKLE)].mean(1)) > 0.8
    if upright[:, rest].any() or upright[:, other].mean() < 0.5:
        return "xyz"[rest]
    on_floor = np.abs(np.median(frames.min(1), axis=0)) < 0.08
    if on_floor[rest] == on_floor[other]:
        raise InputError(
            f"{path}: either {'xyz'[rest]} is up and the person lies, or {'xyz'[other]} is up and the person "
            "stands. Set scene.motion_up."
        )
    return "xyz"[rest if on_floor[rest] else other]
