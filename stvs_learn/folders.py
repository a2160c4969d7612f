"""What is learnt, on disk: JSON and plain arrays under one checksum, so that opening it runs no code."""

import hashlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stvs_sim.common.errors import StvsError

WEIGHTS = "weights.npz"
MAX_FILE_BYTES = 1_000_000_000


@dataclass(frozen=True)
class FolderFormat:
    holds: str  # "model" or "policy"
    command: str  # that writes one
    version: int
    reports: tuple[str, ...]  # the other files that the command may write there

    @property
    def description(self) -> str:
        return f"{self.holds}.json"

    def write(self, folder: Path, spec: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """Into an existing `folder`."""
        if name := _not_finite(arrays):
            raise StvsError(f"training failed: the array {name!r} holds NaN or infinity. Try another --seed.")
        np.savez(folder / WEIGHTS, allow_pickle=False, **arrays)
        checksum = _checksum(spec, (folder / WEIGHTS).read_bytes())
        description = {"format_version": self.version, **spec, "sha256": checksum}
        (folder / self.description).write_text(json.dumps(description, indent=1) + "\n", encoding="utf-8")

    def read(self, folder: Path) -> tuple[int, dict[str, Any], dict[str, np.ndarray]]:
        """The folder's format version, spec and arrays."""
        if not (folder / self.description).is_file():
            raise StvsError(
                f"{folder} is not a {self.holds} folder: there is no {folder / self.description}. "
                f"Make one with `python -m stvs_learn.{self.command}`."
            )
        with self.reading(folder):
            spec = json.loads(_read(folder / self.description))
            if not isinstance(spec, dict) or not isinstance(spec["format_version"], int | float):
                raise ValueError(f"{self.description} has no number for its format_version")
            if (version := spec.pop("format_version")) > self.version:
                raise StvsError(
                    f"{folder} has format_version {version}, and this release reads up to {self.version}. "
                    "Upgrade the package."
                )
            weights = _read(folder / WEIGHTS)
            if spec.pop("sha256") != _checksum(spec, weights):
                raise ValueError(
                    f"{WEIGHTS} and {self.description} do not match their checksum: neither may be edited"
                )
            with np.load(io.BytesIO(weights), allow_pickle=False) as stored:
                arrays = dict(stored)
            if name := _not_finite(arrays):
                raise ValueError(f"the array {name!r} in {WEIGHTS} holds NaN or infinity")
        return version, spec, arrays

    @contextmanager
    def reading(self, folder: Path) -> Iterator[None]:
        """Whatever goes wrong in the block is damage to `folder`."""
        try:
            yield
        except json.JSONDecodeError as error:
            raise self.damaged(folder, f"{self.description} is not valid JSON: {error}") from error
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"{self.description} lacks {error}" if isinstance(error, KeyError) else error
            raise self.damaged(folder, cause) from error

    def damaged(self, folder: Path, cause: object) -> StvsError:
        return StvsError(f"{folder} is damaged ({cause}). Copy it again, or repeat `{self.command}`.")

    def check_destination(self, folder: Path, overwrite: bool) -> None:
        """Raise if saving at `folder` would fail, or would cost the user something."""
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise StvsError(f"{nearest} is not a folder that you can write to. Choose another --out.")
        if nearest != folder or not any(folder.glob("[!.]*")):
            return
        # Weights beside another description are those of another kind of folder.
        described = [name for name in ("model.json", "policy.json") if (folder / name).is_file()]
        if described != [self.description] and (described or not (folder / WEIGHTS).is_file()):
            raise StvsError(
                f"{folder} exists and is not a {self.holds} folder. Give --out a new or empty folder."
            )
        if not overwrite:
            raise StvsError(
                f"{folder} already holds a {self.holds}. Add --overwrite, or choose another --out."
            )

    @contextmanager
    def replacing(self, folder: Path, overwrite: bool) -> Iterator[Path]:
        """Yield a scratch folder whose files move to `folder` if the block succeeds. The user's own files stay."""
        self.check_destination(folder, overwrite)
        scratch = (folder if folder.exists() else folder.parent) / f".{self.holds}.{uuid.uuid4().hex[:8]}.tmp"
        scratch.mkdir(parents=True)
        try:
            yield scratch
            self.check_destination(folder, overwrite)  # another run may have finished meanwhile
            if not folder.exists():
                scratch.rename(folder)
                return
            for name in (self.description, WEIGHTS, *self.reports):
                if (scratch / name).exists():
                    (scratch / name).replace(folder / name)
                else:
                    (folder / name).unlink(missing_ok=True)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _not_finite(arrays: dict[str, np.ndarray]) -> str:
    """The name of an array that holds NaN or infinity, or ""."""
    return next((name for name, array in arrays.items() if not np.isfinite(array).all()), "")


def _read(file: Path) -> bytes:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{file.name} is over {MAX_FILE_BYTES:,} bytes")
    return file.read_bytes()


def _checksum(spec: dict[str, Any], weights: bytes) -> str:
    digest = hashlib.sha256(json.dumps(spec, sort_keys=True).encode())
    digest.update(weights)
    return digest.hexdigest()
