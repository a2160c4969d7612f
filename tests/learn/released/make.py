"""How the files beside this one were made. Run it in this folder, with version 0.1.0 installed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from stvs_learn.examples import read_examples, split

from stvs_learn import Recipe, label_dataset, save_model
from stvs_learn.models import MODELS
from stvs_learn.training import fit_split, spec_for
from stvs_sim import open_dataset


def command(line):
    subprocess.run([sys.executable, "-m", *line.split()], check=True)


signals = '["bus_angle","rotor_angle","rotor_speed","motor_slip","converter_current"]'
command("stvs_sim.sweep ieee9 --n 100 --jobs 1 --set sweep.sample_rate=20 --out ieee9.nc")
command(
    "stvs_sim.sweep ieee9_air_conditioners --n 2 --jobs 1 --set sweep.sample_rate=10 --set sweep.duration=5 "
    f"--set sweep.record={signals} --out signals.nc"
)
command("stvs_learn.label ieee9.nc --out labels.nc")
command("stvs_learn.study ieee9.nc --models dt --cases base,noise --out study")

answers = {"sums": {}, "models": {}}
for file in ("ieee9.nc", "signals.nc"):
    numbers = {name: array.values for name, array in open_dataset(file).items() if array.dtype.kind in "bif"}
    answers["sums"][file] = {name: np.nansum(values, dtype=float) for name, values in numbers.items()}
runs = open_dataset("ieee9.nc")
answers["signals_labels"] = label_dataset(open_dataset("signals.nc")).label.values.tolist()
for name in MODELS:
    spec = spec_for([runs], name, buses=[5, 7, 9])
    spec = spec if name in ("svm", "dt") else spec.replace(hyperparameters={"units": 8})
    fitted = fit_split(spec, split(read_examples([runs], spec), 0), Recipe(epochs=30))
    save_model(fitted, Path("models", name))
    decided = fitted.model.decide(runs.isel(scenario=slice(20)))
    answers["models"][name] = {
        key: decided[key].values.round(5).tolist() for key in ("label", "probability", "decided_after")
    }
Path("answers.json").write_text(json.dumps(answers) + "\n")
for unread in [*Path().rglob("*.png"), Path("study/report.html"), Path("study/.lock")]:
    unread.unlink(missing_ok=True)
