import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from stvs_learn import LabelRule, adapt_model, fit_model, label_dataset, load_model
from stvs_sim import StvsError

IDS = {"training": range(200), "validation": range(200, 250), "test": range(250, 300)}


def ids_of(fitted, part):
    return fitted.split.query("part == @part").scenario.tolist()


@pytest.fixture(scope="module")
def with_outages(make_runs):
    """Half of the runs are intact. Each outage shifts the boundaries and marks its runs by their level."""
    sweeps = [make_runs(300).assign(outages=("scenario", [""] * 300))]
    for line in range(1, 6):
        runs = make_runs(60, seed=line, shift=0.2 * (-1) ** line)
        spellings = [f"line {line}-9; generator 2", f"generator 2; line 9-{line}"]
        sweeps.append(runs.assign(outages=("scenario", spellings * 30), line=("scenario", [line] * 60)))
    sweeps[0]["line"] = "scenario", [0] * 300
    return xr.concat(sweeps, "scenario").assign_coords(scenario=np.arange(600))


def test_a_split_by_outages_keeps_each_topology_in_one_part(with_outages):
    fitted = fit_model([with_outages], "dt", split="outages")
    parts = fitted.split.groupby(with_outages.line.values[fitted.split.scenario]).part
    assert (parts.nunique() == 1).all()
    assert parts.first().value_counts().to_dict() == {"training": 4, "validation": 1, "test": 1}
    assert parts.first()[0] == "training"
    unseen = fitted.metrics["on_unseen_topologies"]
    assert (unseen["second_model"], unseen["topologies"], unseen["test_size"]) == (False, 1, 60)


def test_a_random_split_also_scores_unseen_topologies(with_outages, runs):
    unseen = fit_model([with_outages], "dt").metrics["on_unseen_topologies"]
    assert unseen["second_model"]
    assert unseen["accuracy"] < 0.8  # a shift of 0.2 moves two boundaries over a fifth of the runs each
    assert "on_unseen_topologies" not in fit_model([runs], "dt").metrics


def test_a_split_by_fault_line_groups_bus_faults_by_their_bus(runs):
    site = np.arange(300) % 10
    lines = [f"{n}-20" if n < 5 else "" for n in site]
    faults = runs.assign(fault_line=("scenario", lines), fault_bus=("scenario", site))
    ids = fit_model([faults], "dt", split="fault_line").split
    assert (ids.groupby(ids.scenario % 10).part.nunique() == 1).all()
    assert ids.part.value_counts().to_dict() == {"training": 240, "validation": 30, "test": 30}


def test_the_saved_ids_repeat_a_fit_and_a_study(command, with_outages, make_runs):
    with_outages.to_netcdf("a.nc")
    make_runs(seed=9).to_netcdf("b.nc")
    out = command("fit", "a.nc", "b.nc", "--model", "dt", "--split-by", "outages", "--out", "first")[1]
    assert "unseen topologies" in out
    command("fit", "a.nc", "b.nc", "--model", "dt", "--split-by", "first/split.csv", "--out", "second")
    np.testing.assert_equal(load_model("first").arrays, load_model("second").arrays)
    assert Path("first/split.csv").read_text() == Path("second/split.csv").read_text()

    study = "study", "a.nc", "--models", "dt", "--cases", "base"
    assert "unseen topologies" in command(*study, "--split-by", "outages")[1]
    assert pd.read_csv("studies/a/split.csv").query("part == 'test'").scenario.min() >= 300
    assert "training never saw" in Path("studies/a/report.html").read_text(encoding="utf-8")
    assert "another split" in command(*study)[2]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(str, IDS["test"])).encode(),
        ("# ids\n" + "".join(f"{n:.18e}\n" for n in IDS["test"])).encode(),
        json.dumps({"train": [*range(250)], "test": [*IDS["test"]]}).encode(),
        ("Part; Scenario\r\n\r\n" + "".join(f"TEST;{n},0;\r\n" for n in IDS["test"])).encode("utf-8-sig"),
        ("id\tsplit\n" + "".join(f'"{n}"\ttest\n' for n in IDS["test"])).encode("utf-16"),
    ],
    ids=["bare ids", "numpy", "json", "spreadsheet", "utf-16"],
)
def test_a_file_of_ids_as_people_save_it(runs, tmp_path, content):
    (tmp_path / "ids").write_bytes(content)
    fitted = fit_model([runs], "dt", split=tmp_path / "ids")
    assert ids_of(fitted, "test") == [*IDS["test"]]
    assert sorted(ids_of(fitted, "training") + ids_of(fitted, "validation")) == [*range(250)]


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (IDS | {"test": [5, 260]}, "leaks: 1 runs.*training and test: scenario 5"),
        (IDS | {"test": [260, 777]}, "1 unknown runs.*scenario 777"),
        (IDS | {"test": []}, "no valid run for the test"),
        ({"tset": [1]}, "Did you mean 'test'"),
        ({"test": [1.5]}, "whole number"),
        ({"test": ["1.000"]}, "no separators"),
        ({"test": {"0": 250, "1": 251}}, "must be a list"),  # as pandas writes a column to JSON
        ("outage", "Did you mean 'outages'"),
        ("outages", "every run has the same"),
    ],
)
def test_a_wrong_split_gets_its_cause(runs, split, message):
    with pytest.raises(StvsError, match=message):
        fit_model([runs], "dt", split=split)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scenario,part\n250,test\n#N/A,test\n", "line 3: scenario must be a whole number .* '#N/A'"),
        ("# ids\n250\n#DIV/0!\n", "line 3: scenario must be a whole number .* '#DIV/0!'"),
        ("scenario,id,part\n250,0,test\n", "line 1: two columns give the scenario"),
    ],
)
def test_a_file_of_ids_never_loses_or_swaps_one_in_silence(runs, tmp_path, text, message):
    (tmp_path / "ids.csv").write_text(text)
    with pytest.raises(StvsError, match=message):
        fit_model([runs], "dt", split=tmp_path / "ids.csv")


