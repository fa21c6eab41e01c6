"""Who is in each sample, and where."""

import math
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from splitsense.errors import InputError, suggest
from splitsense.radio import Reals
from splitsense.seeds import generator
from splitsense.settings.scene import People, Room
from splitsense.world import body, gait
from splitsense.world.mocap import Clip, read_clip

POSES_PER_S = 200
"""Sensors interpolate between poses."""
TEST_EVERY = 5
_TRIES = 200


@dataclass(frozen=True)
class Person:
    label: str
    height_m: float
    heading_deg: float
    clip: str
    times_s: Reals
    poses: Reals
    girth: float

    @property
    def path(self) -> Reals:
        """Of the pelvis, on the floor."""
        return self.poses[:, body.Joint.PELVIS, :2]


class Cast:
    """The classes of a room. They take turns, and each sample depends only on its class and number."""

    def __init__(self, room: Room) -> None:
        self.scene = scene = room.scene
        folders = _motion_folders(scene.motions) if scene.motions else {}
        for name in folders:
            if name.casefold() in map(str.casefold, room.people):
                raise InputError(
                    f"{scene.motions}: '{name}' is a class of people already. Rename the folder."
                )
        known = [*room.people, *folders]
        for name in scene.classes or ():
            if name not in known:
                raise InputError(f"Setting scene.classes: there is no class '{name}'. {suggest(name, known)}")
        self.labels = sorted(name for name in known if name in (scene.classes or known))
        self.people = room.people
        self.clips = {name: self._read(files) for name, files in folders.items() if name in self.labels}

    def _read(self, files: list[Path]) -> list[Clip]:
        clips = [read_clip(path, self.scene.motion_up) for path in files]
        for path, clip in zip(files, clips, strict=True):
            if clip.duration_s < self.scene.duration_s:
                raise InputError(
                    f"{path} lasts {clip.duration_s:.2f} s, less than "
                    f"scene.duration_s = {self.scene.duration_s:g}."
                )
        return clips

    def fingerprint(self) -> str:
        """Changes when the recorded motions do."""
        digest = sha256()
        for label, clips in self.clips.items():
            for clip in clips:
                digest.update(
                    repr((label, clip.name, clip.frame_s)).encode() + clip.frames.round(4).tobytes()
                )
        return digest.hexdigest()

    def identify(self, index: int) -> tuple[str, int]:
        """The class of the sample at this place, and its number within the class, from 1."""
        number, turn = divmod(index, len(self.labels))
        return self.labels[turn], number + 1

    def draw(self, label: str, number: int) -> Person:
        scene, rng = self.scene, generator(self.scene.seed, "person", label, number)
        times = np.linspace(0, scene.duration_s, max(4, math.ceil(scene.duration_s * POSES_PER_S) + 1))
        style, name = gait.Style.draw(rng, scene.variety), ""
        if clips := self.clips.get(label):
            # Test samples come from clips of their own, so that no movement is on both sides of the split.
            tested = number % TEST_EVERY == 0
            pool = [clip for k, clip in enumerate(clips) if (k % TEST_EVERY == 0) == tested] or clips
            clip, height = pool[rng.integers(len(pool))], rng.uniform(*scene.motion_height_m)
            name, poses = clip.name, height * clip.poses(times + rng.uniform(0, clip.duration_s - times[-1]))
        else:
            height, poses = _modelled(self.people[label], style, times, rng)
        heading, poses = self._place(label, poses, rng)
        return Person(label, height, math.degrees(heading), name, times, poses, style.girth)

    def _place(self, label: str, poses: Reals, rng: np.random.Generator) -> tuple[float, Reals]:
        """Any heading, and any start in the area, that keep the pelvis in the room."""
        poses[..., :2] -= poses[0, body.Joint.PELVIS, :2].copy()
        low, high = (np.array(corner[:2]) for corner in self.scene.bounds)
        middle, half = (low + high) / 2, np.array(self.scene.area_m) / 2
        for _ in range(_TRIES):
            heading = rng.uniform(-math.pi, math.pi)
            path = body.turned(poses[:, body.Joint.PELVIS], heading)[:, :2]
            first, last = (
                np.maximum(middle - half, low - path.min(0)),
                np.minimum(middle + half, high - path.max(0)),
            )
            if (first <= last).all():
                return heading, body.turned(poses, heading) + np.append(rng.uniform(first, last), 0)
        raise InputError(
            f"Someone of the class '{label}' covers {np.linalg.norm(path, axis=1).max():.1f} m in "
            f"scene.duration_s = {self.scene.duration_s:g}, and would leave the room of "
            f"{high[0] - low[0]:g} × {high[1] - low[1]:g} m. Shorten the samples, or enlarge scene.room_m."
        )


def _modelled(
    people: People, style: gait.Style, times_s: Reals, rng: np.random.Generator
) -> tuple[float, Reals]:
    height, speed = rng.uniform(*people.height_m), rng.uniform(*people.speed)
    if speed < gait.SLOWEST:
        return height, gait.standing(height, times_s, rng)
    return height, gait.Gait(height, speed * height, style).poses(times_s, rng.random())


def _motion_folders(root: Path) -> dict[str, list[Path]]:
    if not root.is_dir():
        raise InputError(f"Setting scene.motions: {root} is not a folder.")
    folders: dict[str, list[Path]] = {}
    for path in sorted(root.glob("*/*.[bB][vV][hH]")):
        if not path.name.startswith(".") and not path.parent.name.startswith((".", "__MACOSX")):
            folders.setdefault(path.parent.name, []).append(path)
    if not folders:
        raise InputError(f"Setting scene.motions: {root} needs one sub-folder of .bvh files for each class.")
    return folders
