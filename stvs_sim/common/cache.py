"""Where compiled code is kept between runs. Deleting the folder is always safe."""

import hashlib
import logging
import os
import pickle
import shutil
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from filelock import FileLock
from platformdirs import user_cache_path

from stvs_sim.common.files import replacing

logger = logging.getLogger(__name__)

# Numba notices a change to a cached function's own file, but not to the files that it calls into.
_SHARED_SOURCES = ("codegen/denormals.py", "codegen/lanes.py", "codegen/layout.py")


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


@cache
def folder() -> Path:
    sources = [(Path(__file__).parents[1] / name).read_text(encoding="utf-8") for name in _SHARED_SOURCES]
    root = Path(os.environ.get("STVS_CACHE") or user_cache_path("stvs"))
    return root / digest(numba.__version__, *sources)


def locked() -> FileLock:
    """Held while writing to the cache, so that two first runs at once take turns."""
    folder().mkdir(parents=True, exist_ok=True)
    return FileLock(folder() / "lock", is_singleton=True)


def remembered[Result](key: str, compute: Callable[[], Result]) -> Result:
    """What `compute` returned for `key` before, if that is kept and undamaged."""
    path = folder() / "grids" / key
    content = path.read_bytes() if path.is_file() else b""
    if content[:32] == hashlib.sha256(content[32:]).digest():
        return pickle.loads(content[32:])
    result = compute()
    content = pickle.dumps(result)
    with replacing(path) as scratch:
        scratch.write_bytes(hashlib.sha256(content).digest() + content)
    return result


def compile_cached(
    function: Callable[..., Any],
    compiler: Callable[..., Any],
    signature: Any,
    title: str,
    calls: Iterable[Path] = (),
) -> Any:
    """`function` compiled by `numba.njit` or `numba.cfunc`, from the cache if it is there and sound.

    `calls` are the other source files that it takes code from.
    """
    version = digest(str(signature), *(file.read_text(encoding="utf-8") for file in calls))
    code = folder() / "numba" / f"{function.__module__}.{function.__name__}.{version}"
    with locked():
        users_choice, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(code)
        try:
            if _seal(code) != _read_seal(code):
                shutil.rmtree(code, ignore_errors=True)
                _announce()
                logger.info("  %s", title)
            compiled = compiler(signature, cache=True, error_model="numpy")(function)
            (code / "seal").write_text(_seal(code), encoding="ascii")
            return compiled
        finally:
            numba.config.CACHE_DIR = users_choice


@cache
def _announce() -> None:
    logger.info("Compiling, for a few seconds each. Later runs take these from %s:", folder().parent)


def _seal(code: Path) -> str:
    # Damaged machine code would load, and then crash or compute nonsense.
    return digest(*(hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(code.rglob("*.nb?"))))


def _read_seal(code: Path) -> str:
    return (code / "seal").read_text(encoding="latin-1") if (code / "seal").is_file() else ""


def import_source(source: str) -> ModuleType:
    """Import generated source from a file in the cache, where people can read it and Numba can date it."""
    path = folder() / "kernels" / f"stvs_kernels_{digest(source)}.py"
    with locked():
        if not path.is_file() or path.read_bytes() != source.encode():
            with replacing(path) as scratch:
                scratch.write_bytes(source.encode())
    module = sys.modules[path.stem] = ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), module.__dict__)
    return module
