import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from stvs_learn import fit_model, label_dataset
from stvs_learn.sampling.rounds import EVEN_SHARE, _draw
from stvs_sim import Simulator, StvsError, open_dataset


@given(st.integers(0, 2**32 - 1), st.integers(1, 50), st.floats(0, 8))
def test_a_draw_has_its_size_and_bounded_weights(seed, size, skew):
    rng = np.random.default_rng(seed)
    rows, weights = _draw(rng.random(12 * size) ** skew * (rng.random(12 * size) < 0.5), size, rng)
    assert len(set(rows)) == size
    assert weights.max() <= 1 / EVEN_SHARE + 1e-6


def test_the_weights_undo_the_draw():
    rng = np.random.default_rng(0)
    values = rng.random(600)
    draws = [_draw(values**4, 50, rng) for _ in range(400)]
    assert np.mean([values[rows].mean() for rows, _ in draws]) > 0.75
    weighted = np.mean([np.mean(weights * values[rows]) for rows, weights in draws])
    assert weighted == pytest.approx(values.mean(), abs=0.01)


def test_a_sweep_near_the_boundaries_keeps_its_test_random(command):
    assert command("sample", "ieee9", "--n", 1000, "--jobs", 1)[0] == 0
    assert "--overwrite" in command("sample", "ieee9", "--n", 1000)[2]
    with open_dataset("data/ieee9_boundary.nc") as stored:
        runs = label_dataset(stored.load())
    last, simulator = runs.isel(scenario=[-1]), Simulator("ieee9")
    alone = simulator.run(simulator.sample(1, first=last.scenario.item()), jobs=1)
    xr.testing.assert_equal(last[list(alone)], alone)

    near = (abs(np.log((runs.tvsi + 0.1) / 4)) < 0.4) | (abs(runs.settled_margin) < 0.03)
    assert near[runs.sampling_round > 1].mean() > 1.5 * near[runs.sampling_round < 2].mean()
    assert "at random" in command("label", "data/ieee9_boundary.nc")[1]

    command("fit", "data/ieee9_boundary.nc", "--model", "dt", "--out", "m")
    tested = pd.read_csv("m/split.csv").query("part == 'test'").scenario
    assert sorted(tested) == runs.scenario[runs.sampling_round == 0].values.tolist() == [*range(100)]
    by_line = fit_model([runs], "thresholds", split="fault_line").split
    assert by_line.query("part == 'test'").scenario.max() < 100
    with pytest.raises(StvsError, match="Test only on runs whose sampling_round is 0"):
        fit_model([runs], "dt", split={"test": range(90, 110)})
    with pytest.raises(StvsError, match="no run to test on"):
        fit_model([runs.isel(scenario=slice(100, None))], "dt")
    with pytest.raises(StvsError, match="drawn at random"):
        fit_model([runs], "adaptive")
