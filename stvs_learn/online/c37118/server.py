"""A TCP server that plays data frames in real time, as a concentrator would send them."""

import logging
import math
import selectors
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from stvs_learn.online.c37118.configuration import Configuration
from stvs_learn.online.c37118.frames import Command, Frame, FrameError, Kind, Splitter
from stvs_sim.common.errors import StvsError

log = logging.getLogger(__name__)

MAX_CLIENTS = 32
_SEND_TIMEOUT = 0.2  # s: a client that stops reading is dropped, so that it cannot hold up the others
_HEADER = b"Simulated voltage magnitudes in per unit, replayed by stvs_learn."


@dataclass
class _Peer:
    splitter: Splitter = field(default_factory=Splitter)
    wants_data: bool = False


class Server:
    """Listens from its creation. It answers commands with any IDCODE, so a client need not know its own."""

    def __init__(self, configuration: Configuration, host: str, port: int, stream_id: int = 1) -> None:
        self._configuration, self._stream_id = configuration, stream_id
        described = configuration.encode()
        try:
            self._answers = {
                Command.SEND_HEADER.body: Frame(Kind.HEADER, stream_id, _HEADER).encode(),
                Command.SEND_CAPABILITIES.body: Frame(Kind.CAPABILITIES, stream_id, described).encode(),
                Command.SEND_CONFIGURATION.body: Frame(Kind.CONFIGURATION, stream_id, described).encode(),
            }
        except FrameError as error:
            raise StvsError(f"{len(configuration.stations):,} PMUs do not fit one stream: {error}.") from None
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise StvsError(
                f"cannot serve on {host} port {port}: {error.strerror}. Choose another."
            ) from None
        self.port: int = self._listener.getsockname()[1]
        self._peers: dict[socket.socket, _Peer] = {}
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in list(self._peers):
            self._drop(connection)
        self._selector.close()
        self._listener.close()

    def play(self, bodies: Iterable[bytes], speed: float = 1.0) -> None:
        """Wait for a client to ask for data, then send each body when it is due. Clients may come and go."""
        while not any(peer.wants_data for peer in self._peers.values()):
            self._attend(0.5)  # a timeout lets Ctrl-C through on Windows
        rate, time_base = self._configuration.rate, self._configuration.time_base
        began, first = time.monotonic(), math.ceil(time.time() * rate)
        for index, body in enumerate(bodies):
            # The standard puts frames at whole multiples of the period from the start of each second.
            second, fraction = divmod((first + index) * time_base // round(rate), time_base)
            data = Frame(Kind.DATA, self._stream_id, body, second, fraction).encode()
            due = began + index / rate / speed
            self._attend(0)
            while (wait := due - time.monotonic()) > 0:
                self._attend(wait)
            for connection in [connection for connection, peer in self._peers.items() if peer.wants_data]:
                self._send(connection, data)

    def _attend(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            assert isinstance(key.fileobj, socket.socket)
            if key.fileobj is self._listener:
                self._accept()
            else:
                self._obey(key.fileobj)

    def _accept(self) -> None:
        try:
            connection, address = self._listener.accept()
        except ConnectionError:
            return
        if len(self._peers) >= MAX_CLIENTS:
            connection.close()
            return
        connection.settimeout(_SEND_TIMEOUT)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peers[connection] = _Peer()
        self._selector.register(connection, selectors.EVENT_READ)
        log.info("A client connected from %s.", address[0])

    def _obey(self, connection: socket.socket) -> None:
        try:
            chunk = connection.recv(4096)
        except OSError:
            chunk = b""
        peer = self._peers[connection]
        for frame in peer.splitter.feed(chunk):
            command = frame.body[:2] if frame.kind is Kind.COMMAND else None
            if command in (Command.START.body, Command.STOP.body):
                peer.wants_data = command == Command.START.body
            elif command in self._answers:
                self._send(connection, self._answers[command])
        if not chunk:
            self._drop(connection)

    def _send(self, connection: socket.socket, data: bytes) -> None:
        try:
            connection.sendall(data)
        except OSError:
            self._drop(connection)

    def _drop(self, connection: socket.socket) -> None:
        if self._peers.pop(connection, None):
            self._selector.unregister(connection)
            connection.close()
