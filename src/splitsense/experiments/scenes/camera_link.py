"""Writing the recordings of the camera-link scene, in parallel."""

import math
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from splitsense.experiments.scenes.simulated import TEST_IDS, Filling
from splitsense.radio import Reals
from splitsense.seeds import generator
from splitsense.settings.camera import RECEIVER
from splitsense.settings.scene import Room
from splitsense.storage import write_bytes, write_table
from splitsense.world.beam import received_dbm
from splitsense.world.cameras import DepthCamera, depth_picture, frame_name
from splitsense.world.crossings import walkers
from splitsense.world.walks import Walker

BLOCKAGES = "blockages.csv"
BLOCKED_DB = 6.0
"""The loss behind a knife edge that just touches the line of sight."""
SAMPLES_A_TASK = 480
SAMPLES_AT_ONCE = 40
EXAMPLE_SAMPLES = 400


class Crossings:
    motions = ""

    def __init__(self, room: Room) -> None:
        self.room, scene = room, room.scene
        self.cameras = {name: DepthCamera(scene, camera) for name, camera in room.cameras.items()}
        self.recordings = {"walk": scene.samples} | (
            {"test": scene.test_samples} if scene.test_samples else {}
        )

    def files(self) -> Iterator[str]:
        for recording, count in self.recordings.items():
            yield f"{RECEIVER}/{recording}.csv"
            yield from self._frames(recording, range(count))

    def _frames(self, recording: str, samples: range, cameras: Iterable[str] = ()) -> list[str]:
        return [
            f"{name}/{recording}/{frame_name(time_s)}"
            for name in cameras or self.cameras
            for time_s in self._frames_s(name, samples.start, samples.stop)
        ]

    def _frames_s(self, camera: str, first: int, end: int) -> Reals:
        """The frames from one reading of the power up to another."""
        fps = self.room.cameras[camera].fps
        return (
            np.arange(*(math.ceil(at * self.room.beam.interval_s * fps - 1e-6) for at in (first, end))) / fps
        )

    def _walkers(self, recording: str, samples: int) -> list[Walker]:
        return walkers(self.room, recording, (samples + SAMPLES_AT_ONCE) * self.room.beam.interval_s)

    def _power_dbm(self, recording: str, people: Sequence[Walker], first: int) -> Reals:
        beam, rng = self.room.beam, generator(self.room.scene.seed, "power", recording, first)
        return received_dbm(beam, people, np.arange(first, first + SAMPLES_AT_ONCE) * beam.interval_s, rng)

    def write(self, filling: Filling) -> list[str]:
        folder, blockages, beam = filling.folder, [], self.room.beam
        for recording, count in self.recordings.items():
            work, files = (
                partial(self._write, recording, self._walkers(recording, count)),
                partial(self._frames, recording),
            )
            stretches = filling.run(f"Simulating {recording}", work, files, count, SAMPLES_A_TASK)
            power_dbm = np.concatenate(list(stretches))[:count]
            times_s = (np.arange(count) * beam.interval_s).round(6)
            table = pd.DataFrame({"time": times_s, "power_dbm": power_dbm.round(2)})
            write_table(folder / RECEIVER / f"{recording}.csv", table)
            changes = np.flatnonzero(np.diff(power_dbm < beam.clear_dbm - BLOCKED_DB, prepend=0, append=0))
            blockages += [
                (recording, times_s[on], times_s[off - 1], "blockage") for on, off in changes.reshape(-1, 2)
            ]
        write_table(folder / BLOCKAGES, pd.DataFrame(blockages, columns=["id", "start", "end", "label"]))
        if "test" in self.recordings:
            write_bytes(folder / TEST_IDS, b"test\n")
        return []

    def _write(
        self, recording: str, people: Sequence[Walker], folder: Path, samples: range, written: Set[str]
    ) -> Reals:
        """Write the frames of these readings, and return the readings."""
        powers = []
        for first in samples[::SAMPLES_AT_ONCE]:
            powers.append(self._power_dbm(recording, people, first))
            for name, camera in self.cameras.items():
                places = self._frames(
                    recording, range(first, min(first + SAMPLES_AT_ONCE, samples.stop)), [name]
                )
                if written >= set(places):
                    continue
                # Whole stretches are drawn, so that a longer recording begins as a shorter one does.
                times_s = self._frames_s(name, first, first + SAMPLES_AT_ONCE)
                depths_m = camera.depths_m(*(person.parts(times_s) for person in people))
                rng = generator(self.room.scene.seed, "camera", name, recording, first)
                for place, readings in zip(places, camera.readings_mm(depths_m, rng), strict=False):
                    write_bytes(folder / place, depth_picture(readings), durable=False)
        return np.concatenate(powers)

    def examples(self) -> dict[str, Any]:
        """The start of the walk, and the pictures round its deepest fade, for the plots."""
        beam, count = self.room.beam, min(EXAMPLE_SAMPLES, self.room.scene.samples)
        people, times_s = self._walkers("walk", count), np.arange(count) * beam.interval_s
        stretches = [self._power_dbm("walk", people, first) for first in range(0, count, SAMPLES_AT_ONCE)]
        power_dbm = np.concatenate(stretches)[:count]
        shown_s = (times_s[power_dbm.argmin()] + np.linspace(-1, 0.5, 4)).clip(0, times_s[-1])
        arrays: dict[str, Any] = {
            "beam_m": [beam.transmitter, beam.receiver],
            "power": np.stack([times_s, power_dbm]),
            "classes": [f"walker {number}" for number, _ in enumerate(people, 1)],
            "views": [f"{time_s:.1f} s" for time_s in shown_s],
        }
        arrays |= {f"path_m/{index}": person.track(times_s)[:, :2] for index, person in enumerate(people)}
        for row, camera in enumerate(self.cameras.values()):
            depths_m = camera.depths_m(*(person.parts(shown_s) for person in people))
            arrays[f"depth_mm/{row}"] = camera.readings_mm(depths_m, generator(0, "example"))
        return arrays
