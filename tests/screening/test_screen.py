"""Whole screenings."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stvs_sim import StvsError, load_case, open_dataset, screen_case
from stvs_sim.screening import margins
from stvs_sim.screening.criteria import load_criteria
from stvs_sim.screening.study_case import Scope, ready_to_screen

HOSTILE = "=1+1<script>alert($x_$)</script>"
LISTED = f"""
extends = "ieee9"
sweep.duration = 1.0
load.motor_share = 0.7
[[contingency]]
name = "{HOSTILE}"
events = [{{ at = 0, fault = "bus 5" }}, {{ at = 0.1, clear = "bus 5" }}]
[[contingency]]
name = "bus 5 is cut off"
events = [{{ at = 0, open = "line 4-5" }}, {{ at = 0, open = "line 5-7" }}]
[[contingency]]
name = "blackout"
events = [{{ at = 0, open = "generator 1" }}, {{ at = 0, open = "generator 2" }}, {{ at = 0, open = "generator 3" }}]
"""


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "listed.toml").write_text(LISTED)
    return tmp_path / "listed.toml"


def test_the_critical_clearing_time_is_that_of_the_equal_area_rule(tmp_path):
    inertia, transient, line, power = 8.0, 0.3, 0.4, 0.9
    (tmp_path / "g.raw").write_text(
        "0,100,33,0,0,60\n\n\n1,'A',230,2\n2,'B',230,3\n0\n0\n0\n"
        f"1,'1',{100 * power},0,999,-999,1.0,0,100,0,{transient}\n2,'1',0,0,999,-999,1.0,0,100,0,0.0001\n0\n"
        f"1,2,'1',0,{line}\n1,2,'2',0,{line}\n0\nQ\n"
    )
    # The rule takes the torque as constant, and a turbine's falls as it speeds up. This damping makes that good.
    (tmp_path / "g.dyr").write_text(f"1 'GENCLS' 1 {inertia} {-power} /\n2 'GENCLS' 1 0 0 /\n")
    (tmp_path / "g.toml").write_text('[grid]\nnetwork = "g.raw"\ndynamics = "g.dyr"')
    (tmp_path / "in_step.toml").write_text("envelope = [{ after = 0.5, voltage = 0.01 }]")
    table = screen_case(
        tmp_path / "g.toml", tmp_path / "out", tmp_path / "in_step.toml", "fault.duration=[0.02,0.5]"
    )

    terminal = np.exp(1j * np.arcsin(power * line / 2))
    emf = terminal + transient * (terminal - 1) / (line / 2)
    start, most = np.angle(emf), abs(emf) / (transient + line)
    last = np.pi - np.arcsin(power / most)
    angle = np.arccos(power * (last - start) / most + np.cos(last))
    expected = np.sqrt(4 * inertia * (angle - start) / (120 * np.pi * power))
    found = table.set_index("contingency")
    assert found.critical["line 1-2, fault at 1"] == pytest.approx(expected, abs=0.002)
    assert found.margin["loss of generator 1"] == "has no fault"


def test_n_1_takes_the_grid_as_written_and_can_be_limited(tmp_path):
    (tmp_path / "plain.toml").write_text('[grid]\nnetwork = "ieee9"')
    table = screen_case(tmp_path / "plain.toml", tmp_path / "all")
    assert len(table) == 2 * 9 + 3 and table.passes.notna().all()
    with open_dataset(tmp_path / "all" / "runs.nc") as runs:
        assert (runs.load_level == 1).all() and not runs.motor_share.any() and runs.time[-1] == 22
        assert runs.bus.values.tolist() == [5, 6, 8] and runs.fault_opens_line.sum() == 18
    assert (
        len(screen_case(tmp_path / "plain.toml", tmp_path / "some", "pjm", scope=Scope((1,), min_kv=100)))
        == 21
    )
    with pytest.raises(StvsError, match="No contingency touches a bus with area 7"):
        screen_case(tmp_path / "plain.toml", tmp_path / "none", scope=Scope(areas=(7,)))


def test_a_remedy_is_set_beside_its_case_and_names_stay_text(listed, tmp_path):
    remedy = load_case(listed, ["load.motor_share=0.05", "name='remedy'"])
    table = screen_case(remedy, tmp_path / "out", "ercot", "load.motor_share=[0,0.9]", listed).set_index(
        "contingency"
    )
    assert table.index[0] == "blackout" and table.reason["blackout"] == "every bus is cut off"
    assert table.passes["bus 5 is cut off"] and table.load_lost["bus 5 is cut off"] == pytest.approx(125)
    assert table.change[HOSTILE] == ("none" if table.against_passes[HOSTILE] else "cured")
    assert table.against_recovery_time[HOSTILE] > table.recovery_time[HOSTILE] + 0.3
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script" in page and str(tmp_path) not in page
    assert f"'{HOSTILE}" in set(pd.read_csv(tmp_path / "out" / "contingencies.csv").contingency)
    assert set(pd.read_csv(tmp_path / "out" / "buses.csv").worst_contingency) == {f"'{HOSTILE}"}


def test_a_run_that_cannot_be_solved_never_passes(listed, tmp_path, monkeypatch):
    monkeypatch.setattr("stvs_sim.engines.compiled.engine.UNSOLVED_ERROR", -1.0)
    screen_case(load_case(listed, ["sweep.step=0.04"]), tmp_path / "out", "pjm")
    table = pd.read_csv(tmp_path / "out" / "contingencies.csv")
    assert table.passes.isna().all() and set(table.status) == {"solver_failure"}
    assert "3 could not be solved" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_screening_resumes_and_replaces_another_only_on_request(listed, tmp_path, monkeypatch):
    out, margin, rounds = tmp_path / "out", "load.level=[0.9,2.5]", []
    expected = screen_case(listed, tmp_path / "unbroken", "pjm", margin)

    def counting(*arguments, real=margins.run_with_progress):
        rounds.append(arguments[-1])
        if len(rounds) == 5:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(margins, "run_with_progress", counting)
    with pytest.raises(KeyboardInterrupt):
        screen_case(listed, out, "pjm", margin)
    made = (out / "runs.nc").stat().st_mtime_ns
    pd.testing.assert_frame_equal(screen_case(listed, out, "pjm", margin), expected)
    assert len(rounds) == 16 and (out / "runs.nc").stat().st_mtime_ns == made
    with pytest.raises(StvsError, match=r"another case and criteria and margin. Pass --overwrite"):
        screen_case(listed, out, "stepped")
    assert "critical" not in screen_case(listed, out, "stepped", overwrite=True)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(StvsError, match="would replace"):
        screen_case(listed, tmp_path, "pjm")


@pytest.mark.parametrize(
    ("margin", "message"),
    [
        ("fault.duration", r"expected KEY=\[LOW,HIGH\]"),
        ("fault.duration=[0.5,0.1]", "low end"),
        ("fault.duraton=[0.1,0.5]", "Did you mean 'duration'"),
        ("load.motor_share=[0,80]", "less than or equal to 1"),
        ("fault.location=[0,1]", "takes a device's value"),
    ],
)
def test_a_wrong_margin_is_refused_before_anything_runs(listed, tmp_path, margin, message):
    with pytest.raises(StvsError, match=f"--margin.*{message}"):
        screen_case(listed, tmp_path / "out", margin=margin)
    assert not (tmp_path / "out").exists()


def test_the_manual_takes_a_planner_from_files_to_the_report(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "screening.md").read_text(encoding="utf-8")
    guide = page[: page.index("\n## Reference")]
    for text, name in re.findall(r"```toml\n(# (\S+)\n.*?)```", guide, re.DOTALL):
        (tmp_path / name).write_text(text)
    for block in re.findall(r"```sh\n(.*?)```", guide, re.DOTALL):
        for line in block.splitlines():
            done = subprocess.run(
                [sys.executable, *shlex.split(line)[1:]], cwd=tmp_path, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
    before, after = (
        pd.read_csv(tmp_path / "screenings" / name / "contingencies.csv") for name in ("grid", "remedy")
    )
    assert 0 < before.passes.sum() < after.passes.sum() and before.critical.notna().any()
    assert (after.change == "cured").any()


def test_an_event_long_before_the_fault_does_not_start_the_clock(tmp_path):
    text = 'extends = "ieee9"\nload.motor_share = 0.7\n'
    for wait in (1, 25):
        text += f"""[[contingency]]
        name = "after {wait} s"
        events = [
            {{ at = 0, shed = "load 8", share = 0.01 }},
            {{ at = {wait}, fault = "bus 5" }},
            {{ at = {wait + 0.1}, clear = "bus 5" }},
        ]
        """
    (tmp_path / "two.toml").write_text(text)
    table = screen_case(tmp_path / "two.toml", tmp_path / "out", "wecc").set_index("contingency")
    assert table.passes.all()
    assert table.recovery_time["after 1 s"] - table.recovery_time["after 25 s"] == pytest.approx(1, abs=0.05)


def test_a_generator_behind_its_own_step_up_is_in_the_area_of_its_bus(tmp_path):
    (tmp_path / "g.raw").write_text(
        "0,100,33,0,0,60\n\n\n1,'A',230,2,7\n2,'B',230,3,1\n0\n0\n0\n"
        "1,'1',50,0,999,-999,1.0,0,100,0,0.3,0,0.1\n2,'1',0,0,999,-999,1.0,0,100,0,0.0001\n0\n"
        "1,2,'1',0,0.4\n0\nQ\n"
    )
    (tmp_path / "g.dyr").write_text("1 'GENCLS' 1 8 0 /\n2 'GENCLS' 1 0 0 /\n")
    (tmp_path / "g.toml").write_text('[grid]\nnetwork = "g.raw"\ndynamics = "g.dyr"')
    case, on_the_line = load_case(tmp_path / "g.toml"), {"line 1-2, fault at 1", "line 1-2, fault at 2"}
    for area, own in (
        (7, {"transformer 1-3, fault at 1", "loss of generator 1"}),
        (1, {"loss of generator 2"}),
    ):
        ready, _ = ready_to_screen(case, load_criteria("pjm"), Scope((area,)), "compiled")
        assert {each.name for each in ready.contingency} == on_the_line | own