def test_a_split_that_leaves_out_a_class_or_tests_on_a_copy(runs, caplog):
    fidvr = runs.scenario[label_dataset(runs).label == 2]
    with pytest.raises(StvsError, match="training part of the split has no runs of the class 'fidvr'"):
        fit_model([runs], "dt", split={"test": fidvr})
    fit_model([runs], "dt", split={"test": fidvr[:10]})
    assert "test part of the split has no runs of the class 'unstable'" in caplog.text
    renumbered = runs.assign_coords(scenario=runs.scenario + 1000)
    with pytest.raises(StvsError, match="leaks: 50 runs, or copies"):
        fit_model([runs, renumbered], "dt", split={"training": range(300), "test": range(1000, 1050)})


def test_the_callers_labels_and_their_rule_are_used(runs):
    rule = LabelRule(tvsi_limit=3)
    labelled = label_dataset(runs.assign(status=runs.status.where(runs.scenario != 7, 3)), rule)
    swapped = labelled.assign(label=("scenario", np.array([1, 0, 2, 1])[labelled.label]))
    swapped.label[:5] = -1
    fitted = fit_model([swapped], "dt")
    assert sorted(fitted.split.scenario) == [5, 6, *range(8, 300)]  # a failed run takes no label
    assert fitted.model.spec.rule == rule
    assert (fitted.model.decide(runs).label == swapped.label).mean() > 0.9
    with pytest.raises(StvsError, match="another rule"):
        fit_model([swapped], "dt", rule=LabelRule())
    with pytest.raises(StvsError, match="one number for each scenario"):
        fit_model([runs.assign(label=runs.status + 3)], "dt")


@pytest.mark.parametrize("split", [None, IDS])
def test_repeats_count_in_training_and_never_leak(runs, split):
    fitted = fit_model([runs.isel(scenario=[*range(300), *range(0, 300, 2)])], "dt", split=split)
    counts = fitted.split.groupby(["scenario", "part"]).size().reset_index(name="copies")
    assert counts.scenario.tolist() == [*range(300)]
    assert (counts.copies == 1 + ((counts.part == "training") & (counts.scenario % 2 == 0))).all()


def test_datasets_of_different_grids_are_not_joined(make_runs):
    def sweep(seed, network, digest):
        return make_runs(seed=seed, attrs={"network": network, "input_hashes": json.dumps({network: digest})})

    fit_model([sweep(0, "a.raw", "01"), sweep(1, "renamed.raw", "01")], "dt")
    with pytest.raises(StvsError, match="different grids"):
        fit_model([sweep(0, "a.raw", "01"), sweep(1, "a.raw", "02")], "dt")


def test_a_model_chooses_runs_near_the_boundaries_and_never_from_the_test(runs, make_runs):
    changed = make_runs(1000, seed=1, shift=0.1)
    fitted = adapt_model(fit_model([runs], "svm").model, [changed], labelled_runs=80, choose_runs=True)
    assert fitted.split.scenario.is_unique
    assert (fitted.split.part == "test").value_counts().to_dict() == {True: 500, False: 80}
    severity = (0.88 - (changed.voltage.sel(time=0) / changed.prefault_voltage).mean("bus").values) / 0.35
    distance = np.abs(severity[:, np.newaxis] - [0.4, 0.65]).min(axis=1)
    assert np.median(distance[ids_of(fitted, "training")]) < np.median(distance) / 2


def test_the_ranking_finds_the_bus_that_tells(command, runs):
    rng = np.random.default_rng(0)
    blind = (runs.bus != 3) & (runs.time >= 0) & (runs.time < 0.3)
    noise = xr.DataArray(rng.uniform(0.7, 0.8, (300, 4)), dims=("scenario", "bus"))
    runs.assign(voltage=runs.voltage.where(~blind, noise)).to_netcdf("toy.nc")
    status, out, _ = command(
        "fit", "toy.nc", "--model", "dt", "--rank-buses", "--figures", "pdf", "--out", "m"
    )
    ranking = pd.read_csv("m/bus_ranking.csv")
    assert (status, ranking.bus[0], sorted(ranking.bus)) == (0, 3, [1, 2, 3, 4])
    assert ranking.accuracy[0] > 0.9
    assert "adds the buses" in out
    assert Path("m/bus_ranking.pdf").read_bytes().startswith(b"%PDF")
    command("fit", "toy.nc", "--model", "dt", "--out", "m", "--overwrite")
    assert not [*Path("m").glob("bus_ranking*"), *Path("m").glob("*.pdf")]
