"""Running whatever a study's folder still lacks."""

import logging
import os
import platform
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stvs_learn.data import paper
from stvs_learn.data.labelled_runs import GROUPINGS, LabelledRuns
from stvs_learn.data.reading import read_labelled_runs
from stvs_learn.data.splits import Split, split
from stvs_learn.labelling.datasets import class_mix, label_dataset, source_of, typical_runs
from stvs_learn.labelling.rule import LabelRule
from stvs_learn.models.own import version_of
from stvs_learn.models.registry import OWN_MODELS, model_class
from stvs_learn.studies import CASES
from stvs_learn.studies.cases import JOBS, Candidate
from stvs_learn.studies.page import write_report
from stvs_learn.studies.request import StudyRequest, choose_cases, choose_models
from stvs_learn.studies.store import Key, Store
from stvs_learn.training.fitting import spec_for
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import open_dataset

log = logging.getLogger(__name__)

type Runs = str | PathLike[str] | xr.Dataset
LONGEST_WINDOW = 0.5  # s, of any model in any case
FEW_TEST_RUNS = 2000


def run_study(
    dataset: Runs,
    contingency: Runs | None = None,
    *,
    out: str | PathLike[str],
    cases: str = "all",
    models: str | Iterable[str] = "all",
    figures: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Run what the folder `out` still lacks of a study, write its report, and give its table of results.

    The datasets are files, or open ones. `settings` are noise, labelled_runs, split, rule and recipe.
    """
    store = Store(Path(out))
    chosen: dict[str, Any] = {
        "cases": choose_cases(cases, contingency is not None),
        "models": choose_models(models),
    }
    request = StudyRequest(**settings | chosen)
    _complete(store, dataset, contingency, request if request.rule else request.replace(rule=store.rule()))
    write_report(store, figures)
    return store.table()


def _complete(store: Store, dataset: Runs, contingency: Runs | None, request: StudyRequest) -> None:
    """Work out each result of `request` that `store` lacks. All input is checked before any training."""
    if "transfer" in request.cases and contingency is None:
        raise StvsError("the transfer case needs a sweep with an outage: add --contingency DATASET.")
    seed, outage = request.recipe.seed, None
    graph = any(model_class(name).TAKES_GRAPH for name in request.models)
    with _opened(dataset) as runs:
        specs = [spec_for([runs], name, rule=request.rule, recipe=request.recipe) for name in request.models]
        specs = [spec.replace(window=min(spec.window, LONGEST_WINDOW)) for spec in specs]
        widest = specs[0].replace(window=LONGEST_WINDOW)
        labelled = read_labelled_runs([runs], widest, graph)
        intact = split(labelled, seed, by=request.split)
        if not labelled.may_test.all() and len(specs) > 1 and "adaptive" in request.models:
            log.warning(
                "warning: the adaptive model is left out, since it needs runs that are drawn at random."
            )
            specs = [spec for spec in specs if spec.name != "adaptive"]
        about = {"network": paper.grid_of(runs), "dataset": _describe(runs, labelled)}
        about |= {"typical_runs": _typical_runs(runs, labelled, widest.rule), "machine": _machine()}
    settings: dict[str, Any] = {
        "dataset": labelled.distinct().fingerprint,
        "split": _split_name(request.split, intact),
        "rule": widest.rule.model_dump(),
        "recipe": request.recipe.model_dump(),
    }
    if contingency is not None and "transfer" in request.cases:
        few = (
            paper.transfer_runs(len(widest.buses)) if request.labelled_runs is None else request.labelled_runs
        )
        with _opened(contingency) as runs:
            changed = read_labelled_runs([runs], widest, graph)
            about["contingency"] = _describe(runs, changed)
        _refuse_shared_runs(labelled, changed)
        outage = split(changed, seed, few, adapting=True)
        settings |= {"contingency": changed.distinct().fingerprint, "labelled_runs": few}
        if len(outage.test) < FEW_TEST_RUNS:
            log.warning(
                f"warning: {changed.source} leaves only {len(outage.test):,} runs to test a transfer on."
            )

    with store.claimed(settings, about):
        store.write_split("split.csv", intact.ids())
        if outage is not None:
            store.write_split("contingency_split.csv", outage.ids())
        for name in set(request.models) & set(OWN_MODELS):
            store.keep_only(name, version_of(name))
        if done := len(store.results()):
            log.info(f"Keeping the {done} results in {store.folder}.")
        for spec in specs:
            candidate = Candidate(spec, request, intact, outage, store.model_folder(spec.name))
            for case in request.cases:
                for setting, work in JOBS[case](candidate):
                    if not store.has(key := Key(case, spec.name, setting)):
                        store.put(key, metrics := work())
                        title = f"Case {CASES[case]}, {case} {setting}".strip()
                        log.info(f"{title}, {spec.name}: {metrics['accuracy']:.2%}")
        store.write_table()


def _opened(runs: Runs) -> AbstractContextManager[xr.Dataset]:
    return nullcontext(runs) if isinstance(runs, xr.Dataset) else open_dataset(runs)


def _split_name(by: object, parts: Split) -> str:
    if by is None or (isinstance(by, str) and by in GROUPINGS):
        return f"by {by}" if by else "at random"
    return f"by the list {''.join(part.fingerprint[:4] for part in parts)}"


def _refuse_shared_runs(intact: LabelledRuns, changed: LabelledRuns) -> None:
    if shared := np.isin(changed.digests, intact.digests).sum():
        raise StvsError(
            f"{changed.source} shares {shared:,} runs with {intact.source}, so the transfer case would test "
            "on training data. Sweep it with grid.outages and another --seed."
        )


def _describe(runs: xr.Dataset, labelled: LabelledRuns) -> dict[str, Any]:
    outages = np.unique(runs.outages.values).tolist() if "outages" in runs else []
    return {
        "file": Path(source_of(runs)).name,
        "runs": runs.sizes["scenario"],
        "buses": runs.sizes["bus"],
        "class_counts": class_mix(labelled.labels).runs.tolist(),
        "outages": outages[0] if len(outages) == 1 else "drawn for each run" if outages else "",
    }


def _typical_runs(runs: xr.Dataset, labelled: LabelledRuns, rule: LabelRule) -> dict[str, Any]:
    some = np.flatnonzero(np.isin(runs.scenario.values, labelled.table.scenario.values[:300]))
    typical = typical_runs(label_dataset(runs.isel(scenario=some), rule))
    return typical.assign(voltage=typical.voltage.astype(float).round(4)).to_dict()


def _machine() -> str:
    return f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores"
