"""The cost of screening a grid that `--case` names, and whether shorter steps change its verdicts."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from stvs_sim import load_case, screen_case
from stvs_sim.case import Case
from stvs_sim.dataset import open_dataset
from stvs_sim.engines.contract import LONGEST_STEP
from stvs_sim.screening.criteria import load_criteria
from stvs_sim.screening.study_case import Scope, ready_to_screen


def measure(workspace: Path, quick: bool, others: Sequence[Path] = ()) -> Iterator[tuple[str, str]]:
    for case in map(load_case, others or ["ne39"]):
        whole = ready_to_screen(case, load_criteria("wecc"), Scope(), "compiled")[0].contingency
        order = np.random.default_rng(0).permutation(len(whole))
        chosen = tuple(whole[index] for index in order[: 128 if quick else 512])
        out = workspace / f"{case.name}_screening"

        screened = partial(_screened, case.model_copy(update={"contingency": chosen}), out)
        screened(1, LONGEST_STEP)  # compiles
        table, seconds = screened(len(chosen))
        with open_dataset(out / "runs.nc") as runs:
            step, length, buses = runs.attrs["step"], float(runs.time[-1]), runs.sizes["bus"]
        title = f"{case.name}: {len(chosen)} of its {len(whole):,} N-1 contingencies, {length:g} s each"
        yield title, f"{seconds / len(chosen) * 1e3:.1f} ms each, with set-up, judging and the report"
        yield "  with a verdict; passing", f"{table.passes.notna().sum()}; {table.passes.sum()}"
        yield "  on disk", f"{(out / 'runs.nc').stat().st_size / len(chosen) / 1e3:.0f} kB each"
        finer, _ = screened(32 if quick else 128, step / 4)
        same = finer.passes.astype(str) == table.passes[: len(finer)].astype(str)
        yield "  the same verdict at a quarter of the step", f"{same.sum()} of {len(same)}"
        if buses < 100:
            theirs, _ = screened(6 if quick else 32, engine="andes")
            same = theirs.passes.astype(str) == table.passes[: len(theirs)].astype(str)
            yield (
                "  the same verdict from ANDES's solver",
                f"{same.sum()} of {len(same)}; {theirs.passes.sum()} pass",
            )


def _screened(
    case: Case, out: Path, count: int, step: float | None = None, engine: str = "compiled"
) -> tuple[pd.DataFrame, float]:
    """The first `count` contingencies' table, and the CPU time that it took."""
    some = case.model_copy(update={"contingency": case.contingency[:count]}).with_sweep(step=step)
    started = time.process_time()
    return screen_case(
        some, out, engine=engine, jobs=1, overwrite=True
    ).sort_index(), time.process_time() - started
