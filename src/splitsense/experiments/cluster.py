"""Tasks on a Dask cluster whose workers share no disk with the caller.

What the tasks read goes to every worker, also to one that joins later, and lies there under a folder that
stands for the caller's root. What a task writes comes back with its result.
"""

import asyncio
import io
import logging
import os
import shutil
import sys
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
import msgspec
from distributed import Client, KilledWorker, Worker, WorkerPlugin, as_completed, get_worker

from splitsense.errors import InputError
from splitsense.experiments.workers import Result, Task, kept
from splitsense.storage import write_bytes

log = logging.getLogger("splitsense")

PARCEL_BYTES = 128 << 20
MAX_SHIPPED_BYTES = 8 << 30
CONNECT_S = 15
AHEAD, AHEAD_BYTES = 1000, 2 << 30
"""The most tasks that the scheduler holds at a time. Arrays in memory travel with each."""

_ONE_AT_A_TIME = threading.Lock()
"""PyTorch has one random state a process, so two tasks side by side would spoil each other."""
_NAMING_PATHS = (".toml", ".csv", ".json")


class _File(NamedTuple):
    name: str
    content: bytes
    private: bool


def on_cluster(
    cluster: object, tasks: Iterable[Task[Result]], reads: Collection[Path]
) -> Iterator[tuple[int, Result]]:
    token, files = uuid4().hex, _files_in(reads)
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        client = _client(cluster, stack)
        _require_same_version(client)
        for number, parcel in enumerate(_parcels(files)):
            name = f"splitsense-{token}-{number}"
            client.register_plugin(_Parcel(token, parcel), name=name)
            stack.callback(_take_back, client, name)
        for module in _own_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        waiting, finished = enumerate(tasks), as_completed(loop=client.loop)
        running: dict[Any, tuple[int, Path]] = {}
        stack.callback(lambda: running and client.cancel(list(running)))

        def submit() -> None:
            for number, task in waiting:
                pickled, key = cloudpickle.dumps(task), f"splitsense-{token[:8]}{number:08x}"
                running[future := client.submit(_work, token, pickled, key=key, priority=-number)] = (
                    number,
                    task.folder,
                )
                finished.add(future)
                if len(running) >= min(AHEAD, AHEAD_BYTES // len(pickled)):
                    return

        submit()
        for future in finished:
            number, folder = running.pop(future)
            result, written = _outcome(future, folder)
            for file in written:
                write_bytes(folder / file.name, file.content, file.name.endswith("json"), file.private)
            future.release()
            submit()
            yield number, result


def _client(cluster: object, stack: ExitStack) -> Any:
    if isinstance(cluster, Client):
        return cluster
    try:
        return stack.enter_context(Client(cluster, timeout=CONNECT_S, set_as_default=False))
    except (OSError, ValueError) as error:
        raise InputError(f"--cluster {cluster}: no Dask scheduler answers there ({error}).") from error


def _require_same_version(client: Any) -> None:
    ours = version("splitsense")
    if not (theirs := client.run(version, "splitsense", on_error="return")):
        log.warning("The cluster has no workers yet. Waiting for them.")
    for worker, found in theirs.items():
        if found != ours:
            has = f"splitsense {found}" if isinstance(found, str) else "no splitsense"
            raise InputError(f"The worker {worker} has {has}. Install splitsense {ours} on all of them.")


def _take_back(client: Any, name: str) -> None:
    # A scheduler that is gone has nothing to take back, and must not hide why the study ended.
    with suppress(OSError, RuntimeError):
        if client.status == "running":
            client.unregister_worker_plugin(name)


def _outcome(future: Any, folder: Path) -> tuple[Any, list[_File]]:
    if future.cancelled():
        raise InputError("The scheduler was lost. What has finished is kept; repeat the command to go on.")
    try:
        outcome: tuple[Any, list[_File]] = future.result()
    except KilledWorker as error:
        raise InputError(
            f"Every worker that took up {folder.name} died. Give them more memory, or lower data.cache_mb."
        ) from error
    return outcome


def _own_modules() -> list[Any]:
    """The user's scripts that are loaded, which the workers could not import."""
    places = {Path.cwd(), Path(sys.argv[0]).resolve().parent}
    return [
        module
        for name, module in list(sys.modules.items())
        if name != "__main__"
        and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and Path(file).name == f"{name}.py"
        and Path(file).parent in places
    ]


def _files_in(reads: Collection[Path]) -> list[str]:
    sizes = {str(path): path.stat().st_size for path in reads if path.is_file()}
    folders = [path for path in reads if path.is_dir()]
    while folders:
        real = (folder := folders.pop()).resolve()
        for entry in (entry for entry in os.scandir(folder) if not entry.name.startswith(".")):
            if entry.is_file():
                sizes[entry.path] = entry.stat().st_size
            # A link to a folder above it would lead round for ever.
            elif entry.is_dir() and not real.is_relative_to(Path(entry).resolve()):
                folders.append(Path(entry))
    if (size := sum(sizes.values())) > MAX_SHIPPED_BYTES:
        raise InputError(
            f"The data holds {size / 2**30:.1f} GiB, and at most {MAX_SHIPPED_BYTES >> 30} go to a cluster."
        )
    return list(sizes)


def _parcels(files: list[str]) -> Iterator[bytes]:
    parcel, size = {}, 0
    for path in files:
        with io.FileIO(path) as file:
            parcel[os.fsencode(_rootless(path))] = content = file.readall()
        if (size := size + len(content)) > PARCEL_BYTES:
            yield msgspec.msgpack.encode(parcel)
            parcel, size = {}, 0
    yield msgspec.msgpack.encode(parcel)


def _rootless(path: str | Path) -> str:
    return os.path.splitdrive(path)[1].replace(os.sep, "/").lstrip("/")


def _root(worker: Worker, token: str) -> Path:
    return Path(worker.local_directory).resolve() / f"splitsense-{token}"


class _Parcel(WorkerPlugin):
    def __init__(self, token: str, content: bytes) -> None:
        self.token, self.content = token, content

    async def setup(self, worker: Worker) -> None:
        await asyncio.to_thread(self._unpack, _root(worker, self.token))

    def _unpack(self, root: Path) -> None:
        files = {os.fsdecode(name): content for name, content in msgspec.msgpack.decode(self.content).items()}
        self.content = b""
        root.mkdir(0o700, exist_ok=True)
        for folder in {name.rpartition("/")[0] for name in files}:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with open(f"{root}/{name}", "wb") as file:  # noqa: PTH123
                file.write(content)

    def teardown(self, worker: Worker) -> None:
        root = _root(worker, self.token)
        kept.clear()
        # The user may change these modules before the next study.
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(root)):
                del sys.modules[name]
        threading.Thread(target=shutil.rmtree, args=(root, True)).start()


def _work(token: str, pickled: bytes) -> tuple[object, list[_File]]:
    root, task = _root(get_worker(), token), cloudpickle.loads(pickled)
    with _ONE_AT_A_TIME:
        folder, written = root / _rootless(task.folder), []
        try:
            result = task(lambda path: root / _rootless(path))
            # A run counts as finished once metrics.json is there, so that comes last.
            for path in sorted(
                filter(Path.is_file, folder.rglob("*")), key=lambda p: p.name == "metrics.json"
            ):
                content = path.read_bytes()
                if path.suffix in _NAMING_PATHS:
                    content = content.replace(bytes(root), b"")
                written.append(
                    _File(path.relative_to(folder).as_posix(), content, not path.stat().st_mode & 0o77)
                )
        except InputError as error:
            raise InputError(str(error).replace(str(root), "")) from None
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    return result, written
