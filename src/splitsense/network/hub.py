"""A run's devices as the engine needs them: each either answers, or is known to be away."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from queue import Empty

import numpy as np

from splitsense.errors import InputError, some
from splitsense.links.memory import MemoryLink
from splitsense.network.server import Line, Server
from splitsense.network.wire_pb2 import Down
from splitsense.protocol import messages as m
from splitsense.protocol.link import Delivery, Frame
from splitsense.settings.schema import Experiment
from splitsense.storage import write_bytes

log = logging.getLogger("splitsense")
ANSWER_S = 3600.0
"""A device that is alive, but has not answered in this time, is hung up on."""
MOST_FAULTS = 3
MOST_SETBACKS = 20
"""A device that is lost so often between two checkpoints would keep the run from ever going on."""


class Rejoined(Exception):
    """A device is back. It may have lost its state, so all parties return to a checkpoint."""


class Hub:
    def __init__(
        self, server: Server, names: Sequence[str], wait_s: float, memory: Path, begun: Callable[[], bool]
    ) -> None:
        """`memory` keeps what devices said of themselves, so that a run can resume while one is away."""
        self.server, self.names, self._wait_s, self._memory = server, list(names), wait_s, memory
        self._begun = begun
        self._bound: dict[str, Line] = {}
        self._away: set[str] = set()
        self._faults: Counter[str] = Counter()
        self.setbacks: Counter[str] = Counter()

    def _line(self, name: str) -> Line | None:
        line = self.server.lines.get(name)
        return line if line and line.open and self._faults[name] < MOST_FAULTS else None

    def _await(self, names: Sequence[str], seconds: float | None) -> list[str]:
        """Returns those that have not come."""
        with self.server.changed:
            self.server.changed.wait_for(lambda: all(map(self._line, names)), seconds)
        return [name for name in names if not self._line(name)]

    def gather(self) -> None:
        """Begin anew with whoever is there. A device that has never been heard is waited for without end."""
        if missing := [name for name in self.names if name not in self._away and not self._line(name)]:
            log.info("Waiting for %s.", some(missing, 12))
            self._await([name for name in missing if not self._place(name).exists()], None)
            self._go_on_without(self._await(missing, self._wait_s))
        self._bound = {name: line for name in self.names if (line := self._line(name))}
        self._away -= self._bound.keys()

    def _go_on_without(self, names: Sequence[str]) -> None:
        for name in names:
            log.warning("Going on without %s. It is taken back when it returns.", name)
        self._away.update(names)
        if self._away >= set(self.names):
            if min(self._faults[name] for name in self.names) >= MOST_FAULTS:
                raise InputError("No device is left: each keeps failing. Their own messages say why.")
            log.warning("No device is left. Waiting for one to return.")
            with self.server.changed:
                self.server.changed.wait_for(lambda: any(map(self._line, self.names)))
            raise Rejoined

    def fault(self, name: str, cause: str) -> None:
        """A malformed message costs the connection. After a few, the device is not taken back."""
        log.warning("Hanging up on %s: it sent a malformed message (%s).", name, cause)
        self._faults[name] += 1
        if line := self._bound.get(name):
            line.hang_up()
        if self._faults[name] > MOST_FAULTS:
            raise InputError(
                f"The device '{name}' keeps sending malformed messages. Leave it out with --devices."
            )
        if self._faults[name] == MOST_FAULTS:
            with suppress(Rejoined):
                self._go_on_without([name])

    def converse(
        self, orders: Mapping[str, Down], remember: bool = False, pinned: bool = False
    ) -> dict[str, bytes]:
        """One round trip with each device at once. With `remember`, one that is away gives its old answer.

        A `pinned` answer stands once the run has a checkpoint, whatever the device says later.
        """
        if any(map(self._line, self._away)):
            raise Rejoined
        keys = {
            name: sha256(b"".join(order.frames)).hexdigest() for name, order in orders.items() if remember
        }
        asked = [name for name in orders if name not in self._away]
        if not self._bound.keys() >= set(asked):
            raise Rejoined
        for name in asked:
            self._bound[name].orders.put(orders[name])
        answers = {name: answer for name in asked if (answer := self._answer(self._bound[name])) is not None}
        if lost := [name for name in asked if name not in answers]:
            self._handle_loss(lost, remember)
        for name, key in keys.items():
            if name in answers and not (pinned and self._begun() and (self._place(name) / key).exists()):
                write_bytes(self._place(name) / key, answers[name])
            elif (self._place(name) / key).exists():
                answers[name] = (self._place(name) / key).read_bytes()
            elif self._faults[name] >= MOST_FAULTS:
                raise InputError(f"The device '{name}' keeps failing. Leave it out with --devices.")
            else:
                log.warning("The run cannot start without %s. Waiting for it.", name)
                self._await([name], None)
                raise Rejoined
        return answers

    def _answer(self, line: Line) -> bytes | None:
        try:
            return line.answers.get(timeout=ANSWER_S)
        except Empty:
            line.hang_up()
            return None

    def _handle_loss(self, lost: Sequence[str], starting: bool) -> None:
        refusing = [name for name in lost if self._bound[name].refusal]
        if starting and refusing:
            raise InputError(f"The device '{refusing[0]}' refuses: {self._bound[refusing[0]].refusal}")
        self.setbacks.update(lost)
        for name in [name for name in lost if self.setbacks[name] >= MOST_SETBACKS]:
            self._faults[name] = MOST_FAULTS
            refusing.append(name)
        if awaited := [name for name in lost if name not in refusing]:
            log.warning("Lost %s. Waiting up to %g s.", some(awaited, 12), self._wait_s)
        gone = self._await(awaited, self._wait_s)
        self._go_on_without([*refusing, *gone])
        if len(gone) < len(awaited):
            raise Rejoined

    def _place(self, name: str) -> Path:
        return self._memory / sha256(name.encode()).hexdigest()[:16]

    def undismissed(self) -> list[str]:
        return [
            name
            for name in self.names
            if self._place(name).exists() and not (self._place(name) / "dismissed").exists()
        ]

    def dismiss(self, seconds: float) -> None:
        """Tell the devices that the run is over. One that is restarting has this long to hear it."""
        until = time.monotonic() + seconds
        while waiting := self.undismissed():
            for name in waiting:
                if line := self._line(name):
                    line.orders.put(Down(kind=Down.DISMISS))
                    if self._answer(line) is not None:
                        write_bytes(self._place(name) / "dismissed", b"")
            if time.monotonic() > until or set(self.undismissed()) <= self._away:
                return
            time.sleep(0.05)


class NetworkLink(MemoryLink):
    """Airtime is what the same bytes would take at each device's rate, as it is in one process."""

    def __init__(self, hub: Hub, experiment: Experiment, threads: int) -> None:
        super().__init__({name: lambda payload: None for name in hub.names}, experiment.link)
        self.links = {name: MemoryLink({}, experiment.on(name, experiment.link)) for name in hub.names}
        self._hub, self._threads = hub, threads

    def exchange(self, frames: Sequence[Frame], rng: np.random.Generator | None) -> Delivery:
        orders: dict[str, Down] = {}
        for frame in frames:
            for name in frame.to:
                orders.setdefault(name, Down(kind=Down.TRAIN, threads=self._threads)).frames.append(
                    frame.payload
                )
        kinds = {type(m.decode(frame.payload)) for frame in frames if rng is None}
        replies = {
            name: reply for name, reply in self._hub.converse(orders, m.Setup in kinds).items() if reply
        }
        if m.Checkpoint in kinds:
            self._hub.setbacks.clear()
        return Delivery(
            replies,
            [max(self.links[name].seconds(frame.payload) for name in frame.to) for frame in frames],
            {name: self.links[name].seconds(reply) for name, reply in replies.items()},
            {name: len(reply) for name, reply in replies.items()},
            {name: sum(map(self.links[name].seconds, order.frames)) for name, order in orders.items()},
        )
