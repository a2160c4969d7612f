import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import xarray as xr

from stvs_learn import label_dataset, load_model


def test_label_prints_the_mix_and_writes_labels_and_a_plot(command, dataset_file, runs):
    status, out, _ = command("label", dataset_file, "--out", "labels.nc")
    expected = label_dataset(runs).label
    assert status == 0
    assert f"{float((expected == 0).mean()):.1%}" in out
    xr.testing.assert_equal(xr.load_dataset("labels.nc").label, expected)
    assert Path("labels.png").read_bytes().startswith(b"\x89PNG")
    assert (
        command(
            "label", dataset_file, "--out", "labels.nc", "--rule", "tvsi_limit=50", "--rule", "longest_low=3"
        )[0]
        == 0
    )
    assert xr.load_dataset("labels.nc").label.max() == 1


def test_label_replaces_nothing_but_labels(command, dataset_file):
    shutil.copy(dataset_file, "other.nc")
    assert "--overwrite" in command("label", dataset_file, "--out", "other.nc")[2]
    assert "the dataset itself" in command("label", "other.nc", "--out", "other.nc", "--overwrite")[2]
    assert Path("other.nc").read_bytes() == dataset_file.read_bytes()


def test_fit_takes_the_newest_dataset_and_saves_a_whole_folder(command, dataset_file):
    assert "stvs_sim.sweep" in command("fit")[2]
    Path("data").mkdir()
    Path("data/old.nc").write_text("not a dataset")
    os.utime("data/old.nc", (0, 0))
    shutil.copy(dataset_file, "data")
    command("label", "data/toy.nc", "--out", "data/its_labels.nc")
    status, out, err = command("fit", "--epochs", 2)
    metrics = json.loads(Path("models/toy/metrics.json").read_text())
    assert status == 0
    assert "toy.nc" in err
    assert f"{metrics['accuracy']:.2%}" in out
    assert {"precision", "recall", "f1", "per_class", "missed_instability", "train_seconds"} < set(metrics)
    assert sum(map(sum, metrics["confusion"])) == metrics["test_size"] == 30
    assert {file.name for file in Path("models/toy").glob("*.png")} == {
        "confusion_matrix.png",
        "learning_curve.png",
    }


def test_fit_replaces_a_model_only_when_asked_and_keeps_other_files(command, dataset_file):
    arguments = "fit", dataset_file, "--out", "m", "--model"
    command(*arguments, "dt")
    Path("m/notes.txt").write_text("mine")
    assert "--overwrite" in command(*arguments, "svm")[2]
    assert command(*arguments, "svm", "--overwrite")[0] == 0
    assert load_model("m").spec.name == "svm"
    assert Path("m/notes.txt").read_text() == "mine"
    assert "not a model folder" in command("fit", dataset_file, "--out", ".", "--overwrite")[2]
    assert "not a folder that you can write to" in command("fit", dataset_file, "--out", "m/notes.txt/m")[2]


def test_fit_saves_into_the_empty_folder_that_it_runs_in(command, dataset_file):
    assert command("fit", dataset_file, "--model", "dt", "--out", ".")[0] == 0
    assert load_model(".").spec.name == "dt"


def test_fit_from_adapts_a_model_and_keeps_its_settings(command, dataset_file, make_runs):
    make_runs(seed=1, shift=0.1).to_netcdf("outage.nc")
    command("fit", dataset_file, "--model", "svm", "--rate", 60, "--buses", "3, 1")
    adapt = "fit", "outage.nc", "--from", "models/toy-svm-60fps", "--out", "adapted"
    assert "--window would change" in command(*adapt, "--window", 0.35)[2]
    assert "before adapting" in command(*adapt, "--labelled-runs", 100)[1]
    assert (load_model("adapted").buses, load_model("adapted").rate) == ((3, 1), 60)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "--model", "smv"], "Did you mean 'svm'"),
        (["fit", "--buses", "4-7"], "such as 4,7,9"),
        (["fit", "--epochs", "-1"], "epochs: Input should be greater than or equal to 0"),
        (["fit", "--seed", "-1"], "seed: Input should be greater than or equal to 0"),
        (["fit", "--from", "nowhere"], "not a model folder"),
        (["label", "--rule", "tvsi_lim=3"], "tvsi_limit"),
        (["label", "--rule", "low_voltage=0,9"], "(got '0,9')"),
        (["study", "--cases", "V"], "--contingency"),
        (["study", "--cases", "nose"], "Did you mean 'noise'"),
        (["study", "--noise", "1"], "noise: Input should be less"),
    ],
)
def test_a_mistake_exits_2_with_its_remedy(command, dataset_file, arguments, message):
    status, out, err = command(*arguments, dataset_file)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize("name", ["label", "fit", "study"])
def test_a_damaged_dataset_is_named(command, dataset_file, name):
    Path("cut.nc").write_bytes(dataset_file.read_bytes()[:100_000])
    status, _, err = command(name, "cut.nc")
    assert status == 2
    assert "cut.nc is damaged" in err


def test_the_commands_import_nothing_heavy_before_they_run():
    script = "import sys, stvs_learn.label, stvs_learn.fit, stvs_learn.study; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "xarray", "tensorflow", "andes"} & set(loaded.split())


def test_a_swallowed_interrupt_still_stops_a_study(command, dataset_file, monkeypatch):
    def swallow(*_, **__):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        for _ in range(3000):
            time.sleep(0.01)
        Path("went on").touch()

    monkeypatch.setattr("stvs_learn.studies.runner.spec_for", swallow)
    assert command("study", dataset_file)[0] == 130
    assert not Path("went on").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_called_that(command, dataset_file, monkeypatch):
    monkeypatch.setattr(
        "stvs_learn.data.netcdf.replacing", lambda _: contextlib.nullcontext(Path("/dev/full"))
    )
    status, _, err = command("label", dataset_file, "--out", "labels.nc")
    assert (status, "No space left" in err) == (2, True)
