"""Trajectories -> labels -> windows -> models -> verdicts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stvs_learn.data.graph import graph_arrays
    from stvs_learn.data.spec import Recipe
    from stvs_learn.labelling.datasets import label_dataset
    from stvs_learn.labelling.rule import LabelRule
    from stvs_learn.models import load_model
    from stvs_learn.models.own import register_model
    from stvs_learn.studies.runner import run_study
    from stvs_learn.training.fitting import adapt_model, fit_model
    from stvs_learn.training.saving import save_model

__all__ = [
    "LabelRule",
    "Recipe",
    "adapt_model",
    "fit_model",
    "graph_arrays",
    "label_dataset",
    "load_model",
    "register_model",
    "run_study",
    "save_model",
]

# Imported on first use, so that `--help` loads neither xarray nor TensorFlow.
_MODULE_OF = {
    "LabelRule": "labelling.rule",
    "Recipe": "data.spec",
    "adapt_model": "training.fitting",
    "fit_model": "training.fitting",
    "graph_arrays": "data.graph",
    "label_dataset": "labelling.datasets",
    "load_model": "models",
    "register_model": "models.own",
    "run_study": "studies.runner",
    "save_model": "training.saving",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
