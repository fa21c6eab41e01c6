"""A simulated room: its size, who moves in it, and whether the sensors can be what the settings say."""

import itertools
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from splitsense.settings.camera import RECEIVER, Beam, Camera
from splitsense.settings.radar import Point, Radar, SpectrogramSettings, Waveform
from splitsense.settings.section import Listed, Section, Seed, Spanning

EXAMPLES = "scene.npz"
"""The file in which a simulation keeps its geometry and a few samples, for plots."""

MAX_SAMPLES = 1_000_000
MAX_RECORDING_S = 86_400
MAX_CHIRP_SAMPLES = 4096
MAX_ECHO_VALUES = 2**25
SHORTEST_WINDOW = 8
"""In pulses."""

PAPER_POSITIONS = ((0.0, 0.0, 1.0), (3.0, 1.5, 1.0), (4.5, -1.0, 1.0))
_CHILD, _ADULT = (0.9, 1.2), (1.6, 1.9)
_RADAR_PAPER: dict[str, dict[str, Any]] = {
    "radars": {f"radar_{k}": {"position": place} for k, place in enumerate(PAPER_POSITIONS, 1)},
    "people": {
        "child-walking": {"height_m": _CHILD, "speed": 0.5},
        "child-pacing": {"height_m": _CHILD, "speed": 0.25},
        "adult-walking": {"height_m": _ADULT, "speed": 0.5},
        "adult-pacing": {"height_m": _ADULT, "speed": 0.25},
        "standing": {"height_m": (_CHILD[0], _ADULT[1]), "speed": 0.0},
    },
}
_CAMERA_PAPER: dict[str, dict[str, Any]] = {
    "scene": {"samples": 3840},
    "cameras": {
        "camera_a": {"position": (0.25, 0.0, 1.1), "fps": 30.0},
        "camera_b": {"position": (4.4, -1.4, 2.2), "fps": 10.0},
    },
}
PAPER_TABLES = {"radar-room": _RADAR_PAPER, "camera-link": _CAMERA_PAPER}
"""What each kind of scene holds, unless a file says otherwise."""


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("give the lower end first")
    return span


_Height = Annotated[float, Field(ge=0.5, le=2.5)]
_Speed = Annotated[float, Field(ge=0, le=1.2)]
_Length = Annotated[float, Field(ge=1, le=200)]
_Extent = Annotated[float, Field(ge=0)]
Heights = Annotated[tuple[_Height, _Height], Spanning, AfterValidator(_ascending)]


class People(Section):
    """One class. Each sample draws its height and speed evenly from these ranges."""

    height_m: Heights = _ADULT
    speed: Annotated[tuple[_Speed, _Speed], Spanning, AfterValidator(_ascending)]
    """In heights a second."""


class SceneSettings(Section):
    kind: Literal["radar-room", "camera-link"] | None = None
    samples: Annotated[int, Field(ge=1, le=MAX_SAMPLES)] = 4000
    seed: Seed = 0
    duration_s: Annotated[float, Field(ge=0.01, le=60)] = 0.5
    room_m: Annotated[tuple[_Length, _Length, _Length], Listed] = (4.5, 3.0, 3.0)
    area_m: Annotated[tuple[_Extent, _Extent], Listed] = (3.0, 2.0)
    """Round the middle of the floor, where people start."""
    furniture: Annotated[int, Field(ge=0, le=1000)] = 12
    room_seed: Seed = 0
    variety: Annotated[float, Field(ge=0, le=3)] = 1.0
    classes: Annotated[list[str], Listed] | None = None
    motions: Path | None = None
    motion_height_m: Heights = _ADULT
    motion_up: Literal["y", "z"] | None = None
    walkers: Annotated[int, Field(ge=1, le=8)] = 1
    walker_height_m: Heights = _ADULT
    test_samples: Annotated[int, Field(ge=0, le=MAX_SAMPLES)] = 0
    """Of a second recording, to test on."""

    @property
    def middle(self) -> Point:
        return self.room_m[0] / 2, 0.0, 1.0

    @property
    def bounds(self) -> tuple[Point, Point]:
        """The lowest and the highest corner. The origin is on the floor, in the middle of the first wall."""
        length, width, height = self.room_m
        return (0.0, -width / 2, 0.0), (length, width / 2, height)

    def require_inside(self, key: str, position: Point) -> None:
        for axis, value, low, high in zip("xyz", position, *self.bounds, strict=True):
            if not low <= value <= high:
                raise ValueError(
                    f"{key} = {list(position)} is outside the room: {axis} = {value:g} m must be from "
                    f"{low:g} to {high:g} m (see scene.room_m)"
                )


