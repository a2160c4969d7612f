import re
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from stvs_learn import load_model
from stvs_learn.studies import cases

TIMES = ["train_seconds", "train_cpu_seconds", "test_seconds"]


def results(folder="studies/toy"):
    return pd.read_csv(Path(folder, "results.csv"), dtype={"setting": str})


def test_all_five_cases_and_a_self_contained_report(command, make_runs):
    hostile = "=1+1<img src=x onerror=alert(1)>"
    make_runs(attrs={"network": "ne39"}).to_netcdf("=toy&.nc")
    make_runs(400, seed=1, shift=0.1).assign(outages=("scenario", [hostile] * 400)).to_netcdf("outage.nc")
    options = "--contingency", "outage.nc", "--models", "tempcnn,dt", "--epochs", 2, "--out", "s"
    assert command("study", "=toy&.nc", *options)[0] == 0

    table, page = results("s"), Path("s/report.html").read_text(encoding="utf-8")
    counts = {"base": 2, "noise": 2, "missing": 14, "window": 6, "transfer": 6}
    assert table.case.value_counts().to_dict() == counts
    assert (table.accuracy_low <= table.accuracy).all()
    assert (table.accuracy <= table.accuracy_high).all()
    assert (table.query("case == 'transfer'").test_size == 400 - 260).all()
    assert table.query("case == 'base'").paper_accuracy.tolist() == [0.9644, 0.9136]
    assert load_model("s/models/dt").spec.name == "dt"
    assert all(f"{accuracy:.2%}" in page for accuracy in table.accuracy)
    assert "another simulator" in page
    assert page.count('<img src="data:') == page.count("<img") == 6
    assert not re.search(r"https?://|<script|<link", page)
    assert "=1+1&lt;img" in page
    assert "=toy&amp;.nc" in page
    assert "=" not in Path("s/results.csv").read_text()


def test_an_interrupted_study_resumes_and_equals_an_unbroken_one(command, dataset_file, monkeypatch):
    arguments = "study", dataset_file, "--models", "svm", "--cases", "I,ii,4"
    command(*arguments, "--out", "unbroken")
    trained, fit_split = [], cases.fit_split

    def interrupt_the_third(spec, *rest):
        trained.append(spec)
        if len(trained) == 3:
            raise KeyboardInterrupt
        return fit_split(spec, *rest)

    monkeypatch.setattr(cases, "fit_split", interrupt_the_third)
    assert command(*arguments)[0] != 0
    assert results().case.tolist() == ["base", "noise"]
    assert command(*arguments)[0] == 0
    assert [spec.window for spec in trained] == [0.25, 0.25, 0.15, 0.15, 0.35]
    pd.testing.assert_frame_equal(results().drop(columns=TIMES), results("unbroken").drop(columns=TIMES))
    assert "Paper" not in Path("unbroken/report.html").read_text(encoding="utf-8")


def test_the_base_case_is_what_fit_gives(command, dataset_file):
    command("study", dataset_file, "--models", "svm", "--cases", "base")
    command("fit", dataset_file, "--model", "svm")
    assert (
        Path("studies/toy/models/svm/model.json").read_text() == Path("models/toy-svm/model.json").read_text()
    )


def test_results_never_mix(command, dataset_file, make_runs):
    options = "--models", "dt", "--cases", "noise", "--out", "s"
    command("study", dataset_file, *options)
    make_runs(seed=9).to_netcdf("other.nc")
    assert "another dataset" in command("study", "other.nc", *options)[2]
    assert "another recipe" in command("study", dataset_file, *options, "--seed", 1)[2]
    assert "not a study" in command("study", dataset_file, *options, "--out", ".")[2]
    with FileLock("s/.lock"):
        assert "another study is writing" in command("study", dataset_file, *options)[2]
    Path("s/results/noise_dt_0.01.json").write_text("{")
    assert "noise_dt_0.01.json is damaged" in command("study", dataset_file, *options)[2]


@pytest.mark.parametrize(
    ("outage", "message"),
    [({"buses": (1, 2, 3)}, "other buses"), ({"count": 100, "seed": 1}, "too few"), ({}, "shares 300 runs")],
)
def test_a_wrong_contingency_is_refused_before_any_work(command, dataset_file, make_runs, outage, message):
    make_runs(**outage).to_netcdf("outage.nc")
    assert message in command("study", dataset_file, "--contingency", "outage.nc", "--models", "dt")[2]
    assert not Path("studies").exists()
