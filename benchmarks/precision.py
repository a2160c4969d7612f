"""The same runs in single and in double precision: their voltages and their labels."""

from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.agreement import differences
from stvs_learn import label_dataset
from stvs_sim import Simulator, load_case
from stvs_sim.sweeps.agreement import compare

RUNS = {"ieee9": 10_000, "ne39": 10_000, "ne39_summer": 1000}


def measure(workspace: Path, quick: bool) -> Iterator[tuple[str, str]]:
    for name, count in RUNS.items():
        simulator = Simulator(load_case(name).with_sweep(scenarios=count // 10 if quick else count, seed=7))
        single = label_dataset(simulator.run(jobs=1))
        with patch("stvs_sim.engines.compiled.engine.SINGLE_FROM_STEP", np.inf):
            double = label_dataset(simulator.run(jobs=1))
        gaps, same = compare(single, double), single.label == double.label
        yield f"{name}: the same label", f"{int(same.sum()):,} of {len(same):,}"
        yield from differences(name, gaps, 0.99)
