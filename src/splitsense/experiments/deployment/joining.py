"""`device`: one sensor's part in a run on another machine."""

import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from splitsense.data.holders import OwnFolder
from splitsense.errors import InputError, Malformed, Refusal
from splitsense.experiments.folder import holds_files
from splitsense.network import require_libraries
from splitsense.progress import Progress, silent
from splitsense.settings.options import PathName
from splitsense.settings.parts import Parts
from splitsense.storage import locked, read_facts, write_json

if TYPE_CHECKING:
    from splitsense.learning.guard import Guard
    from splitsense.network.client import Send
    from splitsense.network.wire_pb2 import Down, Hello

log = logging.getLogger("splitsense")
FORMAT = 1
MAX_BITS = 262_144
MAX_REQUESTS = 10_000


@dataclass(frozen=True)
class DeviceFolder:
    """What a device keeps of a run."""

    path: Path

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    def facts(self) -> dict[str, Any]:
        if not (self.path / "device.json").exists():
            if holds_files(self.path):
                raise InputError(f"{self.path} exists and is not a device's folder. Choose another --out.")
            return {}
        return read_facts(self.path / "device.json", FORMAT)

    def record(self, **facts: object) -> None:
        write_json(self.path / "device.json", {"format": FORMAT} | self.facts() | facts)


def device(
    folder: PathName,
    keys: PathName,
    connect: str,
    out: PathName,
    *,
    max_bits: int = MAX_BITS,
    max_requests: int = MAX_REQUESTS,
    share_weights: bool = False,
    allow: Sequence[str] = (),
    progress: Progress = silent,
) -> Path:
    """Train on this folder's samples with the coordinator, until it ends the run. The same call resumes.

    `allow` names, as `module:name`, the encoders and codecs of your own that the coordinator may ask for.
    """
    require_libraries("A device")
    from splitsense.network.client import Dialler
    from splitsense.network.keys import Keys

    own, state = Keys.read(Path(keys).expanduser(), coordinator=False), DeviceFolder(Path(out).expanduser())
    samples = OwnFolder(own.name, Path(folder).expanduser())
    if (facts := state.facts()).get("name", own.name) != own.name:
        raise InputError(f"{state.path} belongs to the device '{facts['name']}'. Choose another --out.")
    if facts.get("finished"):
        log.info("%s holds a finished run. For a new one, choose another --out.", state.path)
        return state.path.resolve()
    member = _Member(samples, state, (max_bits, max_requests, share_weights), Parts(allowed=allow), progress)
    dialler = Dialler(own, connect, member)
    with locked(state.path):
        dialler.run()
    return state.path.resolve()


class _Member:
    def __init__(
        self,
        samples: OwnFolder,
        state: DeviceFolder,
        limits: tuple[int, int, bool],
        parts: Parts,
        progress: Progress,
    ) -> None:
        from splitsense.experiments.deployment.surveying import Surveyed
        from splitsense.learning.guard import Limits

        self._name, self._state, self._limits, self._parts = samples.name, state, Limits(*limits), parts
        self._surveyed, self._progress = Surveyed(samples, progress), progress
        self._asked = Counter[str](state.facts().get("asked", {}))
        self._guard: Guard | None = None

    def hello(self) -> "Hello":
        from splitsense.network.wire_pb2 import Hello

        learned = self._state.weights.exists() or any(self._state.path.glob("checkpoints/*.safetensors"))
        return Hello(name=self._name, run=self._state.facts()["run"] if learned else "")

    def welcome(self, order: "Down", send: "Send") -> None:
        if self.hello().run not in ("", order.run):
            raise InputError(f"{self._state.path} holds the state of another run. Choose another --out.")
        self._state.record(name=self._name, run=order.run)

    def obey(self, order: "Down") -> bytes:
        if order.kind == order.SURVEY and len(order.frames) == 1:
            self.part()
            return self._surveyed.answer(order.frames[0])
        if order.kind == order.DISMISS:
            if not self._state.weights.exists():
                raise Refusal("The run ended while this device was away, so it has no final weights.")
            self._state.record(finished=True)
            shutil.rmtree(self._state.path / "checkpoints", ignore_errors=True)
            return b""
        if order.kind != order.TRAIN or not self._surveyed.store or not 0 < order.threads <= 1024:
            raise Malformed("the coordinator", "an order came out of turn")
        return self._train(order)

    def _train(self, order: "Down") -> bytes:
        from splitsense.protocol import messages as m

        guard, reply = self._guard or self._begin(order.threads), b""
        settings = guard.settings
        for payload in order.frames:
            reply = guard.handle(payload) or reply
            if len(payload) < 16 and isinstance(message := m.decode(payload), m.Checkpoint):
                self._keep_count()
                self._progress(
                    "Training", message.step, (settings and settings.training.steps) or message.step
                )
        if guard.settings and guard.settings is not settings:
            self._state.record(
                settings=guard.settings.model_dump(mode="json"), reading=self._surveyed.reading
            )
        return reply

    def _begin(self, threads: int) -> "Guard":
        import torch

        from splitsense.experiments.runs.parties import choose_accelerator
        from splitsense.learning.checkpoints import Shelf
        from splitsense.learning.device import Device
        from splitsense.learning.guard import Guard

        store = self._surveyed.store
        assert store
        torch.set_num_threads(threads)
        torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32 = True, False
        shelf = Shelf(self._state.weights, self._state.path / "checkpoints")
        inner = Device(store, self._parts, choose_accelerator("auto"), shelf, None)
        self._guard = Guard(inner, store, self._limits, self._asked, self._surveyed.files)
        return self._guard

    def _keep_count(self) -> None:
        if self._guard:
            self._state.record(asked=self._asked)

    def part(self) -> None:
        self._keep_count()
        self._guard = None
