from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stvs_learn import (
    adapt_model,
    fit_model,
    graph_arrays,
    label_dataset,
    load_model,
    register_model,
    save_model,
)
from stvs_learn.models import registry
from stvs_learn.models.own import import_model, version_of
from stvs_learn.models.tree import Tree
from stvs_sim import StvsError

MINE = """
from sklearn.tree import DecisionTreeClassifier

Shrub = DecisionTreeClassifier(max_depth={depth}, random_state=0)
"""
PIPED = """
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

def features(rows):
    return {step}

Piped = make_pipeline(FunctionTransformer(features), DecisionTreeClassifier())
"""


@pytest.fixture(autouse=True)
def forget_own_models():
    yield
    registry.OWN_MODELS.clear()


@pytest.fixture
def networked(runs):
    """Bus 9 has no voltages. The transformer 3-1 is open in every second run."""
    by_bus = ("scenario", "bus"), np.tile([100.0, 0, -50, -50], (300, 1))
    branches = {"from": [1, 3, 2, 9], "to": [2, 1, 9, 4], "ratio": [1, 1.25, 1, 1], "shift": [0, 180, 0, 0]}
    branches |= {"resistance": [0.0] * 4, "reactance": [0.1, 0.2, 0.3, 0.4], "charging": [0.0] * 4}
    closed = np.tile([[True] * 4, [True, False, True, True]], (150, 1))
    return runs.assign(
        prefault_p=by_bus,
        prefault_q=by_bus,
        prefault_angle=by_bus,
        in_service=(("scenario", "branch"), closed),
    ).assign_coords({f"branch_{name}": ("branch", values) for name, values in branches.items()})


def test_graph_arrays_on_a_worked_example(networked, runs):
    graph = graph_arrays(networked.transpose("bus", ...), window=0.05)
    assert graph.bus[graph.edge_index].tolist() == [[1, 3, 2, 9, 2, 1, 9, 4], [2, 1, 9, 4, 1, 3, 2, 9]]
    np.testing.assert_allclose(graph.edge_attr[[1, 5]], [[0, 0.2, 0, 1.25, np.pi], [0, 0.2, 0, 0.8, -np.pi]])
    assert np.flatnonzero(~graph.in_service[1]).tolist() == [1, 5]
    voltages = runs.prefault_voltage[7, 2], *runs.voltage[7, 20:25, 2]
    np.testing.assert_allclose(graph.x[7, 2], [-0.5, -0.5, np.radians(-50), *voltages])
    assert not graph.x[:, 4].any()
    with pytest.raises(StvsError, match="holds no network"):
        graph_arrays(runs)


def test_a_graph_model_gets_each_runs_own_topology(networked):
    class SeesTheOutage:
        takes_graph = True

        def fit(self, graph, labels):
            assert (graph.in_service[:, 1] == (labels != 0)).all()

        def predict_proba(self, graph):
            return np.eye(3)[graph.in_service[:, 1].astype(int)]

    register_model("sees", SeesTheOutage)
    fitted = fit_model([networked.assign(label=("scenario", [1, 0, 1, 0, 2, 0] * 50))], "sees")
    assert fitted.metrics["confusion"] == [[15, 0, 0], [0, 10, 0], [0, 5, 0]]
    with pytest.raises(StvsError, match="its own library"):
        save_model(fitted, "never")


def test_the_same_branches_are_the_same_grid(networked):
    fit_model(
        [networked, networked.isel(branch=[3, 2, 1, 0]).assign_attrs(network="other name")], "thresholds"
    )
    with pytest.raises(StvsError, match="different grids"):
        fit_model([networked, networked.assign_coords(branch_reactance=networked.branch_reactance * 2)], "dt")


def test_an_own_model_and_the_baseline_get_a_row_in_every_table(command, dataset_file, make_runs):
    make_runs(400, seed=1, shift=0.1).to_netcdf("outage.nc")
    Path("mine.py").write_text(MINE.format(depth=3))
    study = "study", dataset_file, "--out", "s", "--models"
    assert command(*study, "thresholds,mine.py:Shrub", "--contingency", "outage.nc")[0] == 0
    table = pd.read_csv("s/results.csv")
    assert table.model.value_counts().to_dict() == {"thresholds": 15, "shrub": 15}
    assert (table.query("case == 'base' or setting == 'adapted'").accuracy > 0.8).all()
    assert Path("s/report.html").read_text(encoding="utf-8").count("<tr><th>shrub</th>") == 8

    Path("mine.py").write_text(MINE.format(depth="+1"))
    command(*study, "mine.py:Shrub", "--cases", "base", "--figures", "svg")
    changed = pd.read_csv("s/results.csv").query("model == 'shrub'")
    assert len(changed) == 1
    assert changed.accuracy.item() < 0.8
    assert "<svg" in Path("s/figures/confusion.svg").read_text(encoding="utf-8")


def test_a_subclass_is_saved_and_opened_under_its_name(runs, tmp_path):
    register_model("stump", type("Stump", (Tree,), {"GRID": {"max_depth": (2,)}}))
    save_model(fit_model([runs], "stump"), tmp_path / "m")
    assert load_model(tmp_path / "m").spec.hyperparameters == {"max_depth": 2}


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ("absent.py:Shrub", "no file"),
        ("mine.py:Bush", "defines no 'Bush'"),
        ("sklearn.trees:DecisionTreeClassifier", "no module 'sklearn.trees'"),
        ("absent:Shrub", "no module 'absent'"),
        ("json:JSONDecoder", "needs the methods"),
    ],
)
def test_a_wrong_reference_gets_its_cause(command, dataset_file, models, message):
    Path("mine.py").write_text(MINE.format(depth=1))
    assert message in command("study", dataset_file, "--models", models)[2]


def test_the_baseline_finds_the_thresholds_that_made_the_classes(make_runs):
    fitted = fit_model([make_runs(1000)], "thresholds")
    made_at = 1.01 * (1 - 0.12 - 0.35 * np.array([0.75, 0.5]))
    np.testing.assert_allclose(fitted.model.arrays["thresholds"], made_at, atol=0.01)
    assert fitted.metrics["accuracy"] > 0.9


@pytest.mark.parametrize("severity", [(0, 0.74), (0.51, 1)])
def test_the_baseline_is_saved_when_an_outage_leaves_out_a_class(runs, make_runs, tmp_path, severity):
    changed = make_runs(seed=1, severity=severity)
    save_model(adapt_model(fit_model([runs], "thresholds").model, [changed]), tmp_path / "m")
    assert (load_model(tmp_path / "m").decide(changed).label == label_dataset(changed).label).mean() > 0.9


def test_a_pipeline_changes_its_version_with_the_code_of_its_steps(tmp_path):
    def version(step):
        (tmp_path / "piped.py").write_text(PIPED.format(step=step))
        return version_of(import_model(f"{tmp_path / 'piped.py'}:Piped"))

    assert version("rows") == version("rows") != version("rows[:, :4]")
