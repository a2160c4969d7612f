"""The figures that the paper reports for the two bundled grids.

The paper is "Real-Time Short-Term Voltage Stability Assessment Using Combined Temporal Convolutional Neural
Network and Long Short-Term Memory Neural Network". Its data come from DIgSILENT PowerFactory.
"""

import xarray as xr

SMALL_GRID = 20  # buses: up to here a grid gets the paper's settings for IEEE 9, and above it New England's

_CLASS_COUNTS = {"ieee9": (3514, 13401, 2535), "ne39": (4062, 12207, 4231)}  # section 4.3.1, in label order
MODELS = ("tempcnn-lstm", "tempcnn", "lstm", "svm", "dt")
_ACCURACY = {  # percent, by grid, case and setting; Tables 5, 6 and 7
    ("ieee9", "base", ""): (98.66, 97.87, 97.86, 92.87, 91.84),
    ("ieee9", "noise", "0.01"): (97.93, 97.29, 97.19, 92.75, 88.71),
    ("ieee9", "transfer", "unchanged"): (66.35, 76.92, 61.54, 59.61, 46.15),
    ("ieee9", "transfer", "adapted"): (98.08, 96.15, 96.15, 94.23, 92.31),
    ("ne39", "base", ""): (96.95, 96.44, 96.37, 92.69, 91.36),
    ("ne39", "noise", "0.01"): (96.66, 95.78, 95.02, 92.48, 87.24),
    ("ne39", "transfer", "unchanged"): (58.82, 63.73, 80.88, 82.35, 75.00),
    ("ne39", "transfer", "adapted"): (97.06, 95.59, 94.12, 92.64, 92.65),
}


def grid_of(runs: xr.Dataset) -> str:
    """The paper's grid that `runs` were swept on, or "" for another grid or one with outages."""
    network = str(runs.attrs.get("network"))
    intact = "outages" not in runs or not any(runs.outages.values)
    return network if intact and network in _CLASS_COUNTS else ""


def class_counts(network: str) -> tuple[int, ...] | None:
    return _CLASS_COUNTS.get(network)


def accuracy(network: str, case: str, setting: str, model: str) -> float | None:
    """The paper's test accuracy as a fraction, if it gives one."""
    percent = dict(zip(MODELS, _ACCURACY.get((network, case, setting), ()), strict=False)).get(model)
    return None if percent is None else round(percent / 100, 4)


def transfer_runs(buses: int) -> int:
    """How many labelled runs adapt a model to an outage (section 4.3.5)."""
    return 260 if buses <= SMALL_GRID else 340


def units(buses: int) -> int:
    """The width of a network's layers (section 4.3.1)."""
    return 64 if buses <= SMALL_GRID else 128
