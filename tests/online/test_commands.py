import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from stvs_learn import assess, replay
from stvs_learn.online import ChannelMap, assess_recording, read_recording
from stvs_learn.online.feed import pmu_frames, write_csv
from stvs_sim.common.errors import StvsError


def test_replay_writes_the_plain_form_and_assess_reads_and_draws_it(
    command, toy_file, model_folder, tmp_path
):
    path = tmp_path / "run.csv"
    assert command("replay", toy_file, "--scenario", 2, "--out", path, "--rate", 60).returncode == 0
    assert list(pd.read_csv(path)) == ["time", "4", "5", "7", "9"]
    done = command("assess", model_folder, path, "--json", "--plots", tmp_path)
    verdict = json.loads(done.stdout)
    assert (verdict["label"], verdict["reliable"], verdict["cleared_at"]) == (
        "unstable",
        True,
        pytest.approx(1.1),
    )
    assert (tmp_path / "event-001.png").read_bytes().startswith(b"\x89PNG")
    assert "1 event in 337 frames" in done.stderr


def test_the_two_terminal_loop(command, toy_file, model_folder):
    line = [
        sys.executable,
        "-m",
        "stvs_learn.replay",
        toy_file,
        "--scenario",
        "1",
        "--port",
        "0",
        "--lead",
        "0.3",
    ]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("tcp://127.0.0.1:")
            done = command("assess", model_folder, url, "--json", "--wait", 0)
            assert (done.returncode, server.wait(20)) == (0, 0)
        finally:
            server.kill()
    verdict = json.loads(done.stdout)
    assert (verdict["label"], verdict["reliable"]) == ("fidvr", True)
    assert verdict["cleared_at"] == pytest.approx(0.4, abs=0.011)
    assert verdict["timestamp"].endswith("+00:00")


def test_people_get_a_line_an_event_and_plots_are_not_clobbered(model_folder, frames_of, tmp_path, capsys):
    recording = frames_of()
    recording.voltage[250:] = recording.voltage[62]
    write_csv(recording, path := tmp_path / "run.tsv")
    assess.main(model_folder, str(path), plots=tmp_path)
    stable, *later = capsys.readouterr().out.splitlines()
    assert stable.startswith("    1.000 s  stable (")
    assert any("NO VERDICT" in a and "not seen to clear" in b for a, b in itertools.pairwise(later))
    assert any("measured unstable" in line and "bus 4 is at 0.05 pu" in line for line in later)
    drawn = {file: file.read_bytes() for file in tmp_path.glob("*.png")}
    assert {"event-001.png", "event-002.png", "event-002-measured.png"} <= {file.name for file in drawn}

    write_csv(frames_of("fidvr"), path)
    assess.main(model_folder, str(path), plots=tmp_path)
    assert {file: file.read_bytes() for file in drawn} == drawn
    assert {file.name for file in tmp_path.glob("*.png") if file not in drawn} == {"event-003.png"}
    assess.main(model_folder, str(path), plots=tmp_path, overwrite=True)
    assert [file.name for file in drawn if file.read_bytes() != drawn[file]] == ["event-001.png"]


def test_with_no_model_the_command_prints_what_the_library_measures(frames_of, tmp_path, capsys):
    write_csv(frames_of("unstable"), path := tmp_path / "run.csv")
    assess.main(str(path), json_lines=True)
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert printed == [line.as_record() for line in assess_recording(None, read_recording(path))]
    assert [(line["event"], line["stage"], line["label"]) for line in printed] == [
        (1, "measured", "fidvr"),
        (1, "measured", "unstable"),
    ]


def test_replay_writes_a_sites_names_and_volts(toy_file, frames_of, tmp_path):
    (site := tmp_path / "map.toml").write_text(
        """base_kv = 230
        bus.4.channels = ["Süd Va (V)", "Süd Vb (V)", "Süd Vc (V)"]
        bus.7 = {channels = "Lakeside", base_kv = 20}""",
        encoding="utf-8",
    )
    replay.main(toy_file, 1, out=(path := tmp_path / "run.csv"), rate=60, map_file=site)
    true = frames_of("fidvr").select((4, 7)).voltage
    assert pd.read_csv(path).iloc[0, 1:].to_dict() == pytest.approx(
        {f"Süd V{phase} (V)": true[0, 0] * 230e3 / 3**0.5 for phase in "abc"} | {"Lakeside": true[0, 1] * 20}
    )
    np.testing.assert_allclose(read_recording(path, ChannelMap.load(site)).voltage, true, rtol=1e-5)


def test_replay_names_each_mistake(toy_runs, toy_file, tmp_path):
    out = tmp_path / "run.csv"
    with pytest.raises(StvsError, match="either --port"):
        replay.main(toy_file, 0)
    with pytest.raises(StvsError, match="ids run from 0 to 239"):
        replay.main(toy_file, 240, out=out)
    toy_runs.assign(status=toy_runs.status + 3).to_netcdf(tmp_path / "failed.nc")
    with pytest.raises(StvsError, match="solver_failure"):
        replay.main(tmp_path / "failed.nc", 0, out=out)
    out.write_text("mine")
    with pytest.raises(StvsError, match="--overwrite"):
        replay.main(toy_file, 0, out=out)
    with pytest.raises(StvsError, match="Choose another name"):
        replay.main(toy_file, 0, out=toy_file, overwrite=True)
    assert out.read_text() == "mine"


def test_frames_at_the_datasets_rate_are_its_samples_until_the_run_ends(toy_runs):
    run = toy_runs.isel(scenario=2)
    recording = pmu_frames(run.assign(voltage=run.voltage.where(run.time <= 0.5)), 100, lead=0.1)
    np.testing.assert_allclose(recording.voltage, run.voltage.sel(time=slice(None, 0.5)), atol=1e-6)


def test_a_run_with_no_fault_is_replayed_with_its_first_event_at_the_lead(toy_runs):
    run = toy_runs.isel(scenario=2).assign(fault_duration=np.nan)
    frames = pmu_frames(run, 100, lead=1.0)
    np.testing.assert_allclose(frames.voltage[100:], run.voltage.sel(time=slice(0, None)), atol=1e-6)


def test_a_users_mistake_exits_2_with_no_traceback(command, model_folder):
    done = command("assess", model_folder, "absent.csv")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: absent.csv: no such recording")


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import stvs_learn.assess, stvs_learn.replay", {"numpy", "pandas"}),
        ("import stvs_learn.online.streams.service, stvs_learn.online.plots", {"pandas", "matplotlib"}),
        (
            "import stvs_learn.online.streams.monitor, stvs_learn.online.feed",
            {"andes", "numba", "tensorflow"},
        ),
    ],
)
def test_heavy_libraries_stay_unloaded(code, heavy):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}, sys; print(*sys.modules)"], text=True)
    assert heavy.isdisjoint(loaded.split())
