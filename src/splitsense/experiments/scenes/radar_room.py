"""Writing the samples of the radar room, in parallel."""

from collections import Counter
from collections.abc import Iterator, Set
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from splitsense.experiments.scenes.simulated import TEST_IDS, Filling
from splitsense.radio.pictures import picture
from splitsense.radio.spectrogram import Spectrogram
from splitsense.seeds import generator
from splitsense.settings.scene import Room
from splitsense.storage import table_bytes, write_bytes, writing
from splitsense.world import body
from splitsense.world.cameras import DepthCamera, depth_picture, frame_name
from splitsense.world.people import TEST_EVERY, Cast, Person
from splitsense.world.radars import RoomRadar, Targets

VALUES_A_TASK = 50_000_000
"""Echo values that one task works through: about half a second."""
MOST_EXAMPLES = 8
"""Of classes, and of radars."""


class Stage:
    def __init__(self, room: Room) -> None:
        self.cast = Cast(room)
        self.motions = self.cast.fingerprint()
        self.radars = {name: RoomRadar(room, radar) for name, radar in room.placed().items()}
        self.cameras = {name: DepthCamera(room.scene, camera) for name, camera in room.cameras.items()}
        self.frames_s = {
            name: np.arange(int(room.scene.duration_s * camera.fps + 1e-6) + 1) / camera.fps
            for name, camera in room.cameras.items()
        }

    def watch(self, label: str, number: int) -> tuple[Person, dict[str, Targets]]:
        person = self.cast.draw(label, number)
        parts = body.ellipsoids(person.poses, person.height_m, person.girth)
        return person, {name: radar.targets(person.times_s, parts) for name, radar in self.radars.items()}

    def sense(self, name: str, label: str, number: int, targets: Targets) -> Spectrogram:
        return self.radars[name].spectrogram(
            targets, generator(self.cast.scene.seed, "radar", name, label, number)
        )

    def film(self, name: str, number: int, person: Person) -> NDArray[np.uint16]:
        poses = person.poses[abs(person.times_s - self.frames_s[name][:, None]).argmin(1)]
        depths_m = self.cameras[name].depths_m(body.ellipsoids(poses, person.height_m, person.girth))
        rng = generator(self.cast.scene.seed, "camera", name, person.label, number)
        return self.cameras[name].readings_mm(depths_m, rng)

    def places(self, name: str, label: str, number: int) -> list[str]:
        """The files of one sensor's view."""
        if name in self.radars:
            return [f"{name}/{label}/{number}.png"]
        return [f"{name}/{label}/{number}/{frame_name(time_s)}" for time_s in self.frames_s[name]]

    def files(self, indices: range | None = None) -> Iterator[str]:
        for sample in map(self.cast.identify, indices or range(self.cast.scene.samples)):
            for name in (*self.radars, *self.cameras):
                yield from self.places(name, *sample)

    def write(self, filling: Filling) -> list[str]:
        folder, total, too_fast = filling.folder, self.cast.scene.samples, Counter[tuple[str, str]]()
        values = sum(radar.pulses * radar.radar.samples for radar in self.radars.values())
        size = min(500, max(1, VALUES_A_TASK // values))
        with writing(folder / "people.csv") as table:
            for rows, found in filling.run("Simulating", partial(_write, self), self.files, total, size):
                table.write(table_bytes(pd.DataFrame(rows), header=not table.tell()))
                too_fast += found
        if self.cast.clips:
            with writing(folder / TEST_IDS) as file:
                for label, number in map(self.cast.identify, range(total)):
                    file.write(f"{label}/{number}\n".encode() if number % TEST_EVERY == 0 else b"")
        return _notes(self, too_fast)

    def examples(self) -> dict[str, Any]:
        """The first sample of each class, for the plots."""
        labels = self.cast.labels[:MOST_EXAMPLES]
        arrays: dict[str, Any] = {
            "area_m": self.cast.scene.area_m,
            "classes": labels,
            "views": labels,
            "range_db": next(iter(self.radars.values())).receiver.settings.range_db,
        }
        for column, label in enumerate(labels):
            person, seen = self.watch(label, 1)
            arrays[f"path_m/{column}"] = person.path
            for row, name in enumerate(list(seen)[:MOST_EXAMPLES]):
                result = self.sense(name, label, 1, seen[name])
                arrays[f"power_db/{row}/{column}"] = result.power_db.astype(np.float16)
                arrays |= {f"velocity_mps/{row}": result.velocity_mps, f"time_s/{row}": result.time_s}
            for row, name in enumerate(self.cameras):
                arrays.setdefault(f"depth_mm/{row}", []).append(self.film(name, 1, person)[0])
        return arrays


def _write(
    stage: Stage, folder: Path, indices: range, written: Set[str]
) -> tuple[list[dict[str, Any]], Counter[tuple[str, str]]]:
    """Returns a row about each person, and how often each radar and class was too fast for the picture."""
    rows, too_fast = [], Counter[tuple[str, str]]()
    for label, number in map(stage.cast.identify, indices):
        person, seen = stage.watch(label, number)
        for name, targets in seen.items():
            receiver = stage.radars[name].receiver
            too_fast[name, label] += targets.fastest_mps > -receiver.velocity_mps[0]
            if (place := stage.places(name, label, number)[0]) not in written:
                power_db = stage.sense(name, label, number, targets).power_db
                write_bytes(folder / place, picture(power_db, receiver.settings), durable=False)
        for name in stage.cameras:
            if not written >= set(places := stage.places(name, label, number)):
                for place, readings in zip(places, stage.film(name, number, person), strict=True):
                    write_bytes(folder / place, depth_picture(readings), durable=False)
        start, end = person.path[0], person.path[-1]
        measures = {
            "height_m": person.height_m,
            "speed_mps": np.linalg.norm(end - start) / person.times_s[-1],
            "heading_deg": person.heading_deg,
            "x_m": start[0],
            "y_m": start[1],
        }
        rounded = {key: round(float(value), 4) for key, value in measures.items()}
        rows.append({"id": f"{label}/{number}", "label": label, **rounded, "clip": person.clip})
    return rows, too_fast


def _notes(stage: Stage, too_fast: Counter[tuple[str, str]]) -> list[str]:
    notes, each = [], stage.cast.scene.samples / len(stage.cast.labels)
    for name, radar in stage.radars.items():
        if shares := [
            f"{label} ({min(1, too_fast[name, label] / each):.1%})"
            for label in stage.cast.labels
            if too_fast[name, label]
        ]:
            shown = -radar.receiver.velocity_mps[0]
            aliased = shown > 0.999 * radar.receiver.unambiguous_mps
            effect = (
                "alias; fewer radar.chirps_per_frame would hold them"
                if aliased
                else "leave the picture; see spectrogram.max_velocity_mps"
            )
            notes.append(
                f"For {name}, limbs pass ±{shown:.1f} m/s in samples of {', '.join(shares)}, and {effect}."
            )
    for label, clips in stage.cast.clips.items():
        if len(clips) == 1:
            notes.append(
                f"The class {label} has one clip, so its test samples repeat movements seen in training."
            )
    return notes
