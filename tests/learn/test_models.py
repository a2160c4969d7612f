import json
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import KNNImputer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from stvs_learn import label_dataset, load_model
from stvs_learn.data.spec import Recipe
from stvs_learn.labelling.rule import Label
from stvs_learn.models import folder
from stvs_learn.models.imputer import NeighbourImputer
from stvs_learn.models.svm import Svm
from stvs_learn.models.tree import Tree
from stvs_learn.training.fitting import adapt_model, fit_model
from stvs_learn.windows import cut_window
from stvs_sim import StvsError

NAMES = ("tempcnn-lstm", "tempcnn", "lstm", "svm", "dt")


@pytest.fixture(scope="module")
def fitted(runs):
    return cache(lambda name: fit_model([runs], name, recipe=Recipe(epochs=20)))


@pytest.fixture
def saved(fitted, tmp_path):
    folder.write_model(fitted("dt").model, tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def windows(runs):
    return cut_window(runs.time.values, runs.voltage.values, 0.0, runs.prefault_voltage.values, 100, 25)


@pytest.mark.parametrize("name", NAMES)
def test_a_model_learns_and_answers_alike_through_every_door(name, fitted, runs, windows):
    model = fitted(name).model
    probabilities, decided = model.predict_proba(runs), model.decide(runs)
    assert (decided.label == label_dataset(runs).label).mean() > 0.9
    assert decided.reliable.mean() > 0.9
    assert (decided.decided_after == 0.25).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert model.judge(windows[7, :-1]) is None
    np.testing.assert_allclose(model.judge(windows[7]).probabilities, probabilities[7], atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_adapting_follows_a_changed_grid_and_leaves_the_original(name, fitted, make_runs, runs):
    model = fitted(name).model
    before = model.predict_proba(runs)
    changed = make_runs(400, seed=1, shift=0.15)
    metrics = adapt_model(model, [changed], recipe=Recipe(epochs=30), labelled_runs=200).metrics
    assert metrics["test_size"] == 200
    assert metrics["accuracy"] > metrics["before_adapting"]["accuracy"] + 0.1
    np.testing.assert_array_equal(model.predict_proba(runs), before)


@pytest.mark.parametrize("fidvr_runs", [0, 1])
def test_adapting_copes_with_a_scarce_class(fitted, make_runs, fidvr_runs, caplog):
    changed = make_runs(seed=1)
    fidvr = (label_dataset(changed).label == Label.FIDVR).values
    changed = changed.isel(scenario=~fidvr | (fidvr.cumsum() <= fidvr_runs))
    assert adapt_model(fitted("svm").model, [changed], labelled_runs=100).metrics["accuracy"] > 0.9
    assert "runs of the class 'fidvr'" in caplog.text


def test_reloaded_models_predict_the_same_in_a_new_process(fitted, runs, dataset_file, tmp_path):
    for name in NAMES:
        (tmp_path / name).mkdir()
        folder.write_model(fitted(name).model, tmp_path / name)
    script = f"""
import sys, numpy, stvs_learn, stvs_sim
runs = stvs_sim.open_dataset({str(dataset_file)!r})
for name in {NAMES[::-1]}:
    numpy.save(name, stvs_learn.load_model(name).predict_proba(runs))
    assert ("tensorflow" in sys.modules) == (name not in ("svm", "dt"))
assert "andes" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name in NAMES:
        expected = fitted(name).model.predict_proba(runs)
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), expected, atol=1e-6)


@pytest.mark.parametrize("classes", [(0, 1, 2), (0, 2, 2), (1, 1, 0)])
def test_array_models_agree_with_scikit_learn(classes):
    rng = np.random.default_rng(0)
    features, unseen = rng.normal(size=(2, 300, 4)).astype(np.float32)
    labels, weights = np.digitize(features[:, 0] + features[:, 1] ** 2, [0, 1.5]), np.ones(300)
    labels = np.take(classes, labels)
    tree = Tree.solve(features, labels, weights, {"max_depth": 5}, 0)
    reference = DecisionTreeClassifier(criterion="entropy", max_depth=5, random_state=0).fit(features, labels)
    np.testing.assert_allclose(
        Tree.evaluate(tree, unseen)[:, np.unique(classes)], reference.predict_proba(unseen)
    )
    svm = Svm.solve(features, labels, weights, {"C": 10, "gamma": 0.1}, 0)
    expected = SVC(C=10, gamma=0.1).fit(features, labels).predict(unseen)
    np.testing.assert_array_equal(Svm.evaluate(svm, unseen).argmax(axis=1), expected)


def gappy(seed, share):
    rng = np.random.default_rng(seed)
    donors, whole = rng.uniform(0.5, 1.1, (2, 20, 6, 3)).astype(np.float32)
    return donors, np.where(rng.random(whole.shape) < share, np.nan, whole)


@given(st.integers(0, 1000), st.floats(0, 0.5))
def test_plain_imputation_is_scikit_learns(seed, share):
    donors, partial = gappy(seed, share)
    expected = KNNImputer().fit(donors.reshape(20, -1)).transform(partial.reshape(20, -1))
    filled = NeighbourImputer(donors, anchored=False).fill(partial)
    np.testing.assert_allclose(filled.reshape(20, -1), expected, atol=1e-5)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_imputation_fills_every_gap_and_changes_nothing_else(seed, share):
    donors, partial = gappy(seed, share)
    filled = NeighbourImputer(donors).fill(partial)
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[~np.isnan(partial)], partial[~np.isnan(partial)])


def test_a_filling_meets_the_edges_of_its_gap():
    partial = np.array([1, 0.6, np.nan, 0.8, np.nan], np.float32).reshape(1, 5, 1)
    filled = NeighbourImputer(np.ones((5, 5, 1), np.float32)).fill(partial)
    np.testing.assert_allclose(filled.ravel(), [1, 0.6, 0.7, 0.8, 0.8], rtol=1e-6)


def test_a_saved_model_accepts_gaps(saved, runs):
    holed = runs.assign(voltage=runs.voltage.where(np.random.default_rng(0).random(runs.voltage.shape) > 0.5))
    assert (load_model(saved).decide(holed).label == label_dataset(runs).label).mean() > 0.95


@pytest.mark.parametrize(
    ("where", "value", "reason"),
    [
        (np.s_[5:, 2], np.nan, "bus 3 has no data"),
        (np.s_[5:, 2], np.inf, "bus 3 has no data"),
        (np.s_[:], np.nan, "100% of the window"),
        (np.s_[:], 345.0, "345 is not a healthy per-unit value"),
        (np.s_[1:], 345.0, "345 is not a per-unit value"),
    ],
)
def test_a_doubtful_window_is_unreliable(fitted, windows, where, value, reason):
    window = windows[0].copy()
    window[where] = value
    verdict = fitted("svm").model.judge(window)
    assert not verdict.reliable
    assert reason in verdict.reason


def test_an_invalid_run_gets_no_verdict(fitted, runs):
    failed = runs.isel(scenario=[0, 1]).assign(status=("scenario", [3, 0]))
    decided = fitted("dt").model.decide(failed)
    assert decided.label[0] == Label.INVALID
    assert decided.reliable.values.tolist() == [False, True]
    assert np.isnan(fitted("dt").model.predict_proba(failed.isel(scenario=[0]))).all()


def test_buses_are_matched_by_number_and_another_grid_is_refused(fitted, runs, make_runs):
    model = fitted("svm").model
    np.testing.assert_array_equal(model.predict_proba(runs.isel(bus=[2, 0, 3, 1])), model.predict_proba(runs))
    with pytest.raises(StvsError, match=r"other buses.*lacks 4"):
        model.predict_proba(runs.sel(bus=[1, 2, 3]))
    with pytest.raises(StvsError, match=r"other buses.*no bus 5"):
        model.predict_proba(make_runs(3, buses=(1, 2, 3, 4, 5)))


@pytest.mark.parametrize("name", [folder.DESCRIPTION, folder.WEIGHTS])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b"1", b"0"),
        lambda _: b"[]",
        lambda _: b"{}",
        lambda _: pickle.dumps(print),
    ],
)
def test_a_damaged_folder_is_named(saved, name, damage):
    (saved / name).write_bytes(damage((saved / name).read_bytes()))
    with pytest.raises(StvsError, match="is damaged"):
        load_model(saved)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{", "// mine\n{", "model.json is not valid JSON: .* line 1"),
        ('"format_version": 2', '"format_version": "2"', "model.json has no number for its format_version"),
        ('"dt"', '"svm"', "neither may be edited"),
    ],
)
def test_an_edited_description_gets_its_cause(saved, old, new, cause):
    file = saved / folder.DESCRIPTION
    file.write_text(file.read_text().replace(old, new, 1))
    with pytest.raises(StvsError, match=cause):
        load_model(saved)


def test_missing_files_and_a_newer_format_are_named(saved):
    description = json.loads((saved / folder.DESCRIPTION).read_text())
    (saved / folder.WEIGHTS).unlink()
    with pytest.raises(StvsError, match=r"damaged.*weights\.npz"):
        load_model(saved)
    (saved / folder.DESCRIPTION).write_text(json.dumps(description | {"format_version": 3}))
    with pytest.raises(StvsError, match=r"format_version 3.*Upgrade"):
        load_model(saved)
    with pytest.raises(StvsError, match="not a model folder"):
        load_model(saved / "absent")


def rewrite(model, saved, monkeypatch, arrays):
    """A folder whose checksum is right, as another program might write it."""
    with monkeypatch.context() as patch:
        patch.setattr(model, "arrays", arrays)
        patch.setattr("stvs_learn.folders._not_finite", lambda _: "")
        folder.write_model(model, saved)


@pytest.mark.parametrize("name", ["svm", "dt", "lstm", "adaptive"])
def test_each_missing_array_is_named(name, tmp_path, monkeypatch):
    model = load_model(Path(__file__).parent / "released" / "models" / name)
    for absent in [
        key for key in model.arrays if not key.startswith(("m0_", "m1_", "novelty_1", "weights_1"))
    ]:
        rewrite(
            model, tmp_path, monkeypatch, {key: array for key, array in model.arrays.items() if key != absent}
        )
        with pytest.raises(StvsError, match=f"lacks the array '{absent}'"):
            load_model(tmp_path)


def test_weights_that_are_not_numbers_are_neither_saved_nor_loaded(fitted, tmp_path, monkeypatch):
    model = fitted("svm").model
    broken = model.arrays | {"duels": np.nan * model.arrays["duels"]}
    with pytest.raises(StvsError, match="'duels' holds NaN"):
        folder.write_model(type(model)(model.spec, broken), tmp_path)
    rewrite(model, tmp_path, monkeypatch, broken)
    with pytest.raises(StvsError, match=r"'duels' in weights\.npz holds NaN"):
        load_model(tmp_path)


def test_a_description_saved_on_windows_still_opens(saved):
    file = saved / folder.DESCRIPTION
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_model(saved).buses == (1, 2, 3, 4)


def test_a_failed_save_keeps_the_old_model(saved):
    with pytest.raises(OSError, match="disk"), folder.replacing_folder(saved, overwrite=True) as scratch:
        (scratch / folder.WEIGHTS).write_bytes(b"half")
        raise OSError("the disk is full")
    assert load_model(saved).spec.name == "dt"
    assert not list(saved.glob(".*"))
