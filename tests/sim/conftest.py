from functools import cache

import numpy as np
import pytest

from stvs_sim.case import load_case
from stvs_sim.dataset import assemble
from stvs_sim.planning import make_plan
from stvs_sim.readers import read_grid


@pytest.fixture(scope="session")
def plan_for():
    """`plan_for("ieee9", "key=value", ...)`: a bundled case's plan, at a fixed step unless one is given."""
    grids = cache(read_grid)

    @cache
    def plan(name, *overrides):
        case = load_case(name, ["sweep.step=0.01", *overrides])
        return make_plan(case, grid=grids(load_case(name).grid))

    return plan


@pytest.fixture(scope="session")
def run():
    """`run(plan, count, first=0)`: those scenarios as a dataset."""

    def dataset(plan, count, first=0):
        coords = {"scenario": np.arange(first, first + count), **plan.coords}
        return assemble(plan.run(first, count), coords, plan.attrs)

    return dataset
