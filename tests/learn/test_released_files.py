"""Files that version 0.1.0 wrote open whole, and give the answers that it gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from stvs_learn import LabelRule, label_dataset, load_model
from stvs_sim import open_dataset

RELEASED = Path(__file__).parent / "released"
ANSWERS = json.loads((RELEASED / "answers.json").read_bytes())
RULE = LabelRule(settle_time=4, low_share=None, longest_low=None, tvsi_span=None)


@pytest.mark.parametrize("file", ANSWERS["sums"])
def test_a_dataset_opens_whole(file):
    with open_dataset(RELEASED / file) as runs:
        xr.testing.assert_identical(runs.load(), xr.load_dataset(RELEASED / file, decode_timedelta=False))
        sums = {name: np.nansum(runs[name], dtype=float) for name in ANSWERS["sums"][file]}
    assert sums == pytest.approx(ANSWERS["sums"][file])


def test_its_rule_gives_its_labels(command):
    labels = xr.load_dataset(RELEASED / "labels.nc", decode_timedelta=False)
    with open_dataset(RELEASED / "ieee9.nc") as runs:
        xr.testing.assert_allclose(label_dataset(runs, RULE)[list(labels)], labels, rtol=1e-4)
    shutil.copy(RELEASED / "labels.nc", "labels.nc")
    assert command("label", RELEASED / "ieee9.nc", "--out", "labels.nc")[0] == 0


def test_its_air_conditioners_are_known_to_need_longer_runs():
    with open_dataset(RELEASED / "signals.nc") as runs:
        assert label_dataset(runs, RULE).label.values.tolist() == ANSWERS["signals_labels"]
        assert label_dataset(runs).undecided.any()


@pytest.mark.parametrize("name", ANSWERS["models"])
def test_a_model_keeps_its_rule_and_its_verdicts(name):
    model = load_model(RELEASED / "models" / name)
    with open_dataset(RELEASED / "ieee9.nc") as runs:
        decided = model.decide(runs.isel(scenario=slice(20)))
    assert model.spec.rule == RULE
    for key, values in ANSWERS["models"][name].items():
        np.testing.assert_allclose(decided[key], values, atol=1e-4)


def test_a_model_adapts_under_its_own_rule(command):
    start = "fit", RELEASED / "ieee9.nc", "--from", RELEASED / "models" / "dt", "--out", "adapted"
    assert command(*start, "--rule", "tvsi_limit=4")[0] == 0
    assert load_model("adapted").spec.rule == RULE


def test_a_study_resumes_with_its_rule_and_its_results(command):
    shutil.copytree(RELEASED / "study", "study")
    before = pd.read_csv("study/results.csv", dtype={"setting": str})
    options = "--models", "dt", "--cases", "base,noise,missing", "--out", "study"
    status, _, err = command("study", RELEASED / "ieee9.nc", *options)
    after = pd.read_csv("study/results.csv", dtype={"setting": str})
    assert status == 0, err
    pd.testing.assert_frame_equal(after.loc[: len(before) - 1, before.columns], before)
    assert (after.case == "missing").sum() == 7
    assert "from 4 s on" in Path("study/report.html").read_text(encoding="utf-8")
