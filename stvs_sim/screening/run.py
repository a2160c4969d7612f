"""One whole screening: run the contingencies, judge them, and write the folder."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from stvs_sim.case import Case, load_case
from stvs_sim.common.cache import digest
from stvs_sim.dataset import blocks, open_dataset
from stvs_sim.screening import folder as layout
from stvs_sim.screening.criteria import Criteria, load_criteria
from stvs_sim.screening.margins import Margin, find_margins
from stvs_sim.screening.report import Screened, write_report
from stvs_sim.screening.study_case import Scope, ready_to_screen
from stvs_sim.screening.verdicts import event_times, tabulate
from stvs_sim.simulator import Simulator
from stvs_sim.simulator.description import versions
from stvs_sim.sweeps.runner import exclusive, write_sweep

logger = logging.getLogger(__name__)
Source = str | PathLike[str]


def screen_case(
    case: Case | Source,
    out: Source,
    criteria: Criteria | Source = "wecc",
    margin: str | None = None,
    against: Case | Source | None = None,
    scope: Scope | None = None,
    engine: str = "compiled",
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """What `python -m stvs_sim.screen` does. It writes the folder `out`, and gives the contingencies' table."""
    folder, scope = Path(out), scope or Scope()
    criteria = criteria if isinstance(criteria, Criteria) else load_criteria(criteria)
    varied = Margin.parse(margin) if margin else None
    given = [
        each if isinstance(each, Case) else load_case(each) for each in (case, against) if each is not None
    ]
    given[1:] = [
        each.model_copy(update={"contingency": each.contingency or given[0].contingency})
        for each in given[1:]
    ]
    ready = [ready_to_screen(each, criteria, scope, engine) for each in given]
    ranged = varied and varied.case_with_range(ready[0][0])
    ours, theirs = (*(_fingerprint(each, engine) for each, _ in ready), None)[:2]
    request = {"case": ours, "criteria": criteria.model_dump(), "margin": varied, "against": theirs}

    with exclusive(folder / layout.REQUEST):
        # These come first, so that a case that cannot run costs no earlier result.
        simulators = [Simulator(each, engine) for each, _ in ready]
        layout.open_folder(folder, request, overwrite)
        screened = []
        for simulator, (_, assumptions), name in zip(
            simulators, ready, (layout.RUNS, layout.AGAINST), strict=False
        ):
            if not (folder / name).is_file():
                logger.info(
                    "Screening %s contingencies of %s.",
                    f"{len(simulator.case.contingency):,}",
                    simulator.case.name,
                )
                write_sweep(simulator.sweep, folder / name, jobs, scheduler)
            screened.append(_judge(simulator, criteria, folder / name, assumptions))
        table = screened[0].contingencies
        if varied and ranged:
            simulator = simulators[0] if ranged is simulators[0].case else Simulator(ranged, engine)
            critical, notes = find_margins(
                simulator, criteria, varied, folder / layout.MARGINS, jobs, scheduler
            )
            table["critical"], table["margin"] = pd.Series(critical), pd.Series(notes)
        for other in screened[1:]:
            _compare(table, other.contingencies)
        layout.write_table(table, folder / layout.CONTINGENCIES)
        layout.write_table(screened[0].buses, folder / layout.BUSES)
        write_report(folder / layout.REPORT, criteria, varied, *screened)
    return table


def _fingerprint(case: Case, engine: str) -> dict[str, Any]:
    return {
        "name": case.name,
        "digest": digest(case.portable_json(), *case.input_hashes().values(), engine, versions()),
    }


def _judge(simulator: Simulator, criteria: Criteria, path: Path, assumptions: list[str]) -> Screened:
    spans = event_times(simulator.model, simulator.sampler.draw(0, len(simulator.case.contingency)))
    with open_dataset(path) as runs:
        return Screened(path, assumptions, spans, *tabulate(criteria, blocks(runs), spans))


def _compare(table: pd.DataFrame, other: pd.DataFrame) -> None:
    """Add how each contingency fares in the other case, and what this one changes."""
    theirs = other.set_index("contingency").reindex(table.contingency).set_axis(table.index)
    for name in ("passes", "recovery_time", "load_lost"):
        table[f"against_{name}"] = theirs[name]
    change = table.passes.astype(float) - theirs.passes.astype(float)
    table["change"] = change.map({1: "cured", 0: "none", -1: "broken"}).fillna("unknown")
