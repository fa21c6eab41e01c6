"""A device's end: it dials out, and dials again for as long as the coordinator is away."""

import logging
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Protocol

import grpc
from google.protobuf.message import DecodeError

from splitsense.errors import InputError, Malformed, Refusal
from splitsense.network import terms
from splitsense.network.keys import Keys
from splitsense.network.wire_pb2 import Answer, Down, Hello, Up

log = logging.getLogger("splitsense")
REDIAL_S = (0.1, 2.0)
_UNTOLD = "It cannot use its samples as asked. Its own terminal says why."
Send = Callable[[Up], None]


class Party(Protocol):
    def hello(self) -> Hello: ...

    def welcome(self, order: Down, send: Send) -> None: ...

    def obey(self, order: Down) -> bytes:
        """Raises `InputError` to refuse, and `Malformed` to hang up."""

    def part(self) -> None:
        """The connection has ended."""


class Dialler:
    def __init__(self, keys: Keys, connect: str, party: Party) -> None:
        self._keys, self._address, self._party = keys, terms.address(connect, "--connect"), party
        self._stopped = threading.Event()
        self._outbox: SimpleQueue[Up | None] = SimpleQueue()
        self._channel: grpc.Channel | None = None
        self._told = ""

    def stop(self) -> None:
        """End the stream after what has been sent."""
        self._stopped.set()
        self._outbox.put(None)

    def abort(self) -> None:
        if self._channel:
            self._channel.close()

    def run(self) -> None:
        """Until the coordinator dismisses the device, or `stop`."""
        keys, pause_s = self._keys, REDIAL_S[0]
        credentials = grpc.ssl_channel_credentials(keys.authority, keys.private, keys.certificate)
        options = [*terms.OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        while True:
            began = time.monotonic()
            self._outbox = SimpleQueue()
            outbox = self._outbox
            if self._stopped.is_set():
                return
            with grpc.secure_channel(f"dns:///{self._address}", credentials, options) as self._channel:
                try:
                    self._talk(self._channel, outbox)
                except grpc.RpcError as error:
                    self._explain(error)
                except (Malformed, DecodeError) as error:
                    log.warning("Hanging up: the coordinator sent a malformed message (%s).", error)
                finally:
                    outbox.put(None)
                    self._party.part()
            pause_s = (
                REDIAL_S[0] if time.monotonic() - began > REDIAL_S[1] else min(1.3 * pause_s, REDIAL_S[1])
            )
            self._stopped.wait(pause_s)

    def _talk(self, channel: grpc.Channel, outbox: "SimpleQueue[Up | None]") -> None:
        outbox.put(Up(protocol=terms.PROTOCOL, hello=self._party.hello()))
        join: Any = channel.stream_stream(f"/{terms.SERVICE}/{terms.METHOD}", Up.SerializeToString, None)
        call = join(iter(outbox.get, None))
        for order in map(Down.FromString, call):
            if order.kind == Down.CLOCK:
                outbox.put(Up(answer=Answer(clock_s=time.time())))
            elif order.kind == Down.WELCOME:
                self._say(f"Connected to {self._address} as {self._keys.name}.")
                self._party.welcome(order, outbox.put)
            else:
                try:
                    outbox.put(Up(answer=Answer(turn=order.turn, payload=self._party.obey(order))))
                except InputError as refusal:
                    outbox.put(Up(refusal=str(refusal) if isinstance(refusal, Refusal) else _UNTOLD))
                    _let_arrive(call)
                    raise
                if order.kind == Down.DISMISS:
                    self._stopped.set()
                    return _let_arrive(call, outbox)
        return None

    def _explain(self, error: grpc.RpcError) -> None:
        details = error.details() or ""
        if error.code() == grpc.StatusCode.PERMISSION_DENIED:
            raise InputError(f"The coordinator refuses '{self._keys.name}': {details}.") from error
        if error.code() == grpc.StatusCode.UNIMPLEMENTED:
            raise InputError(
                f"{self._address} speaks another protocol version. Install the same splitsense on both."
            )
        if "not in peer certificate" in details or "Hostname Verification" in details:
            raise InputError(
                f"The coordinator's certificate does not name the host in --connect {self._address}. "
                "Dial the one that `splitsense keys --host` was given."
            ) from error
        if "CERTIFICATE_VERIFY_FAILED" in details:
            raise InputError(
                f"The certificate of {self._address} is not the coordinator's of these keys "
                f"({self._keys.folder}). Both folders must come from one `splitsense keys` folder."
            ) from error
        if not self._stopped.is_set():
            cause = f": {details}" if details.startswith(("the coordinator", "it sent")) else ""
            self._say(f"Waiting for the coordinator at {self._address}{cause}.")

    def _say(self, text: str) -> None:
        if text != self._told:
            self._told = text
            log.info(text)


def _let_arrive(call: "grpc.Future[bytes]", outbox: "SimpleQueue[Up | None] | None" = None) -> None:
    """Closing at once could lose the last message."""
    if outbox:
        outbox.put(None)
    ended = threading.Event()
    call.add_done_callback(lambda _: ended.set())
    ended.wait(1)
