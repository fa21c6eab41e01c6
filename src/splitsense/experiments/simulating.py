"""Writing a room's samples, in parallel."""

import io
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from splitsense.errors import InputError
from splitsense.experiments.folder import locked
from splitsense.experiments.simulated import EXAMPLES, TEST_IDS, SimulatedFolder, folder_name
from splitsense.progress import Progress
from splitsense.radio.pictures import picture
from splitsense.radio.spectrogram import Spectrogram
from splitsense.seeds import generator
from splitsense.settings.scene import Room
from splitsense.storage import table_bytes, write_bytes, writing
from splitsense.world import body
from splitsense.world.people import TEST_EVERY, Cast, Person
from splitsense.world.radars import RoomRadar, Targets

log = logging.getLogger("splitsense")
VALUES_A_TASK = 50_000_000
"""Echo values that one task works through: about half a second."""
MOST_EXAMPLES = 8
"""Of classes, and of radars."""


@dataclass(frozen=True)
class Stage:
    cast: Cast
    radars: dict[str, RoomRadar]

    @classmethod
    def of(cls, room: Room) -> "Stage":
        return cls(Cast(room), {name: RoomRadar(room, radar) for name, radar in room.placed().items()})

    def watch(self, label: str, number: int) -> tuple[Person, dict[str, Targets]]:
        person = self.cast.draw(label, number)
        parts = body.ellipsoids(person.poses, person.height_m, person.girth)
        return person, {name: radar.targets(person.times_s, parts) for name, radar in self.radars.items()}

    def sense(self, name: str, label: str, number: int, targets: Targets) -> Spectrogram:
        return self.radars[name].spectrogram(
            targets, generator(self.cast.scene.seed, "radar", name, label, number)
        )


def write_samples(room: Room, out: Path | None, parent: Path, jobs: int | None, progress: Progress) -> Path:
    """Simulate what `out` lacks. Without `out`, the folder is one in `parent` that is named for the room."""
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}.")
    stage = Stage.of(room)
    motions = stage.cast.fingerprint()
    folder = SimulatedFolder(out or parent / folder_name(room, motions))
    complete = folder.is_complete(room)
    folder.require_same_source(motions)
    samples = map(stage.cast.identify, range(room.scene.samples))
    if complete and all(_is_there(folder.path, name, *sample) for sample in samples for name in stage.radars):
        return folder.path
    examples = _examples(stage)
    log.info("Simulating %s samples into %s.", f"{room.scene.samples:,}", folder.path)
    with locked(folder.path):
        folder.record(room, motions, [], finished=False)
        too_fast: Counter[tuple[str, str]] = Counter()
        with writing(folder.path / "people.csv") as table:
            for rows, found in _run_tasks(stage, folder.path, jobs, progress):
                table.write(table_bytes(pd.DataFrame(rows), header=not table.tell()))
                too_fast += found
        if stage.cast.clips:
            with writing(folder.path / TEST_IDS) as file:
                for label, number in map(stage.cast.identify, range(room.scene.samples)):
                    file.write(f"{label}/{number}\n".encode() if number % TEST_EVERY == 0 else b"")
        _write_previews(folder.path, examples)
        folder.record(room, motions, _notes(stage, too_fast), finished=True)
    return folder.path


def _place(folder: Path, radar: str, label: str, number: int) -> Path:
    return folder / f"{radar}/{label}/{number}.png"


def _is_there(folder: Path, radar: str, label: str, number: int) -> bool:
    """A power cut can leave an empty file."""
    try:
        return _place(folder, radar, label, number).stat().st_size > 0
    except FileNotFoundError:
        return False


def _run_tasks(
    stage: Stage, folder: Path, jobs: int | None, progress: Progress
) -> Iterator[tuple[list[dict[str, Any]], Counter[tuple[str, str]]]]:
    total = stage.cast.scene.samples
    values = sum(radar.pulses * radar.radar.samples for radar in stage.radars.values())
    starts = range(0, total, size := min(500, max(1, VALUES_A_TASK // values)))
    # Starting a worker takes as long as three tasks.
    workers = jobs or max(1, min(cpu_count(), len(starts) // 3))
    tasks = (
        delayed(_write)(stage, folder.resolve(), range(start, min(start + size, total))) for start in starts
    )
    progress("Simulating", 0, total)
    for start, result in zip(
        starts, Parallel(workers, return_as="generator", batch_size=1)(tasks), strict=True
    ):
        progress("Simulating", min(start + size, total), total)
        yield result


def _write(
    stage: Stage, folder: Path, indices: range
) -> tuple[list[dict[str, Any]], Counter[tuple[str, str]]]:
    """Returns a row about each person, and how often each radar and class was too fast for the picture."""
    rows, too_fast = [], Counter[tuple[str, str]]()
    # On one thread the sums have one order, so the samples are the same for any number of workers.
    with threadpool_limits(1):
        for label, number in map(stage.cast.identify, indices):
            person, seen = stage.watch(label, number)
            for name, targets in seen.items():
                receiver = stage.radars[name].receiver
                too_fast[name, label] += targets.fastest_mps > -receiver.velocity_mps[0]
                if not _is_there(folder, name, label, number):
                    power_db = stage.sense(name, label, number, targets).power_db
                    write_bytes(
                        _place(folder, name, label, number),
                        picture(power_db, receiver.settings),
                        durable=False,
                    )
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


def _examples(stage: Stage) -> dict[str, Any]:
    """The room, and the first sample of each class, for the plots."""
    scene, labels = stage.cast.scene, stage.cast.labels[:MOST_EXAMPLES]
    arrays: dict[str, Any] = {
        "room_m": scene.room_m,
        "area_m": scene.area_m,
        "radars": list(stage.radars),
        "positions_m": [radar.radar.position for radar in stage.radars.values()],
        "classes": labels,
        "range_db": next(iter(stage.radars.values())).receiver.settings.range_db,
    }
    for column, label in enumerate(labels):
        person, seen = stage.watch(label, 1)
        arrays[f"path_m/{column}"] = person.path
        for row, name in enumerate(list(seen)[:MOST_EXAMPLES]):
            result = stage.sense(name, label, 1, seen[name])
            arrays[f"power_db/{row}/{column}"] = result.power_db.astype(np.float16)
            arrays |= {f"velocity_mps/{row}": result.velocity_mps, f"time_s/{row}": result.time_s}
    return arrays


def _write_previews(folder: Path, examples: dict[str, Any]) -> None:
    from splitsense.report.pages import scene_drawings, write_picture

    np.savez_compressed(file := io.BytesIO(), **examples)
    write_bytes(folder / EXAMPLES, file.getvalue())
    for name, draw in scene_drawings(folder).items():
        write_picture(folder / f"{name}.png", draw)
