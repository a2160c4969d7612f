"""The classifiers, and the way to open a saved one."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from stvs_learn.models.registry import DEFAULT_MODEL, MODELS, check_model_name, model_class

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

__all__ = ["DEFAULT_MODEL", "MODELS", "check_model_name", "load_model", "model_class"]


def load_model(folder: str | PathLike[str]) -> Model:
    """Open a folder that `fit` wrote. No code from it runs."""
    from stvs_learn.models.folder import read_model  # `--help` need not wait for it

    return read_model(Path(folder))
