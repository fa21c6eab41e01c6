"""A simulated data folder: what it records about itself, and how it is filled."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

from splitsense.errors import InputError
from splitsense.experiments.folder import holds_files
from splitsense.experiments.workers import Here, Workers
from splitsense.progress import Progress
from splitsense.settings.files import flatten, validate
from splitsense.settings.recipes import Values
from splitsense.settings.scene import Room
from splitsense.storage import read_facts, write_json

FORMAT = 1
PHYSICS = 1
"""Rises when the same settings would give other samples, so that old and new ones are never mixed."""
FACTS, TEST_IDS = "simulation.json", "test-ids.txt"
Result = TypeVar("Result")


def is_written(path: Path | str) -> bool:
    """A power cut can leave an empty file."""
    try:
        return os.stat(path).st_size > 0  # noqa: PTH116 (a Path for each file would double the time)
    except FileNotFoundError:
        return False


@dataclass(frozen=True)
class _Stretch(Generic[Result]):
    work: Callable[[Path, range, Set[str]], Result]
    folder: Path
    samples: range
    written: Set[str]

    def __call__(self, here: Here) -> Result:
        # On one thread the sums have one order, so the samples are the same for any number of workers.
        with threadpool_limits(1):
            return self.work(here(self.folder), self.samples, self.written)


@dataclass(frozen=True)
class Filling:
    """A folder that a simulation is being written to."""

    folder: Path
    workers: Workers
    progress: Progress

    def run(
        self,
        stage: str,
        work: Callable[[Path, range, Set[str]], Result],
        files: Callable[[range], Iterable[str]],
        total: int,
        size: int,
    ) -> Iterator[Result]:
        """The results, in order, of `work` on stretches of samples. It is told which `files` are there."""
        firsts, folder = range(0, total, size), self.folder.resolve()
        stretches = (range(first, min(first + size, total)) for first in firsts)
        tasks = (
            _Stretch(work, folder, part, {name for name in files(part) if is_written(f"{folder}/{name}")})
            for part in stretches
        )
        # Starting a worker takes as long as three tasks.
        processes = self.workers.processes(len(firsts) // (1 if self.workers.jobs else 3))
        early, following = {}, 0
        self.progress(stage, 0, total)
        for done, (number, result) in enumerate(self.workers.map(tasks, processes), 1):
            self.progress(stage, min(total, done * size), total)
            early[number] = result
            while following in early:
                yield early.pop(following)
                following += 1


def room_values(room: Room) -> Values:
    return flatten(room.model_dump(mode="json", include=set(Room.model_fields)))


def folder_name(room: Room, motions: str) -> str:
    """Differs for rooms whose samples do."""
    identity = json.dumps([PHYSICS, room_values(room) | {"scene.motions": motions}], sort_keys=True)
    return f"{room.scene.kind}-data-{sha256(identity.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class SimulatedFolder:
    path: Path

    @cached_property
    def facts(self) -> dict[str, Any]:
        """Empty for a folder that no simulation has begun."""
        return read_facts(self.path / FACTS, FORMAT) if (self.path / FACTS).is_file() else {}

    @cached_property
    def values(self) -> Values:
        """Settings that were added since have their defaults."""
        return room_values(validate(Room, self.facts["settings"])) if self.facts else {}

    def is_complete(self, room: Room) -> bool:
        """Whether all of this room's samples are here. Another room's samples are an error."""
        if not self.facts:
            if holds_files(self.path):
                raise InputError(f"{self.path} exists and is not a simulation's folder. Choose another.")
            return False
        stored, given = self.values, room_values(room)
        for key in sorted((stored.keys() | given.keys()) - {"scene.motions"}):
            # More samples can be added, since each depends on its own number alone.
            if stored.get(key) != given.get(key) and not (
                key == "scene.samples" and stored[key] < given[key]
            ):
                raise InputError(
                    f"{self.path} was simulated with {key} = {stored.get(key)!r}, not {given.get(key)!r}. "
                    "Simulate into another folder."
                )
        return bool(self.facts["finished"]) and stored["scene.samples"] == given["scene.samples"]

    def require_same_source(self, motions: str) -> None:
        if self.facts and (self.facts["physics"], self.facts["motions"]) != (PHYSICS, motions):
            cause = "other motion files" if self.facts["motions"] != motions else "another version's physics"
            raise InputError(f"{self.path} was simulated with {cause}. Simulate into another folder.")

    def record(self, room: Room, motions: str, notes: list[str], finished: bool) -> None:
        versions = {"format": FORMAT, "physics": PHYSICS, "splitsense": version("splitsense")}
        state = {"finished": finished, "notes": notes, "motions": motions, "settings": room_values(room)}
        write_json(self.path / FACTS, versions | state)
