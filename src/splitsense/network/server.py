"""The coordinator's end: it admits devices by their certificates, and keeps a line to each."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from queue import SimpleQueue
from typing import Any, NoReturn

import grpc
from cryptography import x509
from google.protobuf.message import DecodeError

from splitsense.errors import InputError
from splitsense.network import terms
from splitsense.network.keys import Keys, name_in
from splitsense.network.wire_pb2 import Down, Hello, Sighting, Up
from splitsense.settings.schema import MAX_DEVICES

log = logging.getLogger("splitsense")
CLOCK_TRIPS = 5
HANDSHAKE_S = 3.0
"""A connection that has not said hello by then is taken to have failed its handshake."""
Sighted = Callable[[str, Sighting], None]
"""Raises ValueError for a sighting that cannot be used."""


class Line:
    """One connection. `None`, in either queue, closes it."""

    def __init__(self, name: str, serial: str, hang_up: Callable[[], object]) -> None:
        self.name, self.serial, self._hang_up = name, serial, hang_up
        self.orders: SimpleQueue[Down | None] = SimpleQueue()
        self.answers: SimpleQueue[bytes | None] = SimpleQueue()
        self.open = True
        self.live = False
        self.refusal = ""

    def closed(self) -> None:
        self.open = False
        self.orders.put(None)
        self.answers.put(None)

    def hang_up(self) -> None:
        self._hang_up()
        self.closed()


class Server:
    def __init__(
        self,
        keys: Keys,
        listen: str,
        run: str,
        wanted: Callable[[str], bool],
        sighted: Sighted | None,
        stride_s: float = 0,
    ) -> None:
        """With `sighted` it takes devices that predict, and else those that train."""
        self.lines: dict[str, Line] = {}
        self._stride_s = stride_s
        self.changed = threading.Condition()
        self._keys, self._run, self._wanted, self._sighted = keys, run, wanted, sighted
        self._handshakes, self._hellos, self._stopped = list[float](), 0, threading.Event()
        self._server = grpc.server(
            ThreadPoolExecutor(2 * MAX_DEVICES),
            options=terms.OPTIONS,
            maximum_concurrent_rpcs=2 * MAX_DEVICES,
        )
        method: dict[str, grpc.RpcMethodHandler[bytes, Down]] = {
            terms.METHOD: grpc.stream_stream_rpc_method_handler(self._join, None, Down.SerializeToString)
        }
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(terms.SERVICE, method)])
        own = grpc.ssl_server_certificate_configuration([(keys.private, keys.certificate)], keys.authority)
        credentials = grpc.dynamic_ssl_server_credentials(
            own, self._on_handshake, require_client_authentication=True
        )
        try:
            self._server.add_secure_port(terms.address(listen, "--listen"), credentials)
        except RuntimeError as error:
            raise InputError(
                f"--listen {listen}: the port is in use, or the address is not this machine's."
            ) from error
        self._server.start()
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        self._stopped.set()
        for line in list(self.lines.values()):
            line.hang_up()
        self._server.stop(1).wait()

    def _on_handshake(self) -> grpc.ServerCertificateConfiguration:
        """gRPC tells Python nothing of a failed handshake, but asks for new keys before each one."""
        self._handshakes.append(time.monotonic())
        return None  # type: ignore[return-value]

    def _watch(self) -> None:
        while not self._stopped.wait(0.5):
            if self._handshakes and time.monotonic() - self._handshakes[0] > HANDSHAKE_S:
                due = sum(time.monotonic() - began > HANDSHAKE_S for began in self._handshakes)
                del self._handshakes[:due]
                if due > self._hellos:
                    log.warning(
                        "A connection failed its TLS handshake: it has no certificate, or one from other "
                        "keys, or it dialled a host that the coordinator's certificate does not name."
                    )
                self._hellos = max(0, self._hellos - due)
            try:
                members = self._keys.members()
            except InputError:
                continue
            for line in list(self.lines.values()):
                if line.open and members.get(line.name) != line.serial:
                    log.warning("The certificate of %s has been revoked.", line.name)
                    line.hang_up()

    def _join(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Down]:
        self._hellos += 1
        peer: Mapping[str, Any] = context.auth_context()
        certificate = x509.load_pem_x509_certificate(peer["x509_pem_cert"][0])
        line = Line(name_in(certificate), f"{certificate.serial_number:x}", context.cancel)
        context.add_callback(line.closed)
        try:
            self._admit(line, Up.FromString(next(requests)), context)
            yield from self._talk(line, requests)
        except (StopIteration, EOFError, grpc.RpcError):
            pass
        except (DecodeError, ValueError) as error:
            _refuse(context, line, f"it sent a malformed message ({error})", grpc.StatusCode.INVALID_ARGUMENT)
        finally:
            line.closed()
            if self.lines.get(line.name) is line and not self._stopped.is_set():
                log.info("%s has left.", line.name)

    def _admit(self, line: Line, first: Up, context: grpc.ServicerContext) -> None:
        hello: Hello = first.hello
        if self._keys.members().get(line.name) != line.serial:
            _refuse(
                context, line, "its certificate has been revoked, or is not in the coordinator's devices.json"
            )
        if first.protocol != terms.PROTOCOL:
            versions = (
                f"it speaks protocol version {first.protocol}, and the coordinator version {terms.PROTOCOL}"
            )
            _refuse(context, line, f"{versions}. Install the same splitsense on both")
        if hello.name != line.name:
            _refuse(
                context, line, f"it claims the name {hello.name[:64]!r}, which is not that of its certificate"
            )
        if not self._wanted(line.name):
            _refuse(context, line, "it is not one of this run's devices")
        if hello.run not in ("", self._run):
            _refuse(context, line, "its --out folder holds the state of another run. Give it another folder")
        line.live = hello.live
        if hello.live != bool(self._sighted) and not (self._sighted and hello.run):
            # The other side may be about to change over, so the device tries again.
            context.abort(
                grpc.StatusCode.UNAVAILABLE, f"the coordinator is {'live' if self._sighted else 'training'}"
            )

    def _talk(self, line: Line, requests: Iterator[bytes]) -> Iterator[Down]:
        def hear() -> Up:
            if (payload := next(requests, None)) is None:
                raise EOFError
            if (message := Up.FromString(payload)).refusal:
                line.refusal = "".join(c if c.isprintable() else " " for c in message.refusal[:1000])
                log.warning("%s refuses: %s", line.name, line.refusal)
                raise EOFError
            return message

        if self._sighted and not line.live:
            # It trained in this run, and has not heard that training is over.
            yield Down(kind=Down.DISMISS)
            hear()
            return
        trips = []
        for _ in range(CLOCK_TRIPS):
            sent = time.time()
            yield Down(kind=Down.CLOCK)
            clock_s, trip_s = hear().answer.clock_s, time.time() - sent
            trips.append((trip_s, clock_s - sent - trip_s / 2))
        trip_s, offset_s = min(trips)
        if not math.isfinite(offset_s):
            raise ValueError("its clock is no number")
        # An offset within the trip's own time cannot be told from none.
        offset_s *= abs(offset_s) > trip_s
        with self.changed:
            if old := self.lines.get(line.name):
                old.hang_up()
            self.lines[line.name] = line
            self.changed.notify_all()
        log.info("%s has joined: round trip %.1f ms, clock %+.3f s.", line.name, 1000 * trip_s, offset_s + 0)
        yield Down(kind=Down.WELCOME, run=self._run, offset_s=offset_s, stride_s=self._stride_s)
        while self._sighted:
            self._sighted(line.name, hear().sighting)
        for turn, order in zip(count(1), iter(line.orders.get, None)):
            order.turn = turn
            yield order
            if (answer := hear().answer).turn != turn:
                raise ValueError(f"it answered turn {answer.turn}, not {turn}")
            line.answers.put(answer.payload)


def _refuse(
    context: grpc.ServicerContext,
    line: Line,
    cause: str,
    code: grpc.StatusCode = grpc.StatusCode.PERMISSION_DENIED,
) -> NoReturn:
    log.warning("Refused %s: %s.", line.name, cause)
    context.abort(code, cause)
