"""A model on disk: JSON and plain arrays, so that opening it runs no code."""

import hashlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from stvs_learn.data.spec import ModelSpec
from stvs_learn.models.base import Arrays, Model
from stvs_learn.models.registry import model_class
from stvs_sim.common.errors import StvsError

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.npz"
METRICS, HISTORY = "metrics.json", "history.csv"
CONFUSION_PLOT, LEARNING_PLOT = "confusion_matrix.png", "learning_curve.png"
SPLIT, RANKING, RANKING_PLOT = "split.csv", "bus_ranking.csv", "bus_ranking.png"
_PLOTS = [
    Path(plot).with_suffix(suffix).name
    for plot in (CONFUSION_PLOT, LEARNING_PLOT, RANKING_PLOT)
    for suffix in (".png", ".pdf", ".svg")
]
_OWN_FILES = (DESCRIPTION, WEIGHTS, METRICS, HISTORY, SPLIT, RANKING, *_PLOTS)
MAX_FILE_BYTES = 1_000_000_000


def write_model(model: Model, folder: Path) -> None:
    """Write what prediction needs into an existing `folder`."""
    if name := _not_finite(model.arrays):
        raise StvsError(f"training failed: the array {name!r} holds NaN or infinity. Try another --seed.")
    np.savez(folder / WEIGHTS, allow_pickle=False, **model.arrays)
    spec = model.spec.model_dump(mode="json")
    checksum = _checksum(spec, (folder / WEIGHTS).read_bytes())
    description = {"format_version": FORMAT_VERSION, **spec, "sha256": checksum}
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1) + "\n", encoding="utf-8")


def read_model(folder: Path) -> Model:
    if not (folder / DESCRIPTION).is_file():
        raise StvsError(
            f"{folder} is not a model folder: there is no {folder / DESCRIPTION}. "
            "Make one with `python -m stvs_learn.fit`."
        )
    try:
        spec = json.loads(_read(folder / DESCRIPTION))
        if (version := spec.pop("format_version")) > FORMAT_VERSION:
            raise StvsError(
                f"{folder} has format_version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade the package."
            )
        weights = _read(folder / WEIGHTS)
        if spec.pop("sha256") != _checksum(spec, weights):
            raise ValueError(f"{WEIGHTS} and {DESCRIPTION} do not match their checksum")
        with np.load(io.BytesIO(weights), allow_pickle=False) as stored:
            arrays = dict(stored)
        if name := _not_finite(arrays):
            raise ValueError(f"the array {name!r} in {WEIGHTS} holds NaN or infinity")
        kind = model_class(spec["name"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(
            folder, f"{DESCRIPTION} lacks {error}" if isinstance(error, KeyError) else error
        ) from error
    try:
        model = (kind.from_format_1 if version == 1 else kind)(ModelSpec(**spec), arrays)
        if absent := set(kind.ARRAYS) - set(model.arrays):
            raise KeyError(min(absent))
    except KeyError as error:
        raise _damaged(folder, f"{WEIGHTS} lacks the array {error}") from error
    return model


def check_destination(folder: Path, overwrite: bool) -> None:
    """Raise if saving a model at `folder` would fail, or would cost the user something."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise StvsError(f"{nearest} is not a folder that you can write to. Choose another --out.")
    if nearest != folder or not any(folder.glob("[!.]*")):
        return
    if not any((folder / name).is_file() for name in (DESCRIPTION, WEIGHTS)):
        raise StvsError(f"{folder} exists and is not a model folder. Give --out a new or empty folder.")
    if not overwrite:
        raise StvsError(f"{folder} already holds a model. Add --overwrite, or choose another --out.")


@contextmanager
def replacing_folder(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch folder whose files move to `folder` if the block succeeds. The user's own files stay."""
    check_destination(folder, overwrite)
    scratch = (folder if folder.exists() else folder.parent) / f".model.{uuid.uuid4().hex[:8]}.tmp"
    scratch.mkdir(parents=True)
    try:
        yield scratch
        check_destination(folder, overwrite)  # another fit may have finished meanwhile
        if not folder.exists():
            scratch.rename(folder)
            return
        for name in _OWN_FILES:
            if (scratch / name).exists():
                (scratch / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _damaged(folder: Path, cause: object) -> StvsError:
    return StvsError(f"{folder} is damaged ({cause}). Copy it again, or repeat the fit.")


def _not_finite(arrays: Arrays) -> str:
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
