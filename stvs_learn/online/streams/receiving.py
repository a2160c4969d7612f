"""Running a monitor on its clients: a thread reads each stream, and the caller's does the rest."""

import queue
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from stvs_learn.online.assessment.record import Assessment
from stvs_learn.online.c37118.client import Client, Loss
from stvs_learn.online.c37118.conversation import PhasorFrame
from stvs_learn.online.streams.monitor import Monitor

_TICK = 0.02  # s
_BACKLOG = 4096  # frames, past which the readers wait
_HANG_UP = 0.5  # s that the readers get to stop their streams
_Arrival = tuple[str, PhasorFrame | Loss | Exception, float]


def watch(
    monitor: Monitor, clients: Mapping[str, Client], stop: threading.Event
) -> Iterator[list[Assessment]]:
    """The lines that each frame or tick completes. Once `stop` is set, those of what has already come."""
    arrivals: queue.Queue[_Arrival] = queue.Queue(_BACKLOG)
    readers = [
        threading.Thread(target=_read, args=(*named, arrivals), daemon=True) for named in clients.items()
    ]
    now = time.monotonic()

    def handle(name: str, item: PhasorFrame | Loss | Exception, arrived: float) -> list[Assessment]:
        nonlocal now
        if isinstance(item, Exception):
            raise item
        # Going by arrival keeps a backlog here from counting as a stream's delay.
        now = max(now, arrived)
        return monitor.take(name, item, now)

    # One window is too little to share out: on a busy machine, BLAS threads take 20 times as long.
    with threadpool_limits(1):
        for reader in readers:
            reader.start()
        try:
            while not stop.is_set():
                try:
                    arrival = arrivals.get(timeout=_TICK)
                except queue.Empty:
                    now = time.monotonic()
                    yield monitor.tick(now)
                else:
                    yield handle(*arrival)
            for _ in range(arrivals.qsize()):
                yield handle(*arrivals.get())
            yield monitor.finish(now)
        finally:
            for client in clients.values():
                client.stop()
            deadline = time.monotonic() + _HANG_UP
            for reader in readers:
                reader.join(max(deadline - time.monotonic(), 0))


def _read(name: str, client: Client, arrivals: queue.Queue[_Arrival]) -> None:
    try:
        for item in client:
            arrivals.put((name, item, time.monotonic()))
    except Exception as error:  # a reader that died in silence would look like a quiet grid
        arrivals.put((name, error, time.monotonic()))


@contextmanager
def stopped_by_signals() -> Iterator[threading.Event]:
    """An event that SIGTERM and Ctrl-C set."""
    stop = threading.Event()
    handlers = {
        number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield stop
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
