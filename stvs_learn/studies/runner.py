"""Running whatever a study's folder still lacks."""

import logging
import os
import platform
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from stvs_learn.data import paper
from stvs_learn.data.labelled_runs import GROUPINGS, LabelledRuns
from stvs_learn.data.reading import read_labelled_runs
from stvs_learn.data.splits import Split, split
from stvs_learn.labelling.datasets import class_mix, label_dataset, typical_runs
from stvs_learn.studies import CASES
from stvs_learn.studies.cases import JOBS, Candidate
from stvs_learn.studies.request import StudyRequest
from stvs_learn.studies.store import Key, Store
from stvs_learn.training.fitting import spec_for
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import open_dataset

log = logging.getLogger(__name__)

LONGEST_WINDOW = 0.5  # s, of any model in any case
FEW_TEST_RUNS = 2000


def run_study(dataset: Path, contingency: Path | None, plan: StudyRequest, folder: Path) -> Store:
    """Work out each result of `plan` that `folder` lacks. All input is checked before any training."""
    if "transfer" in plan.cases and contingency is None:
        raise StvsError("the transfer case needs a sweep with an outage: add --contingency DATASET.")
    seed, outage = plan.recipe.seed, None
    with open_dataset(dataset) as runs:
        specs = [spec_for([runs], name, rule=plan.rule, recipe=plan.recipe) for name in plan.models]
        specs = [spec.replace(window=min(spec.window, LONGEST_WINDOW)) for spec in specs]
        widest = specs[0].replace(window=LONGEST_WINDOW)
        examples = read_labelled_runs([runs], widest)
        intact = split(examples, seed, by=plan.split_by)
        about = {"network": paper.grid_of(runs), "dataset": _describe(dataset, runs, examples)}
        about |= {"typical_runs": _typical_runs(runs, examples, plan), "machine": _machine()}
    settings: dict[str, Any] = {
        "dataset": examples.distinct().fingerprint,
        "split": _split_name(plan.split_by, intact),
        "rule": plan.rule.model_dump(),
        "recipe": plan.recipe.model_dump(),
    }
    if contingency is not None and "transfer" in plan.cases:
        few = paper.transfer_runs(len(widest.buses)) if plan.labelled_runs is None else plan.labelled_runs
        with open_dataset(contingency) as runs:
            changed = read_labelled_runs([runs], widest)
            about["contingency"] = _describe(contingency, runs, changed)
        _refuse_shared_runs(examples, changed)
        outage = split(changed, seed, few, adapting=True)
        settings |= {"contingency": changed.distinct().fingerprint, "labelled_runs": few}
        if len(outage.test) < FEW_TEST_RUNS:
            log.warning(
                f"warning: {contingency} leaves only {len(outage.test):,} runs to test a transfer on."
            )

    store = Store(folder)
    with store.claimed(settings, about):
        store.write_split("split.csv", intact.ids())
        if outage is not None:
            store.write_split("contingency_split.csv", outage.ids())
        if done := len(store.results()):
            log.info(f"Keeping the {done} results in {folder}.")
        for spec in specs:
            candidate = Candidate(spec, plan, intact, outage, store.model_folder(spec.name))
            for case in plan.cases:
                for setting, work in JOBS[case](candidate):
                    if not store.has(key := Key(case, spec.name, setting)):
                        store.put(key, metrics := work())
                        title = f"Case {CASES[case]}, {case} {setting}".strip()
                        log.info(f"{title}, {spec.name}: {metrics['accuracy']:.2%}")
        store.write_table()
    return store


def _split_name(by: str | None, parts: Split) -> str:
    if by is None or by in GROUPINGS:
        return f"by {by}" if by else "at random"
    return f"by the list {''.join(part.fingerprint[:4] for part in parts)}"


def _refuse_shared_runs(intact: LabelledRuns, changed: LabelledRuns) -> None:
    if shared := np.isin(changed.digests, intact.digests).sum():
        raise StvsError(
            f"{changed.source} shares {shared:,} runs with {intact.source}, so the transfer case would test "
            "on training data. Sweep it with grid.outages and another --seed."
        )


def _describe(path: Path, runs: xr.Dataset, examples: LabelledRuns) -> dict[str, Any]:
    outages = np.unique(runs.outages.values).tolist() if "outages" in runs else []
    return {
        "file": path.name,
        "runs": runs.sizes["scenario"],
        "buses": runs.sizes["bus"],
        "class_counts": class_mix(examples.labels).runs.tolist(),
        "outages": outages[0] if len(outages) == 1 else "drawn for each run" if outages else "",
    }


def _typical_runs(runs: xr.Dataset, examples: LabelledRuns, plan: StudyRequest) -> dict[str, Any]:
    some = np.flatnonzero(np.isin(runs.scenario.values, examples.table.scenario.values[:300]))
    typical = typical_runs(label_dataset(runs.isel(scenario=some), plan.rule))
    return typical.assign(voltage=typical.voltage.astype(float).round(4)).to_dict()


def _machine() -> str:
    return f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores"
