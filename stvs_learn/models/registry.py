"""The classifiers, by name."""

from importlib import import_module
from typing import TYPE_CHECKING

from stvs_sim.common.errors import StvsError, suggest

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

# name -> "module.Class". Imported on first use, so that an SVM loads no TensorFlow.
MODELS = {
    "tempcnn-lstm": "paper_networks.TempCnnLstm",
    "tempcnn": "paper_networks.TempCnn",
    "lstm": "paper_networks.Lstm",
    "svm": "svm.Svm",
    "dt": "tree.Tree",
    "adaptive": "adaptive.model.AdaptiveModel",
}
DEFAULT_MODEL = "tempcnn-lstm"


def check_model_name(name: str) -> None:
    if name not in MODELS:
        raise StvsError(f"there is no model named {name!r}. {suggest(name, MODELS)}")


def model_class(name: str) -> type["Model"]:
    check_model_name(name)
    module, _, kind = MODELS[name].rpartition(".")
    return getattr(import_module(f"{__package__}.{module}"), kind)
