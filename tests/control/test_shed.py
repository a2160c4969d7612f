"""A policy from the command to the monitor's advice, on the 9-bus grid."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stvs_learn import assess, fit_model, shed
from stvs_learn.control.advice import Adviser
from stvs_learn.control.hindsight import best_in_hindsight
from stvs_learn.control.learning import shedding_grid
from stvs_learn.control.policy import Policy, Seen, load_policy, write_policy
from stvs_learn.control.trials import play, replay
from stvs_learn.models.folder import check_destination, write_model
from stvs_learn.online import assess_recording
from stvs_learn.online.feed import pmu_frames, write_csv
from stvs_learn.online.streams.site import Site
from stvs_sim import StvsError, load_case, simulate
from stvs_sim.shedding import Task

SETTINGS = ["sweep.step=0.04"]
CASE = load_case("ieee9", SETTINGS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("policies") / "ieee9"
    shed.main("ieee9", out, n=1200, test=60, overrides=SETTINGS)
    return out


@pytest.fixture(scope="module")
def events():
    return shedding_grid(CASE, Task()).draw(24, np.random.default_rng(1))


@pytest.fixture(scope="module")
def runs():
    return simulate(CASE, n=300, jobs=1)


@pytest.fixture(scope="module")
def model(runs):
    return fit_model([runs], "svm", rate=60).model


@pytest.fixture(scope="module")
def slow_recovery(runs):
    lowest = runs.voltage.sel(time=1.0, method="nearest").min("bus")
    return pmu_frames(
        runs.isel(scenario=int(abs(lowest - 0.75).argmin("scenario"))), 60, noise=0.002, blur=True
    )


def test_the_policy_saves_most_events_with_less_than_the_relays(folder):
    results = json.loads((folder / "comparison.json").read_text())
    idle, relays, _, policy, best = results["schemes"].values()
    assert results["events"]["savable"] > 15 and (idle["saved"], best["saved"], best["needless"]) == (0, 1, 0)
    assert policy["saved"] > 0.85 and relays["saved"] > 0.5
    assert best["shed"] < policy["shed"] < relays["shed"]
    assert (folder / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_a_trial_is_judged_as_screening_judges_its_run(folder, events):
    trial, _ = play(events, load_policy(folder), np.random.default_rng(0), steps=2)
    again = events.branch()
    for step in range(2):
        again.order(trial.orders[:, step], step)
    runs = again.batch.advance().dataset().sel(time=slice(0.099, None))
    for event, run in enumerate(runs.voltage.values):
        broken = events.grid.criteria.judge(runs.time.values, run, events.prefault[event], -0.1, 0.0).broken
        assert trial.recovered[event] == ((broken < 0).all() and not runs.lost_synchronism[event])
    assert 0 < trial.recovered.sum() < len(events)


def test_hindsight_is_as_good_as_trying_every_order_on_a_lattice(events):
    lattice = np.stack(np.meshgrid(*[np.linspace(0, 0.6, 6)] * 3), axis=-1).reshape(-1, 3)
    events = events.branch(np.arange(8))
    orders = np.zeros((8 * len(lattice), events.grid.decisions, 3))
    orders[:, 0] = np.tile(lattice, (8, 1))
    every = replay(events, np.arange(8).repeat(len(lattice)), orders)
    least = np.where(every.recovered, every.shed, np.inf).reshape(8, -1).min(axis=1)
    crude, _ = play(events, lambda seen: np.full((8, 3), 0.5), np.random.default_rng(0), steps=1)
    best = best_in_hindsight(events, [crude])
    assert ((least > 0) & np.isfinite(least)).sum() >= 3
    assert np.all(np.where(best.recovered, best.shed, np.inf) <= 1.02 * least)
    np.testing.assert_array_equal(replay(events, np.arange(8), best.orders).recovered, best.recovered)


def test_assess_advises_without_the_heavy_libraries(folder, model, slow_recovery, tmp_path, capsys):
    write_model(model, tmp_path)
    write_csv(slow_recovery, recording := tmp_path / "event.csv")
    command = [
        "-X",
        "importtime",
        "-m",
        "stvs_learn.assess",
        tmp_path,
        recording,
        "--policy",
        folder,
        "--json",
    ]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    advice = json.loads(done.stdout.splitlines()[0])["advice"]
    assert advice["shed"] and all(0 < order["share"] <= 1 and order["mw"] > 0 for order in advice["shed"])
    assert not any(f" {name}\n" in done.stderr for name in ("numba", "tensorflow", "andes"))
    assess.main(str(tmp_path), str(recording), policy=folder)
    assert (
        f"shed {advice['shed'][0]['share']:.0%} of load {advice['shed'][0]['load']}"
        in capsys.readouterr().out
    )
    with pytest.raises(StvsError, match="needs a model"):
        assess.main(str(recording), policy=folder)
    (tmp_path / "site.toml").write_text(
        "policy = 'p'\n[[stream]]\nname = 'a'\nsource = 'tcp://127.0.0.1:4712'"
    )
    assert Site.load(tmp_path / "site.toml").policy == tmp_path / "p"


def test_doubted_data_give_no_reliable_advice(folder, model, slow_recovery):
    advise = Adviser(load_policy(folder), model).advise
    late = replace(next(assess_recording(model, slow_recovery)), reason="")
    assert "left the envelope" in advise(late).extras["advice"]["reason"]
    line = replace(late, verdict=replace(late.verdict, decided_after=0.05))
    assert advise(line).extras["advice"]["reliable"]
    (times, voltage), event = line.frames, line.event
    for change, reason in (
        ({"reason": "no frame came"}, "verdict is unreliable"),
        ({"bad_channels": {5: "frozen"}}, "bus 5 is frozen"),
        ({"frames": (times, np.where(np.array(model.buses) == 6, np.nan, voltage))}, "bus 6 gave no voltage"),
        ({"frames": (times, np.nan * voltage)}, "no data"),
        ({"event": replace(event, prefault=event.prefault - 0.1)}, "has not met"),
        ({"event": replace(event, started_at=event.started_at - 0.2)}, "learnt from faults of"),
    ):
        advice = advise(replace(line, **change)).as_record()["advice"]
        assert not advice["reliable"] and reason in advice["reason"]
        json.dumps(advice, allow_nan=False)


def test_a_policy_for_another_grid_is_refused(folder, model):
    policy = load_policy(folder)
    for change in ({"grid_buses": (5, 6, 8)}, {"buses": (5, 6, 39)}):
        with pytest.raises(StvsError, match="another grid"):
            Adviser(Policy(policy.spec.replace(**change), policy.arrays), model)
    with pytest.raises(StvsError, match="3 buses"):
        policy(Seen.sample(21, 21))


def test_a_policy_folder_is_guarded_like_a_models(folder, model, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    with pytest.raises(StvsError, match="already holds a policy"):
        shed.main("ieee9", copy)
    with pytest.raises(StvsError, match="is not a model folder"):
        check_destination(copy, overwrite=True)
    write_model(model, tmp_path)
    with pytest.raises(StvsError, match="is not a policy folder"):
        shed.main("ieee9", tmp_path, overwrite=True)
    policy, description = load_policy(copy), json.loads((copy / "policy.json").read_text())
    for change, message in (({"delay": 0.5}, "checksum"), ({"format_version": 2}, "Upgrade")):
        (copy / "policy.json").write_text(json.dumps(description | change))
        with pytest.raises(StvsError, match=message):
            load_policy(copy)
    lacking = {name: array for name, array in policy.arrays.items() if name != "demand"}
    for arrays in (lacking, policy.arrays | {"centre": np.zeros(2)}):
        write_policy(Policy(policy.spec, arrays), copy)
        with pytest.raises(StvsError, match="is damaged"):
            load_policy(copy)


def test_the_manuals_agent_learns():
    page = (Path(__file__).parents[2] / "docs" / "shedding.md").read_text(encoding="utf-8")
    exec(page.split("```python\n")[1].split("```")[0], names := {})
    assert names["returns"][-1] > 0.7 * names["returns"][0]
