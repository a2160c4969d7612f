"""Our models against OpenIPSL's trajectories in a fault."""

import pandas as pd
import pytest

from tests.devices import bench, references
from tests.devices.sample_plants import PINNED, rig


@pytest.fixture(scope="module")
def runs():
    found = bench.simulate([rig(case["rig"]) for case in PINNED.values()], 10.3)
    return {name: found[rig(case["rig"])] for name, case in PINNED.items()}


@pytest.mark.parametrize("name", PINNED)
def test_pinned_values(name, runs):
    case = PINNED[name]
    for signal, allowed in case["within"].items():
        assert runs[name].loc[case["time"], signal].tolist() == pytest.approx(case[signal], abs=allowed), (
            signal
        )


@pytest.mark.parametrize("name", PINNED)
def test_whole_trajectories(name, runs, samples):
    theirs = pd.read_csv(references.FOLDER / name / "reference.csv", index_col="time").loc[
        references.SETTLED :
    ]
    for signal, allowed in PINNED[name]["within"].items():
        assert (runs[name].loc[theirs.index, signal] - theirs[signal]).abs().max(skipna=False) < allowed, (
            signal
        )
