"""A TCP client for a PMU or a concentrator. It follows changes of configuration, and reconnects."""

import logging
import socket
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np

from stvs_learn.online.c37118.configuration import Configuration
from stvs_learn.online.c37118.data import Layout, StatusWord
from stvs_learn.online.c37118.frames import MAX_FRAME_BYTES, Command, Frame, FrameError, Kind, Splitter
from stvs_sim.common.errors import StvsError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25
_MAX_WAITING_FRAMES = 600  # data frames kept while a configuration is on its way


@dataclass(frozen=True)
class Measurement:
    configuration: Configuration
    time: float  # s since 1970
    phasors: np.ndarray  # as in `Reading`


class Client:
    """Iterating yields each data frame's `Measurement`, and None whenever the connection is lost.

    It ends once no data has come for `patience` seconds, and raises if none ever came.
    """

    def __init__(self, url: str, stream_id: int = 1, patience: float = 10.0, timeout: float = 3.0) -> None:
        self.url, self.stream_id, self.patience, self.timeout = url, stream_id, patience, timeout
        self._address = _address(url)

    def __iter__(self) -> Iterator[Measurement | None]:
        last_data, ever_flowed = time.monotonic(), False
        while True:
            flowed = False
            try:
                with socket.create_connection(self._address, self.timeout) as connection:
                    for measurement in self._converse(connection):
                        flowed, last_data = True, time.monotonic()
                        yield measurement
            except (OSError, FrameError) as error:
                problem = error
            if flowed:
                ever_flowed = True
                log.warning("%s: %s", self.url, problem)
                yield None
            if time.monotonic() - last_data >= self.patience:
                break
            time.sleep(_RETRY_SECONDS)
        if not ever_flowed:
            raise StvsError(
                f"{self.url} gave no data in {self.patience:g} s: {problem}. Check that a PMU or `replay` "
                f"serves C37.118 over TCP there, and that --id is its stream's IDCODE (now {self.stream_id})."
            )

    def _converse(self, connection: socket.socket) -> Iterator[Measurement]:
        """Ask for the configuration and then for data. No header frame is needed, so none is asked for."""
        splitter, conversation = Splitter(), _Conversation(connection, self.stream_id)
        deadline = time.monotonic() + self.timeout
        # The deadline is for data, not bytes, so that a peer that sends only rubbish is dropped too.
        while (remaining := deadline - time.monotonic()) > 0:
            connection.settimeout(remaining)
            try:
                chunk = connection.recv(MAX_FRAME_BYTES)
            except TimeoutError:
                break
            if not chunk:
                raise ConnectionError("the other end closed the connection")
            for frame in splitter.feed(chunk):
                for measurement in conversation.receive(frame):
                    yield measurement
                    deadline = time.monotonic() + self.timeout
        raise TimeoutError(f"no usable {conversation.awaited} came for {self.timeout:g} s")


class _Conversation:
    """The state of one connection. Data frames wait whenever their configuration is in doubt."""

    def __init__(self, connection: socket.socket, stream_id: int) -> None:
        self._connection, self._stream_id = connection, stream_id
        self._current: tuple[Configuration, Layout] | None = None
        self._waiting: deque[Frame] = deque(maxlen=_MAX_WAITING_FRAMES)
        self._change_flags: bytes | None = None
        self._ask()

    @property
    def awaited(self) -> str:
        return "configuration" if self._asking else "data frame"

    def receive(self, frame: Frame) -> Iterator[Measurement]:
        if frame.kind is Kind.CONFIGURATION:
            configuration, first = Configuration.decode(frame.body), self._current is None
            self._current, self._stream_id = (configuration, Layout(configuration)), frame.stream_id
            self._asking = False
            if first:
                self._send(Command.START)
            waiting = [frame for frame in self._waiting if len(frame.body) == self._current[1].size]
            self._waiting.clear()
            self._change_flags = None
            for held in waiting:
                yield from self.receive(held)
        elif frame.kind is Kind.DATA and frame.stream_id == self._stream_id:
            if not self._asking and (measurement := self._measure(frame)):
                yield measurement
            else:
                self._waiting.append(frame)

    def _measure(self, frame: Frame) -> Measurement | None:
        """The frame's measurement; or None, having asked for a configuration that explains it."""
        assert self._current
        configuration, layout = self._current
        if len(frame.body) == layout.size:
            reading = layout.decode(frame.body)
            # The 2005 edition raises the flag after a change, and the 2011 one lowers it: follow both.
            flags = (reading.status & int(StatusWord.CONFIGURATION_CHANGE)).tobytes()
            if self._change_flags in (None, flags):
                self._change_flags = flags
                seconds = frame.second + frame.fraction / configuration.time_base
                return Measurement(configuration, seconds, reading.phasors)
        self._ask()
        return None

    def _ask(self) -> None:
        self._asking = True
        self._send(Command.SEND_CONFIGURATION)

    def _send(self, command: Command) -> None:
        # These commands date from the 2005 edition, and older PMUs know no other version number.
        frame = Frame(Kind.COMMAND, self._stream_id, command.body, int(time.time()), version=1)
        self._connection.sendall(frame.encode())


def _address(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme == "tcp" and parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise StvsError(f"{url} is not a stream's address. Write tcp://HOST:PORT, as in tcp://127.0.0.1:4712.")
