import socket
import subprocess
import sys
import threading

import numpy as np
import pytest

from stvs_learn.models import load_model
from stvs_learn.models.folder import write_model
from stvs_learn.online.feed import pmu_frames
from stvs_learn.training.fitting import fit_model
from stvs_sim.dataset import assemble

BUSES = (4, 5, 7, 9)
SEVERITY = {"stable": 0.1, "fidvr": 0.5, "unstable": 0.9}  # also scenarios 0, 1 and 2


@pytest.fixture(scope="session")
def toy_runs():
    """0.1 s faults, after which the voltage recovers quickly, slowly or never, as its first dip foretells."""
    rng = np.random.default_rng(0)
    severity = np.tile(list(SEVERITY.values()), 80)[:, None, None]
    count, time = len(severity), np.arange(-20, 451) / 100
    prefault = rng.uniform(0.99, 1.04, (count, len(BUSES)))
    fading = np.exp(
        -np.maximum(time, 0)[:, None] / np.select([severity > 0.7, severity > 0.3], [np.inf, 2], 0.2)
    )
    after = (0.45 * severity + rng.uniform(-0.02, 0.02, severity.shape)) * fading * [1.1, 1, 0.8, 0.5]
    drop = np.where(time[:, None] >= 0, after, (time[:, None] >= -0.1) * np.array([0.95, 0.8, 0.6, 0.3]))
    arrays = {
        "voltage": np.rint(1e4 * prefault[:, None] * (1 - drop)),
        "prefault_voltage": prefault,
        "status": np.zeros(count),
        "lost_synchronism": np.zeros(count),
        "fault_duration": np.full(count, 0.1),
    }
    return assemble(arrays, {"scenario": np.arange(count), "time": time, "bus": BUSES}, {})


@pytest.fixture(scope="session")
def toy_file(toy_runs, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "toy.nc"
    toy_runs.to_netcdf(path)
    return path


@pytest.fixture(scope="session")
def model_folder(toy_runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    write_model(fit_model([toy_runs], "svm", rate=60).model, folder)
    return folder


@pytest.fixture(scope="session")
def model(model_folder):
    return load_model(model_folder)


@pytest.fixture(scope="session")
def frames_of(toy_runs):
    """The frames of a toy run of the given class. Its fault is on from 1.0 to 1.1 s, unless `lead` says."""

    def frames(outcome="stable", rate=60, **options):
        return pmu_frames(toy_runs.isel(scenario=list(SEVERITY).index(outcome)), rate, **options)

    return frames


@pytest.fixture(scope="session")
def command():
    def run(name, *arguments):
        line = [sys.executable, "-m", f"stvs_learn.{name}", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def scripted_server():
    """Start a loopback server that gives each connection to the next of `scripts`. Returns its address."""
    threads = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)

        def serve(scripts):
            for script in scripts:
                with listener.accept()[0] as connection:
                    connection.settimeout(20)
                    script(connection)

        def start(*scripts):
            threads.append(threading.Thread(target=serve, args=[scripts], daemon=True))
            threads[-1].start()
            return f"tcp://127.0.0.1:{listener.getsockname()[1]}"

        yield start
        for thread in threads:
            thread.join(20)
