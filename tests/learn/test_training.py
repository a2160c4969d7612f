import numpy as np
import pytest

from stvs_learn import label_dataset
from stvs_learn.data.reading import read_labelled_runs
from stvs_learn.data.spec import Recipe
from stvs_learn.data.splits import split
from stvs_learn.models.trainer import Schedule, paper_schedule
from stvs_learn.models.tree import Tree
from stvs_learn.training.fitting import fit_model, fit_split, spec_for
from stvs_sim import StvsError, load_case, simulate


def examples_of(*datasets, name="dt", **options):
    return read_labelled_runs(datasets, spec_for(datasets, name, **options))


def test_the_split_is_stratified_disjoint_and_seeded(runs):
    examples = examples_of(runs)
    parts = split(examples, seed=1)
    assert [len(part) for part in parts] == [240, 30, 30]
    assert sorted(np.concatenate([part.table.scenario for part in parts])) == list(range(300))
    for part in parts:
        expected = np.bincount(examples.labels) * len(part) / 300
        np.testing.assert_allclose(np.bincount(part.labels), expected, atol=1)
    assert (
        split(examples, 1).test.fingerprint == parts.test.fingerprint != split(examples, 2).test.fingerprint
    )


@pytest.mark.parametrize(("name", "search"), [("tempcnn-lstm", False), ("svm", False), ("dt", True)])
def test_no_test_run_reaches_the_model_and_a_seed_repeats_it(runs, name, search):
    """Scaling, donors, stopping and selection all shape the model, so garbled test runs show a leak."""
    spec, recipe = spec_for([runs], name), Recipe(epochs=3, seed=5, grid_search=search)
    parts = split(read_labelled_runs([runs], spec), recipe.seed)
    tested = runs.scenario.isin(parts.test.table.scenario.values)
    garbled = runs.copy(deep=True)
    garbled["voltage"] = runs.voltage.where(~tested | (runs.time > 0.3), 0.9 * runs.voltage)
    garbled["voltage"] = garbled.voltage.where(
        label_dataset(garbled).label == label_dataset(runs).label, runs.voltage
    )
    first, second = (fit_model([dataset], name, recipe=recipe) for dataset in (runs, garbled))
    assert first.metrics["confusion"] != second.metrics["confusion"]
    assert (first.model.spec, first.model.history) == (second.model.spec, second.model.history)
    np.testing.assert_equal(first.model.arrays, second.model.arrays)


def test_another_seed_gives_another_network(runs):
    spec = spec_for([runs], "tempcnn")
    parts = split(read_labelled_runs([runs], spec), 0)
    first, second = (fit_split(spec, parts, Recipe(epochs=1, seed=seed)).model for seed in (0, 1))
    assert first.history != second.history


def test_a_grid_search_cross_validates_five_folds_of_the_training_runs(runs, monkeypatch):
    calls, train = [], Tree.train

    def record(spec, training, validation, recipe):
        calls.append((spec.hyperparameters["max_depth"], len(training)))
        return train(spec, training, validation, recipe)

    monkeypatch.setattr(Tree, "train", record)
    monkeypatch.setattr(Tree, "GRID", {"max_depth": (1, 4)})
    assert fit_model([runs], "dt", recipe=Recipe(grid_search=True)).model.spec.hyperparameters == {
        "max_depth": 4
    }
    assert calls == [(1, 192)] * 5 + [(4, 192)] * 5 + [(4, 240)]


def test_the_default_recipe_stops_once_it_has_converged(runs):
    assert len(fit_model([runs], "tempcnn", recipe=Recipe(epochs=2000)).model.history) < 1000


def test_the_paper_recipe_is_table_four_on_exact_samples(runs):
    assert paper_schedule(Recipe()) == Schedule(batch_size=32, learning_rate=0.001, epochs=200)
    model = fit_model([runs], recipe=Recipe(paper=True, epochs=2)).model
    assert len(model.history) == 2
    assert not model.spec.feed


@pytest.mark.parametrize(("rate", "window", "frames"), [(30, 0.1, 3), (120, 0.35, 42)])
def test_the_network_takes_any_rate_window_and_buses(runs, rate, window, frames):
    model = fit_model([runs], rate=rate, window=window, buses=[4, 2], recipe=Recipe(epochs=1)).model
    assert (model.buses, model.frames, model.spec.feed) == ((4, 2), frames, True)
    assert np.isfinite(model.predict_proba(runs)).all()


def test_invalid_runs_are_left_out(runs):
    failed = runs.assign(status=runs.status.where(runs.scenario >= 10, 3))
    assert examples_of(failed).table.scenario.values.tolist() == [*range(10, 300)]


def test_a_run_that_lost_synchronism_fills_a_long_window(runs):
    lost = runs.assign(voltage=runs.voltage.where(runs.time <= 0.5), lost_synchronism=runs.status == 0)
    spec = spec_for([lost], "dt", window=0.6, rate=60)
    assert np.isfinite(read_labelled_runs([lost], spec).windows(spec, 0)).all()


@pytest.mark.parametrize(
    ("runs_like", "options", "message"),
    [
        ({"severity": (0, 0.7)}, {}, "no runs of the class 'unstable'"),
        ({"count": 30}, {}, "too few runs: 30"),
        ({}, {"labelled_runs": 290}, "too few to learn from 290"),
        ({}, {"buses": [1, 77]}, "lacks 77"),
        ({}, {"window": 5}, "shorter --window"),
        ({}, {"window": 0.001}, "fewer than two frames"),
        ({}, {"window": 2, "rate": 1000}, "the limit is 1,000"),
        ({}, {"rate": 0}, "rate: Input should be greater"),
        ({}, {"noise": float("nan")}, "noise: Input should be a finite"),
    ],
)
def test_a_mistake_gets_its_cause(make_runs, runs_like, options, message):
    with pytest.raises(StvsError, match=message):
        fit_model([make_runs(**runs_like)], "dt", **options)


def test_datasets_that_cannot_be_joined_are_refused(runs):
    with pytest.raises(StvsError, match="sample_rate"):
        examples_of(runs, runs.isel(time=slice(None, None, 2)))
    with pytest.raises(StvsError, match="no valid run"):
        examples_of(runs.assign(status=runs.status + 1))


def test_a_sweep_on_two_workers_finishes_after_training(runs, monkeypatch):
    """Workers that are forked from a process with TensorFlow's threads in it hang."""
    fit_model([runs], "tempcnn", recipe=Recipe(epochs=1))
    monkeypatch.setattr("stvs_sim.sweeps.workers.MOST_ON_THREADS", 0)
    assert simulate(load_case("ieee9"), n=600, jobs=2).sizes["scenario"] == 600
