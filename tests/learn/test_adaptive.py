import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stvs_learn import Recipe, adapt_model, fit_model, label_dataset, load_model, save_model
from stvs_learn.labelling.rule import CLASS_NAMES, Label
from stvs_learn.online import assess_recording
from stvs_learn.online.feed import pmu_frames, write_csv
from stvs_learn.windows import cut_window


@pytest.fixture(scope="module")
def fitted(make_runs):
    return fit_model([make_runs(2000)], "adaptive", window=0.5, recipe=Recipe(epochs=8), miss_tolerance=0.05)


@pytest.fixture(scope="module")
def model(fitted):
    return fitted.model


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    save_model(fitted, folder := tmp_path_factory.mktemp("adaptive"))
    return folder


@pytest.fixture(scope="module")
def unseen(make_runs):
    return label_dataset(make_runs(400, seed=5))


@pytest.fixture(scope="module")
def windows(unseen):
    return cut_window(unseen.time.values, unseen.voltage.values, 0.0, unseen.prefault_voltage.values, 100, 50)


def clear_case(unseen, label):
    members = np.flatnonzero(unseen.label == label)
    return members[np.argsort(unseen.tvsi.values[members])[len(members) // 2]]


def test_it_is_right_early_and_within_its_bound(fitted, model, unseen):
    decided = model.decide(unseen)
    assert (decided.label == unseen.label).mean() > 0.95
    assert (decided.label != Label.UNSTABLE)[unseen.label == Label.UNSTABLE].mean() <= 0.05
    assert decided.decided_after.median() < 0.05 < decided.decided_after.max() <= 0.5
    assert decided.reliable.mean() > 0.97
    assert fitted.metrics["miss_bound"] == 0.05
    assert fitted.metrics["calibration_error"] < 0.05


def test_it_says_how_bad_and_where(model, unseen):
    decided = model.decide(unseen)
    assert np.median(np.abs(decided.tvsi / unseen.tvsi - 1)) < 0.15
    assert decided.last_to_recover.shape == (400, 3)
    assert np.isin(decided.last_to_recover, model.buses).all()


@given(st.integers(0, 399), st.floats(0, 1))
def test_frame_by_frame_equals_all_at_once_and_sees_no_future(model, windows, run, share):
    window = np.where(np.random.default_rng(run).random((51, 4)) < share**2, np.nan, windows[run])
    first = next(filter(None, (model.judge(window[:rows]) for rows in range(1, 52))))
    window[1 + round(first.decided_after * 100) :] = 0.3
    (whole,) = model.judge_all(window[np.newaxis])
    assert (first.label, first.decided_after, first.reason) == (
        whole.label,
        whole.decided_after,
        whole.reason,
    )
    np.testing.assert_allclose(first.probabilities, whole.probabilities, atol=1e-5)
    assert first.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize("damage", ["buses", "gaps", "noise"])
def test_it_works_with_whatever_answers(model, unseen, windows, damage):
    rng = np.random.default_rng(0)
    damaged = {
        "buses": np.where([True, False, False, True], np.nan, windows),
        "gaps": np.where(rng.random(windows.shape[1:]) < 0.4, np.nan, windows),
        "noise": windows + rng.normal(0, 0.01, windows.shape),
    }[damage]
    verdicts = model.judge_all(damaged)
    assert np.mean([verdict.label for verdict in verdicts] == unseen.label.values) > 0.9
    # Noise may leave the model torn, but the damage itself is no cause for doubt.
    assert np.mean([verdict.reliable or "a chance of" in verdict.reason for verdict in verdicts]) > 0.95


def test_a_dataset_may_lack_buses(model, unseen):
    holed = unseen.assign(
        {name: unseen[name].where(unseen.bus > 2) for name in ("voltage", "prefault_voltage")}
    )
    np.testing.assert_array_equal(model.predict_proba(unseen.sel(bus=[4, 3])), model.predict_proba(holed))


@pytest.mark.parametrize(
    ("where", "value", "reason"),
    [
        (np.s_[1:, 1], 1.0, "unlike the training data"),
        (np.s_[1:], 1.4, "unlike the training data"),
        (np.s_[1:], np.nan, "only 0 of the 4 buses"),
        (np.s_[:], np.inf, "only 0 of the 4 buses"),
        (np.s_[:], 345e3, "not a healthy per-unit value"),
    ],
)
def test_a_strange_event_is_unreliable(model, unseen, windows, where, value, reason):
    window = windows[clear_case(unseen, Label.UNSTABLE)].copy()
    window[where] = value
    (verdict,) = model.judge_all(window[np.newaxis])
    assert reason in verdict.reason
    json.dumps([verdict.probabilities.tolist(), verdict.extras], allow_nan=False)


def test_a_stricter_tolerance_only_adds_alarms_and_says_when_it_cannot_be_kept(model, windows, caplog):
    noisy = windows + np.random.default_rng(0).normal(0, 0.02, windows.shape)
    # These runs are so easy that any tolerance may get the highest alarm level, so make some of them hard.
    levels = model.arrays["miss_levels"]
    model = type(model)(
        model.spec, model.arrays | {"miss_levels": levels * np.linspace(0.01, 1, levels.shape[1])}
    )
    lax, strict = (model.for_feed(25).tolerating(share) for share in (0.2, 0.001))
    assert strict.rule.alarm < lax.rule.alarm
    lax_alarms, strict_alarms = (
        np.array([verdict.label == Label.UNSTABLE for verdict in one.judge_all(noisy)])
        for one in (lax, strict)
    )
    assert (strict_alarms >= lax_alarms).all()
    assert strict.miss_bound > 0.001
    assert "A bound of 0.1% takes 2,995" in caplog.text


@pytest.mark.parametrize("rate", [25, 30, 50, 60, 120])
def test_assess_commits_early_at_the_usual_rates_with_a_pmu_gone(model, unseen, rate):
    for label in (Label.UNSTABLE, Label.STABLE):
        run = unseen.isel(scenario=clear_case(unseen, label), bus=[0, 1, 3])
        (assessment,) = assess_recording(model, pmu_frames(run, rate, noise=0.002, blur=True))
        assert (assessment.label, assessment.reason) == (CLASS_NAMES[label], "")
        assert 1 / rate - 1e-6 <= assessment.decided_after < 0.25


def test_a_saved_model_assesses_in_a_new_process_without_tensorflow(model, saved, unseen, tmp_path):
    np.testing.assert_array_equal(load_model(saved).predict_proba(unseen), model.predict_proba(unseen))
    write_csv(
        pmu_frames(unseen.isel(scenario=clear_case(unseen, Label.UNSTABLE)), 60), tmp_path / "event.csv"
    )
    arguments = "-m", "stvs_learn.assess", saved, tmp_path / "event.csv", "--json", "--miss-tolerance", "0.1"
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True)
    record = json.loads(done.stdout)
    assert record["label"] == "unstable"
    assert record["tvsi"] > 4
    assert len(record["last_to_recover"]) == 3
    assert "tensorflow" not in done.stderr


def test_loading_and_judging_need_no_heavy_library(saved):
    script = f"""
import sys, stvs_learn
stvs_learn.load_model({str(saved)!r}).for_feed(60).warm_up()
assert not {{"tensorflow", "xarray", "pandas", "sklearn", "scipy.stats"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_adapting_follows_a_changed_grid_and_leaves_the_original(model, make_runs, unseen):
    before = model.predict_proba(unseen)
    changed = make_runs(500, seed=1, shift=0.15)
    metrics = adapt_model(model, [changed], recipe=Recipe(epochs=6), labelled_runs=300).metrics
    assert metrics["accuracy"] > metrics["before_adapting"]["accuracy"] + 0.1
    np.testing.assert_array_equal(model.predict_proba(unseen), before)


def test_zero_epochs_calibrate_anew_on_unseen_runs_alone(command, model, saved, make_runs, windows):
    make_runs(1000, seed=7, shift=0.02).to_netcdf("changed.nc")
    assert command("fit", "changed.nc", "--from", saved, "--epochs", 0, "--out", "new")[0] == 0
    new = load_model("new")
    np.testing.assert_array_equal(new.paths(windows), model.paths(windows))
    assert new.rule.alarm < model.rule.alarm
    again = adapt_model(model, [make_runs(2000)], recipe=Recipe(epochs=0))
    assert again.metrics["calibration_runs"] == model.arrays["miss_levels"].shape[1]
    assert "only calibrates" in command("fit", "changed.nc", "--epochs", 0)[2]


def test_fit_says_what_it_can_bound(command, dataset_file):
    options = "--model", "adaptive", "--epochs", 1, "--rate", 30, "--buses", "1,3", "--miss-tolerance", 0.01
    status, out, err = command("fit", dataset_file, *options, "--out", "m")
    assert status == 0
    assert "A bound of 1% takes 299" in err
    assert f"bound on misses     {load_model('m').miss_bound:.2%}" in out
    assert (load_model("m").spec.miss_tolerance, load_model("m").lowest_rate) == (0.01, 25)


@pytest.mark.parametrize(
    ("name", "tolerance", "message"),
    [
        ("dt", 0.01, "needs a model from"),
        ("adaptive", 0.5, "miss_tolerance"),
        ("adaptive", 0, "miss_tolerance"),
    ],
)
def test_a_tolerance_that_cannot_apply_is_refused(command, dataset_file, name, tolerance, message):
    status, _, err = command("fit", dataset_file, "--model", name, "--miss-tolerance", tolerance)
    assert status == 2
    assert message in err


def test_the_study_has_its_row_and_its_plots(command, dataset_file):
    assert command("study", dataset_file, "--models", "dt,adaptive", "--cases", "base", "--epochs", 1)[0] == 0
    page = Path("studies/toy/report.html").read_text(encoding="utf-8")
    assert "<th>adaptive</th>" in page
    assert 'alt="Accuracy against decision time, and misses against false alarms' in page