class Room(Section):
    """The sections of an experiment that decide what is simulated."""

    scene: SceneSettings = SceneSettings()
    people: dict[str, People] = Field(default={})
    radar: Waveform = Waveform()
    radars: dict[str, Radar] = Field(default={})
    spectrogram: SpectrogramSettings = SpectrogramSettings()
    cameras: dict[str, Camera] = Field(default={})
    beam: Beam = Beam()

    @property
    def sensors(self) -> list[str]:
        return [*self.cameras, *([RECEIVER] if self.scene.kind == "camera-link" else self.radars)]

    def placed(self) -> dict[str, Radar]:
        """Each radar in full. Without a carrier of its own, it takes the sub-channel after the last."""
        radars, carrier_hz = {}, self.radar.carrier_hz
        for name, own in sorted(self.radars.items(), key=lambda item: (len(item[0]), item[0])):
            radars[name] = Radar(**self.radar.model_dump() | {"carrier_hz": carrier_hz} | own.model_dump())
            if "carrier_hz" not in own.model_fields_set:
                carrier_hz += radars[name].sweep_hz
        return radars

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        for name, radar in self.radars.items():
            self.scene.require_inside(f"radars.{name}.position", radar.position)
        for name, camera in self.cameras.items():
            self.scene.require_inside(f"cameras.{name}.position", camera.position)
            if math.dist(camera.position, camera.look_at or self.scene.middle) < 1e-3:
                raise ValueError(f"cameras.{name}.look_at must differ from its position")
        if self.scene.kind:
            _require_folder_names("radars and cameras", self.sensors)
        if self.scene.kind == "camera-link":
            self._require_crossing()
        elif self.scene.kind:
            _require_folder_names("people", self.people)
            self._require_space()
            for name, radar in self.placed().items():
                self._require_sampling(name, radar)
        return self

    def _require_crossing(self) -> None:
        scene = self.scene
        scene.require_inside("beam.transmitter", self.beam.transmitter)
        scene.require_inside("beam.receiver", self.beam.receiver)
        if self.radars or self.people or scene.motions:
            raise ValueError("camera-link has cameras and walkers, but no radars, people or scene.motions")
        if (seconds := max(scene.samples, scene.test_samples) * self.beam.interval_s) > MAX_RECORDING_S:
            raise ValueError(f"that makes a recording of {seconds:,.0f} s; the limit is {MAX_RECORDING_S:,}")

    def _require_space(self) -> None:
        scene = self.scene
        if any(area > room for area, room in zip(scene.area_m, scene.room_m, strict=False)):
            raise ValueError(
                f"scene.area_m = {list(scene.area_m)} must fit the floor of {list(scene.room_m[:2])} m"
            )
        heights = {f"people.{name}.height_m": people.height_m for name, people in self.people.items()}
        for key, (_, tallest) in (
            heights | ({"scene.motion_height_m": scene.motion_height_m} if scene.motions else {})
        ).items():
            if tallest > scene.room_m[2]:
                raise ValueError(f"{key} reaches {tallest:g} m, above the ceiling at {scene.room_m[2]:g} m")

    def _require_sampling(self, name: str, radar: Radar) -> None:
        corners = itertools.product(*zip(*self.scene.bounds, strict=True))
        farthest = max(math.dist(radar.position, corner) for corner in corners)
        if farthest >= radar.max_range_m:
            raise ValueError(
                f"{name} cannot sample sweep_hz = {radar.sweep_hz:g} in chirp_s = {radar.chirp_s:g}: the "
                f"farthest corner, at {farthest:.2f} m, beats at "
                f"{radar.sample_rate_hz * farthest / radar.max_range_m:.3g} Hz, and the limit is "
                f"sample_rate_hz = {radar.sample_rate_hz:g}. Sample faster, or lengthen the chirp"
            )
        if not 8 <= radar.samples <= MAX_CHIRP_SAMPLES:
            raise ValueError(
                f"{name} takes {radar.samples:,} samples a chirp (chirp_s × sample_rate_hz); "
                f"it must be 8 to {MAX_CHIRP_SAMPLES:,}"
            )
        pulses = round(self.scene.duration_s / radar.pulse_interval_s)
        if pulses * radar.samples > MAX_ECHO_VALUES:
            raise ValueError(
                f"{name} takes {pulses * radar.samples:,} values in scene.duration_s = "
                f"{self.scene.duration_s:g}; the limit is {MAX_ECHO_VALUES:,}"
            )
        shortest = SHORTEST_WINDOW * radar.pulse_interval_s
        if not shortest <= self.spectrogram.window_s <= self.scene.duration_s:
            raise ValueError(
                f"spectrogram.window_s = {self.spectrogram.window_s:g} must be from {shortest:g} s "
                f"({SHORTEST_WINDOW} pulses of {name}) to scene.duration_s = {self.scene.duration_s:g}"
            )


def _require_folder_names(table: str, names: Collection[str]) -> None:
    for name in names:
        if not re.fullmatch(r"\w([\w -]{0,62}\w)?", name):
            raise ValueError(f"{table}: '{name}' becomes a folder, so use up to 64 letters, digits, _ and -")
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError(f"{table}: two of {', '.join(names)} are the same, letter case aside")
