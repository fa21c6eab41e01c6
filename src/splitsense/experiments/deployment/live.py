"""Predicting with trained parties as new data comes."""

import logging
import math
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from queue import Empty, Full, Queue
from typing import TYPE_CHECKING, Any, Self

from splitsense.data.records import Source
from splitsense.errors import InputError, Malformed
from splitsense.experiments.deployment.joining import DeviceFolder
from splitsense.experiments.folder import NETWORK, RunFolder
from splitsense.network import require_libraries
from splitsense.settings.files import build
from splitsense.settings.options import PathName
from splitsense.settings.parts import Parts
from splitsense.settings.schema import DeviceSettings

if TYPE_CHECKING:
    from splitsense.experiments.deployment.sensing import Sensor, Watcher
    from splitsense.network.client import Send
    from splitsense.network.wire_pb2 import Down, Hello, Sighting

log = logging.getLogger("splitsense")
DEADLINE_S = 0.5
FLUSH_S = 2.0
"""How long a closing device tries to send what it still has."""
MOST_WAITING = 10_000
MOST_ID_LENGTH = 1000
Key = tuple[str, int | None]


class _Party:
    """What both ends do with a sensor of their own."""

    _sensor: "Sensor | None" = None
    _watcher: "Watcher | None" = None
    _feeder: threading.Thread | None = None

    def __init__(self) -> None:
        self._began_s = time.time()

    def _watch(self, folder: PathName | None) -> None:
        from splitsense.experiments.deployment.sensing import Watcher

        self._watcher = Watcher(Path(folder).expanduser(), self._began_s) if folder else None

    def _feed(self) -> None:
        if self._watcher and self._sensor:
            self._feeder = threading.Thread(target=self._watcher.feed, args=(self._sensor,), daemon=True)
            self._feeder.start()

    def push(self, name: str, source: Source) -> None:
        """Encode a new sample with this id: an array, a file or a `Series`.

        For forecasts and events, `name` is the recording and `source` a `Series` of its newest readings.
        """
        if not self._sensor:
            raise InputError("This coordinator has no sensor of its own.")
        self._sensor.push(name, source)

    def close(self) -> None:
        if self._watcher and self._feeder:
            self._watcher.stopped.set()
            self._feeder.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class LiveDevice(_Party):
    """Sends the code of each sample that is pushed, or that appears in `folder`."""

    def __init__(
        self,
        keys: PathName,
        connect: str,
        state: PathName,
        *,
        folder: PathName | None = None,
        allow: Sequence[str] = (),
    ) -> None:
        super().__init__()
        require_libraries("A device")
        from splitsense.experiments.deployment.sensing import Sensor
        from splitsense.network.client import Dialler
        from splitsense.network.keys import Keys

        own, stored = (
            Keys.read(Path(keys).expanduser(), coordinator=False),
            DeviceFolder(Path(state).expanduser()),
        )
        if not self.is_trained(state) or (facts := stored.facts())["name"] != own.name:
            raise InputError(f"{stored.path} holds no finished training of the device '{own.name}'.")
        self._name, self._run, self._error = own.name, facts["run"], list[InputError]()
        self._send: Send | None = None
        self._unsent: deque[Sighting] = deque(maxlen=MOST_WAITING)
        self._turn = threading.Lock()
        self._watch(folder)
        settings = DeviceSettings.model_validate(facts["settings"])
        self._sensor = Sensor(
            own.name, stored.weights, settings, build(facts["reading"]), Parts(allowed=allow), self._tell
        )
        self._dialler = Dialler(own, connect, self)
        self._thread = threading.Thread(target=self._dial, daemon=True)
        self._thread.start()
        self._feed()

    @staticmethod
    def is_trained(state: PathName) -> bool:
        return bool(DeviceFolder(Path(state).expanduser()).facts().get("finished"))

    def wait(self) -> None:
        """Until `close`, or until the coordinator refuses the device."""
        self._thread.join()
        if self._error:
            raise self._error[0]

    def close(self) -> None:
        super().close()
        until = time.monotonic() + FLUSH_S
        while self._unsent and self._thread.is_alive() and time.monotonic() < until:
            time.sleep(0.01)
        self._dialler.stop()
        self._thread.join(FLUSH_S)
        self._dialler.abort()
        self._thread.join()

    def _dial(self) -> None:
        try:
            self._dialler.run()
        except InputError as error:
            self._error.append(error)

    def _tell(self, sighting: "Sighting | None" = None) -> None:
        from splitsense.network.wire_pb2 import Up

        if self._error:
            raise self._error[0]
        with self._turn:
            self._unsent.extend([sighting] if sighting else [])
            while self._send and self._unsent:
                self._send(Up(sighting=self._unsent.popleft()))

    def hello(self) -> "Hello":
        from splitsense.network.wire_pb2 import Hello

        return Hello(name=self._name, run=self._run, live=True)

    def welcome(self, order: "Down", send: "Send") -> None:
        if not (abs(order.offset_s) < 1e11 and 0 <= order.stride_s < 1e10 and self._sensor):
            raise Malformed("the coordinator", "its clock is no number")
        self._sensor.offset_s, self._sensor.stride_s, self._send = order.offset_s, order.stride_s, send
        self._tell()

    def obey(self, order: "Down") -> bytes:
        raise Malformed("the coordinator", "a live device takes no orders")

    def part(self) -> None:
        self._send = None


