"""The time and memory that one of the project's commands takes."""

import subprocess
import sys
import time
from collections.abc import Mapping
from typing import NamedTuple

# A child of this large process would inherit its peak memory, so a small one stands between them.
_METER = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Cost(NamedTuple):
    wall: float  # s
    cpu: float  # s, of all its processes
    memory: float  # bytes, of its largest process

    def __str__(self) -> str:
        return f"{self.wall:.1f} s ({self.cpu:.1f} s of CPU), {self.memory / 1e9:.2f} GB"


def cost(module: str, *arguments: object, env: Mapping[str, str] | None = None) -> Cost:
    started = time.perf_counter()
    command = [sys.executable, "-c", _METER, module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(time.perf_counter() - started, *map(float, done.stdout.split()))
