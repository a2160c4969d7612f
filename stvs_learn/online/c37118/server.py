"""A TCP or UDP server that plays data frames in real time, as a concentrator would send them."""

import logging
import math
import selectors
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from stvs_learn.online.c37118.configuration import Configuration
from stvs_learn.online.c37118.frames import MAX_FRAME_BYTES, Command, Frame, FrameError, Kind, Splitter
from stvs_learn.online.c37118.sockets import listen_on
from stvs_sim.common.errors import StvsError

log = logging.getLogger(__name__)

MAX_CLIENTS = 32
_SEND_TIMEOUT = 0.2  # s: a client that stops reading is dropped, so that it cannot hold up the others
_MAX_DATAGRAM = 65_507
_HEADER = b"Simulated voltage magnitudes, replayed by stvs_learn."


@dataclass
class _Peer:
    splitter: Splitter = field(default_factory=Splitter)
    wants_data: bool = False


_Link = socket.socket | tuple  # a TCP connection, or the address of a UDP client


class Server:
    """Listens from its creation. It answers commands with any IDCODE, so a client need not know its own."""

    def __init__(
        self, configuration: Configuration, host: str, port: int, stream_id: int = 1, udp: bool = False
    ) -> None:
        self._configuration, self._stream_id = configuration, stream_id
        bodies = {
            (Command.SEND_HEADER, Kind.HEADER): [_HEADER],
            (
                Command.SEND_EXTENDED_CONFIGURATION,
                Kind.EXTENDED_CONFIGURATION,
            ): configuration.extended_bodies(),
        }
        if configuration.fits_short_names:  # else a client that gets no CFG-2 asks for the CFG-3
            bodies[Command.SEND_CAPABILITIES, Kind.CAPABILITIES] = [configuration.encode()]
            bodies[Command.SEND_CONFIGURATION, Kind.CONFIGURATION] = [configuration.encode()]
        try:
            self._answers = {
                command.body: [Frame(kind, stream_id, body).encode() for body in parts]
                for (command, kind), parts in bodies.items()
            }
            if (
                udp
                and max(len(frame) for frames in self._answers.values() for frame in frames) > _MAX_DATAGRAM
            ):
                raise FrameError(f"a UDP datagram holds {_MAX_DATAGRAM:,} bytes")
        except FrameError as error:
            raise StvsError(f"{len(configuration.stations):,} PMUs do not fit one stream: {error}.") from None
        self._listener = listen_on(host, port, udp)
        self.port: int = self._listener.getsockname()[1]
        self._peers: dict[_Link, _Peer] = {}
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in list(self._peers):
            self._drop(connection)
        self._selector.close()
        self._listener.close()

    def play(self, bodies: Iterable[bytes], speed: float = 1.0, start: float | None = None) -> None:
        """Send each body when it is due: from `start` (s since 1970), or once a client asks for data."""
        while time.time() < start if start else not any(peer.wants_data for peer in self._peers.values()):
            self._attend(0.02)
        rate, time_base, now = self._configuration.rate, self._configuration.time_base, time.time()
        first = math.ceil((start or now) * rate)
        began = time.monotonic() + first / rate - now
        for index, body in enumerate(bodies):
            # The standard puts frames at whole multiples of the period from the start of each second.
            second, fraction = divmod((first + index) * time_base // round(rate), time_base)
            data = Frame(Kind.DATA, self._stream_id, body, second, fraction).encode()
            due = began + index / rate / speed
            self._attend(0)
            while (wait := due - time.monotonic()) > 0:
                self._attend(wait)
            for link in [link for link, peer in self._peers.items() if peer.wants_data]:
                self._send(link, data)

    def _attend(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            assert isinstance(key.fileobj, socket.socket)
            if key.fileobj is not self._listener:
                self._read(key.fileobj)
            elif self._listener.type == socket.SOCK_DGRAM:
                self._read_datagram()
            else:
                self._accept()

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

    def _read(self, connection: socket.socket) -> None:
        try:
            chunk = connection.recv(4096)
        except OSError:
            chunk = b""
        self._obey(connection, chunk)
        if not chunk:
            self._drop(connection)

    def _read_datagram(self) -> None:
        try:
            chunk, address = self._listener.recvfrom(MAX_FRAME_BYTES)
        except ConnectionError:  # Windows reports here that an earlier datagram found no one
            return
        if address in self._peers or len(self._peers) < MAX_CLIENTS:
            peer = self._peers.setdefault(address, _Peer())
            self._obey(address, chunk)
            if not peer.wants_data:
                self._drop(address)

    def _obey(self, link: _Link, chunk: bytes) -> None:
        peer = self._peers[link]
        for frame in peer.splitter.feed(chunk):
            command = frame.body[:2] if frame.kind is Kind.COMMAND else b""
            if command in (Command.START.body, Command.STOP.body):
                peer.wants_data = command == Command.START.body
            for answer in self._answers.get(command, ()):
                self._send(link, answer)

    def _send(self, link: _Link, data: bytes) -> None:
        try:
            if isinstance(link, socket.socket):
                link.sendall(data)
            else:
                self._listener.sendto(data, link)
        except OSError:
            self._drop(link)

    def _drop(self, link: _Link) -> None:
        if self._peers.pop(link, None) and isinstance(link, socket.socket):
            self._selector.unregister(link)
            link.close()
