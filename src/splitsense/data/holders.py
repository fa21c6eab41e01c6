"""One device's own folder, wherever it lies."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Protocol

from splitsense.data.layouts import Entry, entries, folder_key
from splitsense.data.matching import open_store
from splitsense.data.records import Source, sendable
from splitsense.data.store import Store
from splitsense.errors import InputError
from splitsense.progress import Progress
from splitsense.settings.schema import Experiment


class Holder(Protocol):
    def list(self, recordings: Collection[str] | None) -> list[Entry]:
        """`recordings` are the `folder_key`s of folders that are not classes; None stands for all."""

    def open(self, sources: Mapping[str, Source], experiment: Experiment, progress: Progress) -> Store:
        """Each source is `<device>/` and a listed entry's path."""


class OwnFolder:
    def __init__(self, name: str, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")
        self.name, self.root = name, os.path.join(folder, "")  # noqa: PTH118
        self._listed: dict[str, str] = {}
        """Each path as it was listed, and as it is."""

    def list(self, recordings: Collection[str] | None) -> list[Entry]:
        found = list(
            entries(self.root, 1, lambda _, folder: recordings is None or folder_key(folder) in recordings)
        )
        self._listed = {sendable(entry.path): entry.path for entry in found}
        return [entry._replace(path=sendable(entry.path)) for entry in found]

    def open(self, sources: Mapping[str, Source], experiment: Experiment, progress: Progress) -> Store:
        paths = {sample: str(source).removeprefix(f"{self.name}/") for sample, source in sources.items()}
        if not paths or len(set(paths.values())) < len(paths) or set(paths.values()) - self._listed.keys():
            raise InputError(f"'{self.name}' was asked for files twice, or for some that it did not list.")
        files = {sample: self.root + self._listed[path] for sample, path in paths.items()}
        return open_store(self.name, files, experiment, None, experiment.data.cache_mb << 20, progress)
