"""A Dask scheduler and its workers, each a process on 127.0.0.1."""

import os
import subprocess
import sys
from pathlib import Path

from distributed import Client
from processes import free_address

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class LocalCluster:
    def __init__(self, folder, workers):
        self.folder, self.processes, self.workers = Path(folder), [], []
        self.folder.mkdir(parents=True, exist_ok=True)
        self.address = f"tcp://{free_address()}"
        self._start("scheduler", "--port", self.address.rpartition(":")[2])
        try:
            for _ in range(workers):
                self.add_worker()
            self.client = Client(self.address, timeout=90, set_as_default=False)
            self.client.wait_for_workers(workers, timeout=90)
        except BaseException:
            self._end()
            raise

    def _start(self, *words):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *map(str, words), *LOCAL],
                cwd=self.folder,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def add_worker(self, threads=1):
        scratch = self.folder / f"worker-{len(self.workers)}"
        words = ("--nthreads", threads, "--no-nanny", "--memory-limit", 0, "--local-directory", scratch)
        self.workers.append(self._start("worker", self.address, *words))

    def _end(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self._end()
