"""A client's side of the protocol, apart from any socket: what to ask for, and what each frame means."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from stvs_learn.online.c37118.configuration import Configuration, Parts
from stvs_learn.online.c37118.data import Layout, StatusWord
from stvs_learn.online.c37118.frames import Command, Frame, Kind

_MAX_WAITING_FRAMES = 600  # data frames kept while a configuration is on its way
_ASK_AGAIN = 0.5  # s: a datagram may be lost, or the PMU may have only the other kind of configuration
_REQUESTS = {
    Kind.CONFIGURATION: Command.SEND_CONFIGURATION,
    Kind.EXTENDED_CONFIGURATION: Command.SEND_EXTENDED_CONFIGURATION,
}


@dataclass(frozen=True)
class PhasorFrame:
    configuration: Configuration
    time: float  # s since 1970
    phasors: np.ndarray  # as in `Reading`


class Conversation:
    """The state of one connection. Data frames wait whenever their configuration is in doubt.

    `send` is None for a PMU that takes no commands. `extended` prefers CFG-3 to CFG-2.
    """

    def __init__(self, send: Callable[[bytes], object] | None, stream_id: int, extended: bool) -> None:
        self._sender, self._stream_id = send, stream_id
        self._kinds = list(_REQUESTS)[:: -1 if extended else 1]  # the preferred one first
        self._kind: Kind | None = None  # of the current configuration
        self._current: tuple[Configuration, Layout] | None = None
        self._parts = Parts()
        self._waiting: deque[Frame] = deque(maxlen=_MAX_WAITING_FRAMES)
        self._change_flags: bytes | None = None
        self._other_id: int | None = None
        self._ask()

    @property
    def awaited(self) -> str:
        other = (
            "" if self._other_id is None else f" with IDCODE {self._stream_id} (some had {self._other_id})"
        )
        return ("configuration" if self._asking else "data frame") + other

    def remind(self) -> None:
        """Call this often. It asks again for a configuration that is overdue, in each kind by turns."""
        if self._asking and time.monotonic() - self._asked_at > _ASK_AGAIN:
            self._ask(self._requests + 1)

    def stop(self) -> None:
        self._send(Command.STOP)

    def receive(self, frame: Frame) -> Iterator[PhasorFrame]:
        # Whoever answers a request is the stream, but anyone may send to an open port.
        answers = self._sender and frame.kind in _REQUESTS
        if frame.stream_id != self._stream_id and not answers:
            self._other_id = frame.stream_id
        elif frame.kind is Kind.DATA:
            if not self._asking and (measurement := self._measure(frame)):
                yield measurement
            else:
                self._waiting.append(frame)
        # The two kinds may name the channels differently, so the second choice does not displace the first.
        elif frame.kind in _REQUESTS and (self._asking or frame.kind in (self._kinds[0], self._kind)):
            extended = frame.kind is Kind.EXTENDED_CONFIGURATION
            if configuration := self._parts.add(frame.body) if extended else Configuration.decode(frame.body):
                yield from self._adopt(configuration, frame)

    def _adopt(self, configuration: Configuration, frame: Frame) -> Iterator[PhasorFrame]:
        first, layout = self._current is None, Layout(configuration)
        self._current, self._stream_id, self._kind = (configuration, layout), frame.stream_id, frame.kind
        self._asking, self._change_flags, self._other_id = False, None, None
        if first:
            self._send(Command.START)
        waiting = [frame for frame in self._waiting if len(frame.body) == layout.size]
        self._waiting.clear()
        for held in waiting:
            yield from self.receive(held)

    def _measure(self, frame: Frame) -> PhasorFrame | None:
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
                return PhasorFrame(configuration, seconds, reading.phasors)
        self._ask(self._kinds.index(self._kind or self._kinds[0]))
        return None

    def _ask(self, requests: int = 0) -> None:
        self._asking, self._asked_at, self._requests = True, time.monotonic(), requests
        self._send(_REQUESTS[self._kinds[requests % 2]])

    def _send(self, command: Command) -> None:
        # The other commands date from the 2005 edition, and older PMUs know no other version number.
        version = 2 if command is Command.SEND_EXTENDED_CONFIGURATION else 1
        if self._sender:
            self._sender(
                Frame(Kind.COMMAND, self._stream_id, command.body, int(time.time()), version=version).encode()
            )