class LiveCoordinator(_Party):
    """Iterate over it for the predictions. Each comes once every connected device has sent its code, and at
    the latest `deadline_s` after the first did.
    """

    def __init__(
        self,
        keys: PathName,
        listen: str,
        run: PathName,
        *,
        data: PathName | None = None,
        deadline_s: float = DEADLINE_S,
    ) -> None:
        super().__init__()
        require_libraries("The coordinator")
        from splitsense.experiments.deployment.coordinating import run_id
        from splitsense.experiments.deployment.deciding import Decisions
        from splitsense.experiments.deployment.sensing import Sensor
        from splitsense.network.keys import Keys
        from splitsense.network.server import Server

        own, folder = Keys.read(Path(keys).expanduser(), coordinator=True), RunFolder(Path(run).expanduser())
        folder.require_finished()
        if not (folder.path / NETWORK).exists():
            raise InputError(
                f"{folder.path} was trained on one machine. Use `splitsense predict` or `export`."
            )
        if not 0 <= deadline_s < math.inf:
            raise InputError(f"--deadline {deadline_s:g}: give seconds, from 0 on.")
        self._deadline_s, self._decisions = deadline_s, Decisions(folder)
        self._arrivals: Queue[tuple[str, Key, Any, float] | None] = Queue(MOST_WAITING)
        self._open: dict[Key, tuple[float, dict[str, Any]]] = {}
        self._settled: OrderedDict[Key, set[str]] = OrderedDict()
        experiment = folder.experiment()
        if name := experiment.coordinator:
            self._watch(data)
            settings = experiment.device_settings(name)
            self._sensor = Sensor(
                name, folder.party(name)[0], settings, experiment, Parts(), lambda s: self._sighted(name, s)
            )
        elif data:
            raise InputError(f"The run in {folder.path} has no sensor of the coordinator's own, for --data.")
        self._server = Server(
            own,
            listen,
            run_id(folder),
            self._decisions.devices.__contains__,
            self._sighted,
            experiment.windows.stride_s or 0,
        )
        log.info("Live on %s.", listen)
        self._feed()

    @property
    def connected(self) -> set[str]:
        lines = list(self._server.lines.values())
        return {line.name for line in lines if line.open} | ({self._sensor.name} if self._sensor else set())

    def _sighted(self, device: str, sighting: "Sighting") -> None:
        if len(sighting.id) > MOST_ID_LENGTH or sighting.HasField("end") != self._decisions.windowed:
            raise ValueError("it names no sample")
        key = sighting.id, sighting.end if self._decisions.windowed else None
        try:
            self._arrivals.put_nowait(
                (device, key, self._decisions.decode(device, sighting.code), time.monotonic())
            )
        except Full:
            log.warning("Predictions are not being read: a code of %s was dropped.", device)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while True:
            oldest = next(iter(self._open), None)
            left_s = None if oldest is None else self._open[oldest][0] + self._deadline_s - time.monotonic()
            try:
                arrival = self._arrivals.get(timeout=None if left_s is None else max(0, left_s))
            except Empty:
                assert oldest
                yield self._settle(oldest)
                continue
            if arrival is None:
                return
            device, key, code, came = arrival
            # Whatever was overdue when this code came is settled first, however fast codes keep coming.
            for late in [
                k
                for k, _ in zip(self._open, range(8), strict=False)
                if self._open[k][0] + self._deadline_s < came
            ]:
                yield self._settle(late)
            if device in self._settled.get(key, ()):
                # The same id again is a new sample, whereas a code from one that was silent is just late.
                del self._settled[key]
            if key not in self._settled:
                (codes := self._open.setdefault(key, (came, {}))[1])[device] = code
                if codes.keys() >= self.connected:
                    yield self._settle(key)

    def _settle(self, key: Key) -> dict[str, Any]:
        self._settled[key] = set(self._open[key][1])
        if len(self._settled) > MOST_WAITING:
            self._settled.popitem(last=False)
        return self._decisions.decide(*key, self._open.pop(key)[1])

    def close(self) -> None:
        super().close()
        self._server.close()
        self._arrivals.queue.clear()
        self._arrivals.put(None)
