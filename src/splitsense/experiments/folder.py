"""The run folder: what is in it, and whether a run may start there."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from splitsense.errors import InputError
from splitsense.settings.files import build, read_values, to_toml, values_of
from splitsense.settings.schema import Experiment
from splitsense.storage import LOCK, PARTIAL, file_name, read_facts, write_bytes, write_json

FORMAT = 1
NETWORK = ".network"
"""What a coordinator remembers of its devices."""
# The data's fingerprint stands in for the paths, and the cache changes no result.
_FREE_TO_CHANGE = {
    "data.folder",
    "data.labels",
    "data.cache_mb",
    "split.test_ids",
    "scene.motions",
    "privacy.secret",
}


def holds_files(path: Path) -> bool:
    """Whether anything is there but a lock, or a file that was being written."""
    if not path.is_dir():
        return path.exists()
    return any(inner.name not in (LOCK, NETWORK) and inner.suffix != PARTIAL for inner in path.iterdir())


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def party(self, device: str | None = None) -> tuple[Path, Path]:
        """The weights file and the checkpoint folder of a device, or of the coordinator."""
        name = "coordinator" if device is None else f"devices/{file_name(device)}"
        return self.path / "weights" / f"{name}.safetensors", self.path / "checkpoints" / name

    @property
    def finished(self) -> bool:
        """`metrics.json` is written last."""
        return (self.path / "metrics.json").exists()

    @property
    def interrupted(self) -> bool:
        return not self.finished and any(self.path.glob("checkpoints/coordinator/*.safetensors"))

    @property
    def foreign(self) -> bool:
        """Whether the path holds something other than a run."""
        return holds_files(self.path) and not (self.path / "run.json").exists()

    @cached_property
    def facts(self) -> dict[str, Any]:
        return read_facts(self.path / "run.json", FORMAT)

    def experiment(self) -> Experiment:
        return build(read_values(self.path / "experiment.toml"))

    def require_finished(self) -> None:
        if self.interrupted:
            raise InputError(f"The run in {self.path} has not finished. Repeat its command to resume it.")
        if not self.finished or not (self.path / "run.json").exists() or not self.facts:
            raise InputError(f"{self.path} is not the folder of a finished run.")

    def require_free(self, overwrite: bool) -> None:
        if self.foreign:
            raise InputError(f"{self.path} exists and is not a run folder. Choose another --out.")
        if self.finished and not overwrite:
            raise InputError(f"{self.path} holds a finished run. Choose another --out, or pass --overwrite.")

    def difference(self, experiment: Experiment, fingerprint: str) -> str | None:
        """What sets the run in this folder apart from the given one, if anything."""
        stored, given = values_of(self.experiment()), values_of(experiment)
        for key in given | stored:
            if (
                key not in _FREE_TO_CHANGE
                and not key.startswith("plan.")
                and stored.get(key) != given.get(key)
            ):
                return f"{key} = {stored.get(key)!r}, not {given.get(key)!r}"
        return None if self.facts["data"] == fingerprint else "other samples or labels"

    def begin(self, experiment: Experiment, fingerprint: str, label_type: str, code: str) -> None:
        facts = {"format": FORMAT, "splitsense": version("splitsense"), "torch": version("torch")}
        write_json(
            self.path / "run.json", facts | {"data": fingerprint, "label_type": label_type, "code": code}
        )
        write_bytes(self.path / "experiment.toml", to_toml(experiment).encode())

    def drop_checkpoints(self) -> None:
        shutil.rmtree(self.path / "checkpoints", ignore_errors=True)

    def replace_with(self, other: "RunFolder") -> None:
        """Put a finished run in this one's place. At every moment one of the two exists whole."""
        old = self.path.with_name(f".{self.path.name}.replaced")
        shutil.rmtree(old, ignore_errors=True)
        self.path.rename(old)
        other.path.rename(self.path)
        shutil.rmtree(old)
