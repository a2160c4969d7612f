"""From datasets to labelled runs, a block at a time."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from stvs_learn.data.graph import GRAPH_VARIABLES, check_network
from stvs_learn.data.labelled_runs import GROUPINGS, LabelledRuns
from stvs_learn.data.measurement import margin
from stvs_learn.data.spec import ModelSpec
from stvs_learn.data.window_span import check_dataset, span_of
from stvs_learn.labelling.datasets import LABEL_VARIABLES, labelled_blocks, rule_of, source_of, too_short
from stvs_learn.labelling.later_voltages import later_voltages
from stvs_learn.labelling.rule import Label, LabelRule
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import VOLTAGE_RESOLUTION

log = logging.getLogger(__name__)

_ABSENT = dict.fromkeys(GROUPINGS, "") | {"fault_bus": 0, "sampling_round": 0}  # where a dataset lacks one


def read_labelled_runs(datasets: Sequence[xr.Dataset], spec: ModelSpec, graph: bool = False) -> LabelledRuns:
    """Keep what `spec`'s windows, or shorter ones, can draw on. A dataset with no `label` gets the rule's.

    With `graph`, keep the network too.
    """
    source = " + ".join(map(source_of, datasets))
    for runs in datasets:
        check_dataset(runs, spec, margin(spec.rate))
        _check_same_grid(datasets[0], runs)
        if graph:
            check_network(runs)
    tables, times, network = [], None, GRAPH_VARIABLES if graph else ()
    with tempfile.TemporaryFile() as scratch:
        for place, runs in enumerate(datasets):
            described, first, undecided = _described(runs, place, spec.rule), 0, 0
            for block in labelled_blocks(runs, spec.rule, network):
                rows = slice(first, first := first + block.sizes["scenario"])
                simulated = (block.label.values != Label.INVALID) | block.undecided.values
                block = block.assign({name: ("scenario", values[rows]) for name, values in described.items()})
                undecided += int((block.undecided & (block.label == Label.INVALID)).sum())
                valid = block.isel(scenario=simulated & (block.label.values != Label.INVALID))
                near = span_of(valid, spec)
                if times is not None and not np.array_equal(times.round(6), near.time.values.round(6)):
                    raise StvsError(f"{source} differ in sweep.sample_rate. Sweep them at one rate.")
                times = near.time.values
                packed = (
                    np.rint(near.voltage.values / VOLTAGE_RESOLUTION).clip(0, 2**16 - 1).astype(np.uint16)
                )
                scratch.write(packed.tobytes())
                digests = [hashlib.sha256(run.tobytes()).digest()[:16] for run in packed]
                table = near[[*LABEL_VARIABLES, *_ABSENT, *network, "dataset", "prefault_voltage"]]
                table = table.rename_dims(scenario="run")
                table["later_voltages"] = ("run", "later"), later_voltages(valid, spec.rule)
                tables.append(table.assign(digest=("run", np.array(digests, "S16"))))
            if undecided:  # a model that never saw the slowest recoveries would call them stable
                raise StvsError(too_short(runs, undecided))
        table = xr.concat([part.drop_indexes("scenario", errors="ignore") for part in tables], "run")
        if times is None or table.sizes["run"] == 0:
            raise StvsError(f"{source} has no valid run: see its `status`.")
        scratch.flush()
        shape = table.sizes["run"], len(times), len(spec.buses)
        spans = np.memmap(scratch, np.uint16, "r", shape=shape)
    ids = [pd.DataFrame({"dataset": place, "scenario": runs.scenario}) for place, runs in enumerate(datasets)]
    labelled = LabelledRuns(
        source, table.assign(row=("run", np.arange(shape[0]))), times, spans, pd.concat(ids)
    )
    if invalid := len(labelled.all_ids) - len(labelled):
        log.info(f"Leaving out {invalid:,} invalid runs.")
    if repeats := len(labelled) - len(labelled.distinct()):
        log.warning(
            f"{repeats:,} runs repeat others. A run's copies stay in one part of the split, and count only in "
            "training. If you did not mean to repeat them, give each sweep its own --seed."
        )
    return labelled


def _described(runs: xr.Dataset, place: int, rule: LabelRule) -> dict[str, np.ndarray]:
    """What a split needs to know of each run, and the caller's labels if there are any."""
    count = runs.sizes["scenario"]
    described = {"dataset": np.full(count, place)}
    for name, absent in _ABSENT.items():
        described[name] = np.broadcast_to(runs.get(name, absent), count).astype(type(absent))
    if "label" not in runs:
        return described
    if "label_rule" in runs.attrs and rule_of(runs) != rule:
        raise StvsError(
            f"{source_of(runs)} has labels by another rule than the model's. Label it by the model's rule, or "
            'drop its labels with drop_vars("label").'
        )
    labels = runs.label.fillna(Label.INVALID)
    if labels.dims != ("scenario",) or labels.dtype.kind not in "iuf" or not labels.isin(list(Label)).all():
        raise StvsError(
            f"the `label` of {source_of(runs)} must be one number for each scenario: 0 (unstable), 1 (stable), "
            "2 (FIDVR), or -1 to leave the run out."
        )
    return described | {"label": labels.values.astype(np.int8)}


def _check_same_grid(first: xr.Dataset, other: xr.Dataset) -> None:
    """Bus numbers do not tell grids apart: most count from 1."""
    if "branch" in first.dims and "branch" in other.dims:
        same = _branches(first) == _branches(other)
    else:
        same = first is other or _grid_files(first) == _grid_files(other)
    if not same:
        raise StvsError(
            f"{source_of(first)} and {source_of(other)} are sweeps of different grids "
            f"({first.attrs.get('network')} and {other.attrs.get('network')}), and are not joined. "
            "Fit a model to each, or adapt one with --from."
        )


def _branches(runs: xr.Dataset) -> list[tuple]:
    """Each branch's ends and impedance, to the digits that grid files keep."""
    ends = np.sort([runs.branch_from.values, runs.branch_to.values], axis=0)
    return sorted(
        zip(*ends, runs.branch_resistance.values.round(5), runs.branch_reactance.values.round(5), strict=True)
    )


def _grid_files(runs: xr.Dataset) -> object:
    try:
        hashes = json.loads(runs.attrs.get("input_hashes", "{}"))
        return hashes.get(network := runs.attrs.get("network"), network)
    except (ValueError, TypeError, AttributeError) as error:
        raise StvsError(
            f"{source_of(runs)} has a damaged attribute, `input_hashes`. Copy it again, or repeat the sweep."
        ) from error
