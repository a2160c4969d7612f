"""A few residual networks that vote. TensorFlow trains them, and NumPy runs the same lines for a verdict."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.auxiliary_targets import AUXILIARY_TARGETS
from stvs_learn.models.base import Arrays

MEMBERS = 3  # one network that trains for as long learns the rare, hard runs by heart
BLOCKS = 3
_LAYERS = "input", "output", *(f"{layer}{block}" for block in range(BLOCKS) for layer in ("inner", "outer"))
WEIGHT_NAMES = tuple(
    f"m{m}_{layer}_{part}" for m in range(MEMBERS) for layer in _LAYERS for part in ("kernel", "bias")
)
_CLASSES = len(CLASS_NAMES)
_SEVERITY = _CLASSES + AUXILIARY_TARGETS  # its column of the output layer


class Outputs(NamedTuple):
    logits: Any  # (window, class)
    auxiliary: Any  # (window, auxiliary target): only training uses them
    severity: Any  # (window,): log(1 + TVSI)
    lateness: Any  # (window, bus): rises with the bus's recovery time


def initial_weights(features: int, units: int, buses: int, rng: np.random.Generator) -> Arrays:
    shapes = dict.fromkeys(_LAYERS, (units, units))
    shapes |= {"input": (features, units), "output": (units, _SEVERITY + 1 + buses)}
    weights: Arrays = {}
    for member, (name, (inputs, outputs)) in product(range(MEMBERS), shapes.items()):
        kernel = rng.standard_normal((inputs, outputs), np.float32) * 0.7 / inputs**0.5
        weights |= {
            f"m{member}_{name}_kernel": kernel,
            f"m{member}_{name}_bias": np.zeros(outputs, np.float32),
        }
    return weights


def widened(weights: Arrays, features: int) -> Arrays:
    """The input layers of `weights`, for more features, which they ignore."""
    names = (f"m{member}_input_kernel" for member in range(MEMBERS))
    return {name: np.pad(weights[name], [(0, features - len(weights[name])), (0, 0)]) for name in names}


def forward(weights: Arrays, features: np.ndarray) -> Outputs:
    return pooled(members_forward(weights, features))


def members_forward(weights: Mapping[str, Any], features: Any, ops: Any = np) -> list[Outputs]:
    """`ops` is `numpy` or `keras.ops`."""
    return [_member_forward(weights, member, features, ops) for member in range(MEMBERS)]


def pooled(members: Sequence[Outputs]) -> Outputs:
    """The mean of the members' estimates. That of their probabilities keeps a danger that only one sees."""
    logits, *estimates = map(np.array, zip(*members, strict=True))
    chances = logits - np.logaddexp.reduce(logits, axis=2, keepdims=True)
    return Outputs(np.logaddexp.reduce(chances), *(each.mean(axis=0) for each in estimates))


def _member_forward(weights: Mapping[str, Any], member: int, features: Any, ops: Any) -> Outputs:
    def dense(name: str, values: Any) -> Any:
        return values @ weights[f"m{member}_{name}_kernel"] + weights[f"m{member}_{name}_bias"]

    def normalised(values: Any) -> Any:
        return values / ops.sqrt(ops.sum(values * values, axis=1, keepdims=True) / values.shape[1] + 1e-6)

    state = dense("input", features)
    for block in range(BLOCKS):
        inner = dense(f"inner{block}", normalised(state))
        state = state + dense(f"outer{block}", inner * (1 + ops.tanh(inner)))  # SiLU, scaled
    outputs = dense("output", normalised(state))
    columns = np.s_[:_CLASSES], np.s_[_CLASSES:_SEVERITY], _SEVERITY, np.s_[_SEVERITY + 1 :]
    return Outputs._make(outputs[:, which] for which in columns)
