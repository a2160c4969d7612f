"""A standing monitor's output: timestamped lines of JSON, printed and appended to a file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stvs_sim.common.errors import StvsError

FORMAT_VERSION = 1


class Journal:
    def __init__(self, path: Path | None) -> None:
        self._path = path

    def write(self, kind: str, **content: Any) -> None:
        stamp = datetime.now(UTC).isoformat(timespec="milliseconds")
        line = json.dumps(
            {"time": stamp, "type": kind, "format_version": FORMAT_VERSION, **content}, allow_nan=False
        )
        if self._path:
            # Opened for each line, so that the file can be moved away at any time.
            with self._path.open("a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                torn = file.read(1) not in (b"", b"\n")  # by a power cut or a full disk
                file.write(b"\n" * torn + line.encode() + b"\n")
                if kind == "verdict":
                    file.flush()
                    os.fsync(file.fileno())
        print(line, flush=True)


@contextmanager
def open_journal(path: Path | None) -> Iterator[Journal]:
    """A journal that no other monitor writes to. With no `path`, it only prints."""
    if path is None:
        yield Journal(None)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        file.seek(0)
        if file.read(1).strip() not in (b"", b"{"):
            raise StvsError(
                f"{path} is not a monitor's log, so nothing is added to it. Choose another `log`."
            )
    try:
        lock = FileLock(f"{path}.lock", timeout=0).acquire()
    except Timeout:
        raise StvsError(f"another monitor is writing to {path}. Stop it, or choose another `log`.") from None
    with lock:
        yield Journal(path)
