"""Between datasets and verdicts. A monitor has no need of this module, nor of xarray."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import xarray as xr

from stvs_learn.data.spec import ModelSpec
from stvs_learn.data.window_span import check_dataset, span_of
from stvs_learn.labelling.rule import CLASS_NAMES, Label
from stvs_learn.models.verdict import Verdict, probabilities_of
from stvs_learn.windows import cut_window
from stvs_sim.dataset import Status, blocks


def verdicts_on(
    runs: xr.Dataset, spec: ModelSpec, judge_all: Callable[[np.ndarray], list[Verdict]]
) -> Iterator[Verdict]:
    check_dataset(runs, spec)
    no_verdict = Verdict(Label.INVALID, np.full(len(CLASS_NAMES), np.nan), np.nan, "the run is invalid")
    for block in blocks(runs[["voltage", "prefault_voltage", "status", "lost_synchronism"]]):
        valid = block.status.values == Status.VALID
        near = span_of(block.isel(scenario=valid), spec)
        voltage, prefault = near.voltage.values, near.prefault_voltage.values
        windows = cut_window(near.time.values, voltage, 0.0, prefault, spec.rate, spec.frames)
        verdicts = iter(judge_all(windows) if valid.any() else ())
        yield from (next(verdicts) if is_valid else no_verdict for is_valid in valid)


def as_dataset(verdicts: Sequence[Verdict], scenario: xr.DataArray) -> xr.Dataset:
    variables = {
        "label": ("scenario", np.array([verdict.label for verdict in verdicts], np.int8)),
        "probability": (("scenario", "outcome"), probabilities_of(verdicts)),
        "decided_after": ("scenario", [verdict.decided_after for verdict in verdicts], {"units": "s"}),
        "reliable": ("scenario", np.array([verdict.reliable for verdict in verdicts], bool)),
        "reason": ("scenario", np.array([verdict.reason for verdict in verdicts], str)),
    }
    return xr.Dataset(variables | _extras(verdicts), {"scenario": scenario, "outcome": list(CLASS_NAMES)})


def _extras(verdicts: Sequence[Verdict]) -> dict[str, tuple]:
    """The verdicts' extras as variables. A list gets a `rank` dimension, and an invalid run NaN."""
    variables = {}
    for name, first in next((verdict.extras for verdict in verdicts if verdict.extras), {}).items():
        absent = np.full(np.shape(first), np.nan)
        values = np.array([verdict.extras.get(name, absent) for verdict in verdicts])
        variables[name] = ("scenario", "rank")[: values.ndim], values
    return variables
