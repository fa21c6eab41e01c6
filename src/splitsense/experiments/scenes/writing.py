"""Writing a scene as a data folder, or whatever part of it is missing."""

import io
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from splitsense.experiments.scenes.camera_link import Crossings
from splitsense.experiments.scenes.radar_room import Stage
from splitsense.experiments.scenes.simulated import Filling, SimulatedFolder, folder_name, is_written
from splitsense.experiments.workers import Workers
from splitsense.progress import Progress
from splitsense.report.pages import scene_drawings, write_picture
from splitsense.settings.scene import EXAMPLES, Room
from splitsense.storage import locked, write_bytes

log = logging.getLogger("splitsense")


class Scene(Protocol):
    motions: str
    """A fingerprint of the recorded motions that it uses."""

    def files(self) -> Iterator[str]: ...

    def write(self, filling: Filling) -> list[str]:
        """Returns notes for the user."""

    def examples(self) -> dict[str, Any]: ...


def write_samples(room: Room, out: Path | None, parent: Path, workers: Workers, progress: Progress) -> Path:
    """Simulate what `out` lacks. Without `out`, the folder is one in `parent` that is named for the room."""
    scene: Scene = Crossings(room) if room.scene.kind == "camera-link" else Stage(room)
    folder = SimulatedFolder(out or parent / folder_name(room, scene.motions))
    complete = folder.is_complete(room)
    folder.require_same_source(scene.motions)
    if complete and all(is_written(f"{folder.path}/{name}") for name in scene.files()):
        return folder.path
    examples = _sensors(room) | scene.examples()
    log.info("Simulating %s samples into %s.", f"{room.scene.samples:,}", folder.path)
    with locked(folder.path):
        folder.record(room, scene.motions, [], finished=False)
        notes = scene.write(Filling(folder.path, workers, progress))
        np.savez_compressed(file := io.BytesIO(), **examples)
        write_bytes(folder.path / EXAMPLES, file.getvalue())
        for name, draw in scene_drawings(folder.path).items():
            write_picture(folder.path / f"{name}.png", draw)
        folder.record(room, scene.motions, notes, finished=True)
    return folder.path


def _sensors(room: Room) -> dict[str, Any]:
    radars = room.placed() if room.scene.kind == "radar-room" else {}
    return {
        "room_m": room.scene.room_m,
        "radars": list(radars),
        "cameras": list(room.cameras),
        "positions_m": [sensor.position for table in (radars, room.cameras) for sensor in table.values()],
    }
