"""Making Ctrl-C stop a command. netCDF4 catches every exception in places, and so can swallow it."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_REPEAT = 0.2  # s


@contextmanager
def stopping_on_interrupt() -> Iterator[None]:
    """Once Ctrl-C is pressed, raise KeyboardInterrupt again and again until it leaves the block."""
    pressed, left = False, threading.Event()

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        if not left.is_set() and not isinstance(sys.exception(), KeyboardInterrupt):  # let it clean up
            raise KeyboardInterrupt

    def repeat() -> None:
        while not left.wait(_REPEAT):
            if pressed:
                _thread.interrupt_main()

    repeater = threading.Thread(target=repeat, daemon=True)
    usual = signal.signal(signal.SIGINT, interrupt)
    repeater.start()
    try:
        yield
    finally:
        left.set()
        repeater.join()
        signal.signal(signal.SIGINT, usual)
        if pressed:  # also in place of the error that a half-finished call gave
            raise KeyboardInterrupt
