"""A reader's own model, made known by name so that it can stand beside the built-in ones."""

import copy
import hashlib
import inspect
import io
import pickle
import re
import sys
import uuid
from collections.abc import Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator

from stvs_learn.data.graph import Graph, graph_of
from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.spec import ModelSpec, Recipe
from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.base import Model
from stvs_learn.models.fixed_window import FixedWindowModel
from stvs_learn.models.registry import MODEL_NAME, MODELS, OWN_MODELS
from stvs_sim.common.errors import StvsError


def register_model(name: str, model: Any) -> None:
    """Let `fit_model` and `run_study` take `name`.

    `model` is a subclass of `Model`, or anything with `fit(inputs, labels)` and `predict_proba(inputs)`: a class,
    or an untrained object to copy. `inputs` is the windows (run, row, bus). For a scikit-learn estimator each
    window is one flat row, and for a model whose `takes_graph` is true `inputs` is a `Graph`.
    """
    if name in MODELS or name == "all" or not re.fullmatch(MODEL_NAME, name):
        raise StvsError(
            f"a model of your own cannot be called {name!r}. Take a name that no built-in model has, of up to 40 "
            "small letters, digits, - and _."
        )
    if isinstance(model, type) and issubclass(model, Model):
        OWN_MODELS[name] = model
    elif all(callable(getattr(model, method, None)) for method in ("fit", "predict_proba")):
        OWN_MODELS[name] = type(
            name, (Estimator,), {"untrained": model, "TAKES_GRAPH": getattr(model, "takes_graph", False)}
        )
    else:
        raise StvsError(
            f"the model {name!r} needs the methods fit(inputs, labels) and predict_proba(inputs)."
        )


def import_model(reference: str) -> str:
    """Register the `Name` of `file.py:Name` or `module:Name`, which runs that code. Gives the model's name."""
    where, _, attribute = reference.rpartition(":")
    file = Path(where)
    if file.suffix == ".py" and not file.is_file():
        raise StvsError(f"--models {reference}: there is no file {file}.")
    if file.suffix == ".py":
        sys.path.insert(0, str(file.resolve().parent))  # as for a script, so that it finds its neighbours
        spec = spec_from_file_location(f"stvs_own_{file.stem}", file)
        assert spec is not None and spec.loader is not None
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        try:
            if not re.fullmatch(r"\w[\w.]*", where):
                raise ModuleNotFoundError(name=where)
            module = import_module(where)
        except ModuleNotFoundError as error:
            raise StvsError(
                f"--models {reference}: there is no module {error.name!r}. Name a model as file.py:Name."
            ) from None
    if not hasattr(module, attribute):
        raise StvsError(f"--models {reference}: {where} defines no {attribute!r}.")
    register_model(name := attribute.lower(), getattr(module, attribute))
    return name


def version_of(name: str) -> str:
    """What changes with an own model's code or settings. If its code cannot be read, it changes every time."""
    model = getattr(OWN_MODELS[name], "untrained", OWN_MODELS[name])
    modules, settings = {model.__module__}, io.BytesIO()

    class Tracker(pickle.Pickler):
        """A pickle holds a pipeline's steps only by their names, so this notes where their code is."""

        def reducer_override(self, part: Any) -> Any:
            if inspect.isclass(part) or inspect.isfunction(part):
                file = str(getattr(inspect.getmodule(part), "__file__", ""))
                if file.endswith(".py") or part.__module__ == "__main__":
                    modules.add(part.__module__)
            return NotImplemented

    try:
        if not isinstance(model, type):
            Tracker(settings).dump(model)
        code = "".join(inspect.getsource(sys.modules[module]) for module in sorted(modules))
    except OSError, TypeError, KeyError, AttributeError, pickle.PicklingError:
        return uuid.uuid4().hex
    return hashlib.sha256(code.encode() + settings.getvalue()).hexdigest()


class Estimator(FixedWindowModel):
    """An object with `fit` and `predict_proba` behind the models' interface. Its state is no plain arrays."""

    STORABLE = False
    untrained: ClassVar[Any]
    trained: Any
    _training: LabelledRuns
    _judged: LabelledRuns | None = None

    @classmethod
    def train(cls, spec: ModelSpec, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        model = cls(spec, cls.remember(spec, training, recipe.seed))
        model.trained, model._training = cls._new(), training
        model.trained.fit(*model._inputs_and_labels([training], recipe.seed))
        return model

    def adapt(self, training: LabelledRuns, validation: LabelledRuns, recipe: Recipe) -> Self:
        """By the object's own `adapt(inputs, labels)`, or else anew from the few runs and as many old ones."""
        model = type(self)(self.spec, self.remember(self.spec, training, recipe.seed))
        model._training = training
        if hasattr(self.trained, "adapt"):
            model.trained = copy.deepcopy(self.trained)
            model.trained.adapt(*model._inputs_and_labels([training], recipe.seed))
        else:
            model.trained, old = self._new(), self._training.at_most(len(training), recipe.seed)
            model.trained.fit(*model._inputs_and_labels([training, old], recipe.seed))
        return model

    def for_runs(self, runs: LabelledRuns) -> Self:
        model = copy.copy(self)
        model._judged = runs
        return model

    def classify(self, windows: np.ndarray) -> np.ndarray:
        name, judged = self.spec.name, self._judged
        if self.TAKES_GRAPH and judged is None:
            raise StvsError(
                f"{name} needs the network too: call model.trained.predict_proba(graph_arrays(runs))."
            )
        given = np.asarray(self.trained.predict_proba(self._inputs(windows, judged and judged.table)), float)
        classes = getattr(self.trained, "classes_", range(len(CLASS_NAMES)))
        if given.shape != (len(windows), len(classes)) or not np.isfinite(given).all():
            raise StvsError(
                f"{name}'s predict_proba must give finite numbers of the shape (run, class) = "
                f"{len(windows), len(classes)}. It gave {given.shape}, with {np.isnan(given).sum():,} NaN."
            )
        probabilities = np.zeros((len(windows), len(CLASS_NAMES)))
        probabilities[:, classes] = given
        return probabilities

    @classmethod
    def _new(cls) -> Any:
        return cls.untrained() if isinstance(cls.untrained, type) else copy.deepcopy(cls.untrained)

    def _inputs_and_labels(
        self, sets: Sequence[LabelledRuns], seed: int
    ) -> tuple[np.ndarray | Graph, np.ndarray]:
        rng = np.random.default_rng(seed)
        windows = np.concatenate([part.windows(self.spec, rng) for runs in sets for part in runs.chunks()])
        table = xr.concat([runs.table for runs in sets], "run")
        return self._inputs(windows, table), table.label.values.astype(np.int64)

    def _inputs(self, windows: np.ndarray, table: Any) -> np.ndarray | Graph:
        if self.TAKES_GRAPH:
            return graph_of(table, windows)
        return windows.reshape(len(windows), -1) if isinstance(self.trained, BaseEstimator) else windows
