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
    "thresholds": "thresholds.Thresholds",
}
OWN_MODELS: dict[str, type[Model]] = {}  # those that `register_model` has added
MODEL_NAME = r"[a-z][a-z0-9_-]{0,39}"  # safe in a file's name and in a spreadsheet
DEFAULT_MODEL = "tempcnn-lstm"


def check_model_name(name: str) -> None:
    if name not in (known := [*MODELS, *OWN_MODELS]):
        raise StvsError(f"there is no model named {name!r}. {suggest(name, known)}")


def model_class(name: str) -> type[Model]:
    check_model_name(name)
    if name in OWN_MODELS:
        return OWN_MODELS[name]
    module, _, kind = MODELS[name].rpartition(".")
    return getattr(import_module(f"{__package__}.{module}"), kind)
