"""Whole sweeps: the file, the workers, and what interrupts them."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import xarray as xr

from stvs_sim import Simulator, StvsError, load_case, open_dataset, simulate
from stvs_sim.dataset import Status, blocks
from stvs_sim.readers import read_grid
from stvs_sim.sweeps import runner, workers

SHORT = ("sweep.duration=0.1", "sweep.step=0.01", 'sweep.record=["rotor_speed"]')
LONG_SWEEP = 52_000  # enough batches for worker processes


def small_case(n, *overrides):
    return load_case("ieee9", [*SHORT, *overrides]).with_sweep(scenarios=n)


def write(case, path, **options):
    runner.write_sweep(lambda: Simulator(case).sweep(), path, **options)


def command(out, n, *arguments):
    sets = [part for override in SHORT for part in ("--set", override)]
    return [
        sys.executable,
        "-m",
        "stvs_sim.sweep",
        "ieee9",
        "--n",
        str(n),
        "--out",
        str(out),
        *sets,
        *arguments,
    ]


def finish(arguments, **options):
    return subprocess.run(arguments, capture_output=True, text=True, timeout=600, **options)


def wait_for_batches(out, process):
    while len(list(out.parent.glob(f"{out.name}.parts/*.batch"))) < 2:
        assert process.poll() is None
        time.sleep(0.01)


@pytest.fixture(scope="module")
def unbroken():
    return simulate(small_case(LONG_SWEEP), jobs=1)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "runs.nc"
    write(small_case(600), path, jobs=2)
    return path


def test_the_file_is_what_simulate_returns_whatever_the_jobs(written):
    xr.testing.assert_identical(xr.load_dataset(written), simulate(small_case(600), jobs=1))
    assert [path.name for path in written.parent.glob("[!.]*")] == ["runs.nc"]


def test_the_file_describes_itself(written):
    runs = xr.load_dataset(written)
    assert all("long_name" in variable.attrs for variable in runs.variables.values())
    assert runs.voltage.dims == ("scenario", "time", "bus") and runs.voltage.encoding["zlib"]
    assert (runs.status.dtype, runs.lost_synchronism.dtype, runs.bus.dtype) == (np.int8, bool, np.int64)
    assert runs.voltage.sel(time=0.07).shape == (600, 9) and runs.time[0] == -0.2
    assert runs.attrs["format_version"] == 1 and json.loads(runs.attrs["case"])["sweep"]["scenarios"] == 600


@pytest.mark.parametrize("n", [1, 17])
def test_odd_sizes_and_empty_dimensions_are_written(tmp_path, n):
    case = small_case(n, "renewables=[]", 'sweep.record=["converter_current"]')
    write(case, tmp_path / "runs.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "runs.nc"), simulate(case))


def test_a_dataset_is_replaced_only_on_request_and_an_open_reader_keeps_the_old_one(written, tmp_path):
    path = shutil.copy(written, tmp_path / "runs.nc")
    refused = finish(command(path, 5))
    assert refused.returncode == 2 and "--overwrite" in refused.stderr and "Traceback" not in refused.stderr
    with xr.open_dataset(path) as held:
        assert finish(command(path, 5, "--overwrite")).stdout.startswith(f"{path}: 5 runs (5 valid)")
        xr.testing.assert_identical(held.load(), xr.load_dataset(written))
    assert xr.load_dataset(path).sizes["scenario"] == 5


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "Ctrl-C"])
def test_a_stopped_sweep_resumes_and_equals_an_unbroken_one(tmp_path, unbroken, stop):
    out = tmp_path / "runs.nc"
    with subprocess.Popen(command(out, LONG_SWEEP, "--jobs", "2")) as sweep:
        wait_for_batches(out, sweep)
        children = psutil.Process(sweep.pid).children()
        sweep.send_signal(stop)
    assert not out.exists()
    _, alive = psutil.wait_procs(children, timeout=60)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)

    with pytest.raises(StvsError, match=r"unfinished sweep that differs in load\.level"):
        write(small_case(LONG_SWEEP, "load.level=1"), out)
    torn = next(tmp_path.glob("*.parts/*.batch"))
    torn.write_bytes(torn.read_bytes()[:1000])
    assert "Resuming" in finish(command(out, LONG_SWEEP, "--jobs", "1")).stderr
    xr.testing.assert_identical(xr.load_dataset(out), unbroken)


def test_a_full_disk_loses_no_batch(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9_500_000,) * 2)

    out = tmp_path / "runs.nc"
    failed = finish(command(out, 8000, "--jobs", "1"), preexec_fn=small_disk)
    assert failed.returncode == 2 and "resume" in failed.stderr and "Traceback" not in failed.stderr
    assert not out.exists()
    assert "Resuming" in finish(command(out, 8000)).stderr
    assert xr.load_dataset(out).voltage.notnull().all()


def test_a_sweep_that_will_not_fit_its_disk_is_refused_after_one_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100_000_000))
    with pytest.raises(StvsError, match=r"needs about [\d.]+ GB more .* has 0.10 GB free"):
        write(small_case(20_000_000), tmp_path / "runs.nc", jobs=1)
    assert not list(tmp_path.glob("*.parts/*.batch"))


def test_a_scheduler_with_no_worker_says_so(tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        arguments = command(tmp_path / "runs.nc", 5, "--scheduler", cluster.scheduler_address)
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as sweep:
            said = any("has no worker yet" in line for line in sweep.stderr)
            sweep.kill()
    assert said


def test_two_sweeps_cannot_write_one_file(tmp_path):
    with runner.exclusive(tmp_path / "runs.nc"):
        assert "Another sweep" in finish(command(tmp_path / "runs.nc", 5)).stderr


def poisoned(simulator, poison):
    sweep = simulator.sweep()

    def run(first, count, crashed=False):
        if first <= 5 < first + count and not crashed:
            poison()
        return sweep.run(first, count, crashed)

    return run


def test_a_scenario_that_kills_its_worker_costs_nothing_else(simulator_for):
    simulator = simulator_for("ieee9", *SHORT)
    run = poisoned(simulator, lambda: os._exit(1))
    parts = dict(workers.run_batches(run, [(0, 4), (4, 2)], dict, 2, on_threads=False))
    assert parts[4, 2]["status"].tolist() == [Status.VALID, Status.CRASHED]
    np.testing.assert_array_equal(
        np.vstack([parts[0, 4]["voltage"], parts[4, 2]["voltage"][:1]]),
        simulator.sweep().run(0, 5)["voltage"],
    )


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_error_in_our_own_code_is_raised_and_not_stored(simulator_for, jobs):
    run = poisoned(simulator_for("ieee9", *SHORT), lambda: int("a mistake"))
    with pytest.raises(ValueError, match="a mistake"):
        dict(workers.run_batches(run, [(0, 4), (4, 2)], dict, jobs))


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_data(tmp_path, unbroken):
    pytest.importorskip("distributed")
    contact, out = tmp_path / "scheduler.json", tmp_path / "runs.nc"

    def dask(*arguments, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        where = [
            "--host",
            "127.0.0.1",
            "--scheduler-file",
            str(contact),
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        return subprocess.Popen([sys.executable, "-m", "dask", *arguments, *where], **quiet, **options)

    cluster = [dask("scheduler", "--port", "0")]
    try:
        for name in "ab":
            (tmp_path / name).mkdir()
            cluster.append(dask("worker", "--nthreads", "1", "--no-nanny", cwd=tmp_path / name))
        from distributed import Client

        with Client(scheduler_file=str(contact), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        with subprocess.Popen(command(out, LONG_SWEEP, "--scheduler", address)) as sweep:
            wait_for_batches(out, sweep)
            cluster[1].kill()
            assert sweep.wait(300) == 0
    finally:
        for process in cluster:
            process.kill()
            process.wait()
    xr.testing.assert_identical(xr.load_dataset(out), unbroken)


@pytest.mark.parametrize(
    "change",
    [
        "load.level=[0.9,1.0]",
        "load.motor_share=[0.2,0.4]",
        "load.motor_share=0",
        "load.motors.fan.inertia=0.9",
        "grid.outages=['line 5-7']",
        "grid.random_outages=1",
    ],
)
def test_the_cache_of_one_case_never_changes_the_runs_of_another(change):
    simulate(load_case("ieee9"), n=1)
    case = load_case("ieee9", [change]).with_sweep(scenarios=4)
    uncached = Simulator(case, grid=read_grid(case.grid))
    xr.testing.assert_equal(simulate(case), uncached.run())


def test_two_first_runs_at_once_and_a_damaged_cache_both_recover(tmp_path):
    environment = os.environ | {"STVS_CACHE": str(tmp_path / "cache")}
    plain = ("--set", "renewables=[]", "--set", "load.motor_share=0")
    racing = [subprocess.Popen(command(tmp_path / f"{name}.nc", 5, *plain), env=environment) for name in "ab"]
    assert [process.wait(600) for process in racing] == [0, 0]
    for file in (tmp_path / "cache").rglob("*stvs_kernels*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:200] + b"\xff" * 50)
    assert "Compiling" in finish(command(tmp_path / "c.nc", 5, *plain), env=environment).stderr
    for name in "bc":
        xr.testing.assert_identical(
            xr.load_dataset(tmp_path / "a.nc"), xr.load_dataset(tmp_path / f"{name}.nc")
        )


@pytest.mark.parametrize("damage", ["empty", "truncated", "overwritten"])
def test_a_damaged_dataset_is_named(written, tmp_path, damage):
    content, path = written.read_bytes(), tmp_path / "runs.nc"
    middle = len(content) // 2
    ends = {
        "empty": b"",
        "truncated": content[:middle],
        "overwritten": content[:middle] + bytes(9999) + content[middle + 9999 :],
    }
    path.write_bytes(ends[damage])
    with pytest.raises(StvsError, match=r"runs\.nc is damaged"):
        list(blocks(open_dataset(path)))


def test_a_newer_or_foreign_dataset_is_refused(written, tmp_path):
    runs = xr.load_dataset(written).isel(scenario=[0])
    runs.assign_attrs(format_version=2).to_netcdf(tmp_path / "newer.nc")
    runs.drop_vars("status").to_netcdf(tmp_path / "foreign.nc")
    for name, message in (("newer", "format_version 2.*Upgrade"), ("foreign", "no variable 'status'")):
        with pytest.raises(StvsError, match=message):
            open_dataset(tmp_path / f"{name}.nc")


def test_verify_compares_the_engines_and_draws_the_worst_scenario(tmp_path):
    arguments = ["stvs_sim.verify", "ieee9", "--n", "2", "--jobs", "1", "--set", "sweep.duration=0.1"]
    result = finish([sys.executable, "-m", *arguments], cwd=tmp_path)
    assert result.returncode == 0 and "after clearing: 100.0%" in result.stdout
    assert (tmp_path / "data" / "ieee9_verify.png").read_bytes().startswith(b"\x89PNG")
