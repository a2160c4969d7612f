from functools import cache

import pytest

from stvs_sim import Simulator, load_case
from stvs_sim.readers import read_grid


@pytest.fixture(scope="session")
def simulator_for():
    """`simulator_for("ieee9", "key=value", ...)`: that of a bundled case, with no pilot runs."""
    grids = cache(read_grid)

    @cache
    def simulator(name, *overrides):
        case = load_case(name, ["sweep.step=0.04", *overrides])
        return Simulator(case, grid=grids(load_case(name).grid))

    return simulator


@pytest.fixture(scope="session")
def run():
    """`run(simulator, count, first=0)`: those scenarios of its case, as a dataset."""

    def dataset(simulator, count, first=0):
        runs = simulator.start(simulator.sampler.draw(first, count)).advance().dataset()
        return runs.assign_coords(scenario=runs.scenario + first)

    return dataset
