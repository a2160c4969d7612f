import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from stvs_sim.scenarios.sampling import solar_output, wind_output


@settings(max_examples=15)
@given(first=st.integers(0, 40), count=st.integers(1, 20))
def test_a_run_depends_on_its_id_and_not_on_its_neighbours(simulator_for, run, first, count):
    simulator = simulator_for("ieee9_operations", "sweep.duration=1.2")
    xr.testing.assert_identical(
        run(simulator, count, first), run(simulator, 60).isel(scenario=slice(first, first + count))
    )


@pytest.mark.parametrize("engine", ["compiled", "andes"])
def test_one_run_does_not_poison_the_next(simulator_for, run, engine):
    simulator = simulator_for("ieee9", "sweep.duration=0.05").with_engine(engine)
    first, _, again = (run(simulator, 1, scenario) for scenario in (0, 1, 0))
    xr.testing.assert_identical(first, again)


def test_another_seed_gives_other_scenarios(simulator_for):
    ours, theirs = (simulator_for("ieee9", f"sweep.seed={seed}").sampler.draw(0, 100) for seed in (0, 1))
    assert not np.isin(ours.motor_share, theirs.motor_share).any()


def test_draws_fill_their_ranges_and_are_independent(simulator_for):
    drawn = simulator_for("ne39").sampler.draw(0, 5000)
    assert drawn.load_level.min() >= 0.8 and drawn.load_level.max() <= 1.2
    assert np.ptp(drawn.load_level.mean(axis=1)) > 0.39 and np.ptp(drawn.load_level, axis=1).mean() > 0.1
    fault = drawn.events[:, 0]
    assert len(set(fault["element"])) == 34
    for values in (drawn.motor_share, fault["share"]):
        assert stats.kstest(values, stats.uniform(0, 0.8).cdf).pvalue > 0.01
    columns = [
        drawn.motor_share,
        fault["share"],
        fault["element"],
        drawn.load_level[:, 0],
        *drawn.renewable_output.T,
    ]
    assert abs(np.corrcoef(columns) - np.eye(len(columns))).max() < 0.05


def test_renewable_output_follows_its_distributions():
    uniform = np.linspace(0.001, 0.999, 999)
    np.testing.assert_allclose(solar_output(uniform), stats.beta(2, 2).ppf(uniform))
    wind = stats.weibull_min(2, scale=8)
    np.testing.assert_allclose(wind_output(wind.cdf([2, 3, 12, 24, 26])), [0, 0, 1, 1, 0], atol=1e-9)


def test_random_outages_are_recorded_spare_the_faulted_line_and_keep_the_grid_whole(simulator_for, run):
    simulator = simulator_for("ne39", "grid.random_outages=[1, 2]", "sweep.duration=0.05")
    runs, topology = run(simulator, 100), simulator.sampler.topology
    outages = [text.split("; ") for text in runs.outages.values]
    assert {len(each) for each in outages} == {1, 2}
    for names, faulted in zip(outages, runs.fault_line.values, strict=True):
        assert f"line {faulted}" not in names
        assert topology.survives(topology.find_outage(name, "") for name in names)


@pytest.mark.parametrize("spelling", ["line 7-8", "Line 8 - 7", " LINE  7–8#1"])
def test_equipment_is_found_as_people_spell_it(simulator_for, spelling):
    topology = simulator_for("ieee9").sampler.topology
    assert topology.names[topology.find(spelling, "").element] == "line 7-8"


def test_a_fault_begins_at_its_own_time(simulator_for, run):
    runs = run(simulator_for("ieee9", "fault.duration=[0.03, 0.2]", "sweep.duration=0.1"), 20)
    faulted = (runs.voltage.min("bus") < 0.8) & (runs.time < 0)
    np.testing.assert_array_equal(faulted.sum("time"), np.floor(runs.fault_duration * 100))
    assert runs.time[0] <= -0.3


def test_a_failure_has_a_status_and_no_trajectory(simulator_for, run):
    runs = run(simulator_for("ieee9", "load.level=[1, 1.9]", "sweep.duration=0.1"), 200)
    failed = runs.status != 0
    assert 0 < failed.sum() < 50
    assert runs.voltage[failed].isnull().all() and runs.voltage[~failed].notnull().all()
