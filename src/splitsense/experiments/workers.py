"""Where the tasks of a study or a simulation run: in processes here, or on a cluster."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from splitsense.errors import InputError, extra

Result = TypeVar("Result", covariant=True)
Here = Callable[[Path], Path]
"""Turns a path of the caller's into the one that stands for it where the task runs."""

kept: dict[str, Any] = {}
"""What a worker holds on to for its next task, such as the samples that it has read."""


class Task(Protocol[Result]):
    @property
    def folder(self) -> Path:
        """What the task writes in here arrives on the caller's disk."""

    def __call__(self, here: Here) -> Result: ...


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    cluster: object = None
    """The address of a Dask scheduler, or a Dask cluster or client."""

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}.")
        if self.cluster is not None and self.jobs:
            raise InputError("Give --jobs or --cluster, not both: a cluster has its own workers.")
        if self.cluster is not None:
            extra("distributed", "cluster", "--cluster")

    def processes(self, tasks: int) -> int:
        """How many share this machine's memory, when there are so many tasks."""
        from joblib import cpu_count

        return 1 if self.cluster else max(1, min(self.jobs or cpu_count(), tasks))

    def map(
        self, tasks: Iterable[Task[Result]], processes: int, reads: Collection[Path] = ()
    ) -> Iterator[tuple[int, Result]]:
        """Each task's number and result, as they finish. `reads` are the files and folders they need."""
        if self.cluster:
            from splitsense.experiments.cluster import on_cluster

            yield from on_cluster(self.cluster, tasks, reads)
            return
        from joblib import Parallel, delayed

        with warnings.catch_warnings():
            # joblib replaces a worker that has grown, as one does on loading PyTorch. No task is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            pool = Parallel(processes, return_as="generator_unordered", batch_size=1)
            yield from pool(delayed(_in_place)(number, task) for number, task in enumerate(tasks))


def _in_place(number: int, task: Task[Result]) -> tuple[int, Result]:
    return number, task(Path)
