import logging
import sys
from importlib import import_module

import numpy as np
import pytest

from stvs_sim.common.cli import run
from stvs_sim.dataset import MISSING_VOLTAGE, assemble

TIMES = np.arange(-20, 501) / 100


def dataset_of(voltage, prefault=None, status=None, lost=None, buses=None, times=TIMES, attrs=None):
    """A dataset in the sweep's schema from voltages (scenario, time, bus) in pu."""
    count, _, width = voltage.shape
    arrays = {
        "voltage": np.where(np.isnan(voltage), MISSING_VOLTAGE, np.rint(voltage * 1e4)),
        "prefault_voltage": np.ones((count, width)) if prefault is None else prefault,
        "status": np.zeros(count) if status is None else status,
        "lost_synchronism": np.zeros(count) if lost is None else lost,
    }
    coords = {"scenario": np.arange(count), "time": times, "bus": buses or np.arange(1, width + 1)}
    return assemble(arrays, coords, attrs or {})


def synthetic_runs(count=300, seed=0, buses=(1, 2, 3, 4), shift=0.0, severity=(0, 1), attrs=None):
    """Runs whose sag grows with a hidden severity: stable below 0.5, then FIDVR, and unstable above 0.75.

    A `shift` makes the same early sag more dangerous, as an outage would.
    """
    rng = np.random.default_rng(seed)
    hidden = rng.uniform(*severity, (count, 1, 1))
    prefault = rng.uniform(0.99, 1.03, (count, len(buses)))
    time = TIMES[:, np.newaxis]
    lasts = np.select([hidden + shift > 0.75, hidden + shift > 0.5], [np.inf, 2.5], 0.4)
    sag = (0.12 + 0.35 * hidden) * np.linspace(0.9, 1.1, len(buses)) * (time < lasts)
    sag = np.where(time < 0, 0.7 * (time >= -0.1), sag)
    return dataset_of(prefault[:, np.newaxis] * (1 - sag), prefault, buses=buses, attrs=attrs)


@pytest.fixture(scope="session")
def make_dataset():
    return dataset_of


@pytest.fixture(scope="session")
def make_runs():
    return synthetic_runs


@pytest.fixture(scope="session")
def runs():
    return synthetic_runs()


@pytest.fixture(scope="session")
def dataset_file(runs, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "toy.nc"
    runs.to_netcdf(path)
    return path


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `python -m stvs_learn.NAME ...` in this process, in `tmp_path`. Gives (status, out, err)."""

    def invoke(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            run(import_module(f"stvs_learn.{name}").main)
        return stop.value.code or 0, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    for package in ("stvs_sim", "stvs_learn"):
        monkeypatch.setattr(logging.getLogger(package), "handlers", [])
        monkeypatch.setattr(logging.getLogger(package), "propagate", True)
    return invoke
