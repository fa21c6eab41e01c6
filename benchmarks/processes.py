"""Parties as real processes that start in a moment, because PyTorch is loaded once for all."""

import logging
import multiprocessing
import socket
import sys

import splitsense

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "splitsense.experiments.runs.training",
        "splitsense.report.pages",
        *(f"splitsense.experiments.deployment.{name}" for name in ("surveying", "live", "sensing")),
    ]
)


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _call(log, function, arguments, options):
    logging.basicConfig(filename=log, format="%(message)s")
    logging.getLogger("splitsense").setLevel(logging.INFO)
    try:
        function(*arguments, **options)
    except splitsense.InputError as error:
        logging.error("Error: %s", error)
        sys.exit(2)


def start(log, function, *arguments, **options):
    """Messages go to the file `log`."""
    process = _CONTEXT.Process(target=_call, args=(log, function, arguments, options), daemon=True)
    process.start()
    return process


class Site:
    """A coordinator and devices on this machine, with their keys, folders and logs in `root`."""

    def __init__(self, root, data, devices):
        self.root, self.data, self.devices, self.address = root, data, list(devices), free_address()
        self.keys = splitsense.keys(root / "keys", self.devices, "127.0.0.1")
        self.running = {}

    def start(self, name, **options):
        if name == "coordinator":
            call = splitsense.coordinator, self.keys / name, self.address, self.root / "run"
        else:
            call = (
                splitsense.device,
                self.data / name,
                options.pop("keys", self.keys / name),
                self.address,
                self.root / name,
            )
        self.running[name] = start(self.root / f"{name}.log", *call, **options)
        return self.running[name]

    def start_all(self, **options):
        self.start("coordinator", **options)
        for name in self.devices:
            self.start(name)

    def kill(self, name):
        self.running[name].kill()
        self.running[name].join()

    def finish(self, name="coordinator", seconds=120):
        self.running[name].join(seconds)
        return self.running[name].exitcode

    def log(self, name="coordinator"):
        return path.read_text() if (path := self.root / f"{name}.log").exists() else ""

    def close(self):
        for name in self.running:
            self.kill(name)
