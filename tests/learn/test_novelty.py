"""Every model doubts events that are unlike its training data, and few others."""

from pathlib import Path

import numpy as np
import pytest

from stvs_learn import fit_model, label_dataset, load_model
from stvs_learn.data.measurement import Measurement
from stvs_learn.data.reading import read_labelled_runs
from stvs_learn.labelling.rule import Label
from stvs_learn.models.novelty import NO_CHECK, roughness
from stvs_learn.models.verdict import hesitation
from stvs_sim import load_case, open_dataset, simulate

RELEASED = Path(__file__).parent / "released"
FEED = Measurement(feed_share=1)


@pytest.fixture(scope="module")
def intact():
    return simulate(load_case("ieee9"), n=2400, jobs=1)


@pytest.fixture(scope="module")
def ordinary(intact):
    return intact.isel(scenario=slice(2000, None))


@pytest.fixture(scope="module")
def opened():
    runs = label_dataset(
        simulate(load_case("ieee9", ["fault.trip_line=true", "sweep.seed=1"]), n=200, jobs=1)
    )
    return runs.isel(scenario=runs.label == Label.UNSTABLE)


@pytest.fixture(scope="module", params=["new", "format 1"])
def model(request, intact):
    model = fit_model([intact.isel(scenario=slice(2000))], "svm").model
    if request.param == "new":
        return model
    older = {name: array for name, array in model.arrays.items() if not name.startswith("novelty")}
    return type(model).from_format_1(model.spec, older)


def feed_windows(model, runs):
    return read_labelled_runs([runs], model.spec).windows(model.spec, 0, FEED)


def trusted_as_safe(verdicts):
    return np.mean([verdict.label != Label.UNSTABLE and verdict.reliable for verdict in verdicts])


def test_an_opened_line_is_doubted_in_a_dataset_and_in_a_feed(model, opened):
    decided = model.decide(opened)
    assert (decided.label != Label.UNSTABLE).mean() > 0.15
    assert ((decided.label != Label.UNSTABLE) & decided.reliable).mean() <= 0.05
    assert trusted_as_safe(model.for_feed(100).judge_all(feed_windows(model, opened))) <= 0.05


@pytest.mark.parametrize("fault", ["frozen", "swapped"])
def test_a_faulty_channel_is_doubted(model, ordinary, fault):
    windows = feed_windows(model, ordinary)
    windows[..., [4, 7]] = windows[..., [7, 4]] if fault == "swapped" else windows[:, :1, [4, 7]]
    assert trusted_as_safe(model.for_feed(100).judge_all(windows)) <= 0.05


@pytest.mark.parametrize("gaps", [0, 0.05, 0.4])
def test_few_ordinary_events_are_called_unlike(model, ordinary, gaps):
    windows = feed_windows(model, ordinary)
    windows[np.random.default_rng(0).random(windows.shape) < gaps] = np.nan
    assert np.mean(["unlike" in verdict.reason for verdict in model.for_feed(100).judge_all(windows)]) <= 0.03


def test_a_safe_verdict_is_not_reliable_while_instability_has_a_real_chance(model, ordinary):
    decided = model.decide(ordinary)
    torn = (decided.label != Label.UNSTABLE) & (decided.probability.sel(outcome="unstable") >= 0.1)
    assert torn.any()
    assert not decided.reliable[torn].any()
    assert "chance of 45%" in hesitation(Label.STABLE, np.array([0.447, 0.449, 0.104]))
    assert not hesitation(Label.UNSTABLE, np.array([0.5, 0.4, 0.1]))


def test_roughness_is_the_noise_whatever_the_trend_and_the_gaps():
    rng = np.random.default_rng(0)
    windows = np.linspace(0.5, 1, 101)[:, np.newaxis] + rng.normal(0, 0.004, (3, 101, 20))
    windows[rng.random(windows.shape) < 0.1] = np.nan
    np.testing.assert_allclose(roughness(windows), 0.004, rtol=0.1)


def test_a_released_adaptive_model_says_that_it_has_no_check_until_it_gets_one(command):
    old, dataset = RELEASED / "models" / "adaptive", RELEASED / "ieee9.nc"
    assert command("fit", dataset, "--from", old, "--epochs", 0, "--out", "new")[0] == 0
    with open_dataset(dataset) as runs:
        before, after = load_model(old).decide(runs), load_model("new").decide(runs)
    assert (before.reason[before.label > Label.UNSTABLE] == NO_CHECK).all()
    assert after.reliable[after.label > Label.UNSTABLE].mean() > 0.5
