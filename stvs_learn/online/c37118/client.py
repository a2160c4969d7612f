"""A client for a PMU or a concentrator, over TCP or UDP. It reconnects for as long as it runs."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from stvs_learn.online.c37118.conversation import Conversation, PhasorFrame
from stvs_learn.online.c37118.frames import MAX_FRAME_BYTES, FrameError, Splitter
from stvs_learn.online.c37118.sockets import Address, listen_on

_RETRY_SECONDS = 0.25
_POLL_SECONDS = 0.1  # between looks at whether to stop


@dataclass(frozen=True)
class Loss:
    """A connection that could not be made, or has ended."""

    cause: str
    closed: bool = False  # by the other end, in good order


class Client:
    """Iterating yields each data frame's `PhasorFrame`, and each `Loss`, until `stop` is called.

    Commands go to `source`, and data come back the same way or to the UDP address `listen`. With no `source`,
    the PMU sends there unasked. Datagrams count only from the source's host, or else from `sender` if given.
    """

    def __init__(
        self,
        source: Address | None,
        stream_id: int = 1,
        *,
        listen: Address | None = None,
        sender: str | None = None,
        extended: bool = False,
        timeout: float = 3.0,
    ) -> None:
        self._source, self._stream_id, self._sender = source, stream_id, sender
        self._extended, self._timeout = extended, timeout
        self._listener = listen_on(listen.host, listen.port, udp=True) if listen else None
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()

    def __iter__(self) -> Iterator[PhasorFrame | Loss]:
        # A PMU that sends unasked repeats its configuration only once a minute, so that one is kept.
        unasked = None if self._source else Conversation(None, self._stream_id, self._extended)
        with self._listener or ExitStack():
            while not self._stopped.is_set():
                try:
                    with ExitStack() as stack:
                        sockets = [self._listener] if self._listener else []
                        conversation = unasked or Conversation(
                            self._connect(stack, sockets), self._stream_id, self._extended
                        )
                        if self._listener or (self._source and self._source.udp):
                            stack.callback(_hang_up, conversation)  # else datagrams would come for ever
                        yield from self._converse(sockets, conversation)
                except (OSError, EOFError, FrameError) as error:
                    yield Loss(getattr(error, "strerror", None) or str(error), isinstance(error, EOFError))
                    self._stopped.wait(0 if unasked else _RETRY_SECONDS)

    def _connect(self, stack: ExitStack, sockets: list[socket.socket]) -> Callable[[bytes], object]:
        """The way to send commands. A socket that this opens is added to `sockets`."""
        assert self._source
        udp, host, port = self._source
        if udp:
            family = self._listener.family if self._listener else socket.AF_UNSPEC
            family, *_, peer = socket.getaddrinfo(host, port, family, socket.SOCK_DGRAM)[0]
            if listener := self._listener:
                self._sender = str(peer[0])
                return lambda command: listener.sendto(command, peer)
            connection = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            connection.connect(peer)
        else:
            connection = stack.enter_context(socket.create_connection((host, port), self._timeout))
        self._sender = connection.getpeername()[0]
        sockets.append(connection)
        return connection.sendall

    def _converse(self, sockets: list[socket.socket], conversation: Conversation) -> Iterator[PhasorFrame]:
        with selectors.DefaultSelector() as selector:
            splitters = {each.fileno(): (each, Splitter()) for each in sockets}
            for each in sockets:
                selector.register(each, selectors.EVENT_READ)
            # The deadline is for data, not bytes, so that a peer that sends only rubbish is dropped too.
            deadline = time.monotonic() + self._timeout
            while not self._stopped.is_set():
                if time.monotonic() > deadline:
                    raise TimeoutError(f"no usable {conversation.awaited} came for {self._timeout:g} s")
                conversation.remind()
                for key, _ in selector.select(_POLL_SECONDS):
                    ready, splitter = splitters[key.fd]
                    for frame in splitter.feed(self._read(ready)):
                        for measurement in conversation.receive(frame):
                            yield measurement
                            deadline = time.monotonic() + self._timeout

    def _read(self, ready: socket.socket) -> bytes:
        if ready.type == socket.SOCK_DGRAM:
            chunk, (host, *_) = ready.recvfrom(MAX_FRAME_BYTES)
            return chunk if self._sender in (None, host) else b""
        if chunk := ready.recv(MAX_FRAME_BYTES):
            return chunk
        raise EOFError("the other end closed the connection")


def _hang_up(conversation: Conversation) -> None:
    with suppress(OSError):
        conversation.stop()
