"""Trajectories -> labels -> windows -> models -> verdicts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stvs_learn.labels import LabelRule, label_dataset
    from stvs_learn.models import load_model

__all__ = ["LabelRule", "label_dataset", "load_model"]

# Imported on first use, so that `--help` loads neither xarray nor TensorFlow.
_MODULE_OF = {
    "LabelRule": "labels",
    "label_dataset": "labels",
    "load_model": "models",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
