import copy
import json
from dataclasses import replace

import numpy as np
import pytest

from stvs_learn.online import Assessor, Recording, assess_recording
from stvs_learn.training.fitting import fit_model
from stvs_learn.windows import cut_window


def with_frames(recording, kept):
    return replace(recording, time=recording.time[kept], voltage=recording.voltage[kept])


def changed(recording, where, value):
    voltage = recording.voltage.copy()
    voltage[where] = value
    return replace(recording, voltage=voltage)


@pytest.mark.parametrize("outcome", ["stable", "fidvr", "unstable"])
@pytest.mark.parametrize("rate", [60, 100, 120])
def test_raw_frames_give_the_right_reliable_verdict(model, frames_of, outcome, rate):
    (assessment,) = assess_recording(model, frames_of(outcome, rate, lead=1.007, noise=0.002, blur=True))
    record = json.loads(json.dumps(assessment.as_record()))
    assert (record["label"], record["reliable"], record["decided_after"]) == (outcome, True, 0.25)
    assert record["cleared_at"] == pytest.approx(1.107, abs=1 / rate)
    assert sum(record["probabilities"].values()) == pytest.approx(1, abs=1e-4)
    assert (record["lowest_bus"], "reason" in record) == (4, False)


def test_the_window_is_the_one_that_training_cuts(model, frames_of):
    recording = frames_of("fidvr")
    (assessment,) = assess_recording(model, recording)
    window = cut_window(
        recording.time, recording.voltage, 1.1, assessment.event.prefault, model.rate, model.frames
    )
    assert assessment.verdict.probabilities == pytest.approx(model.probabilities(window[None])[0])


def test_a_long_recording_gives_a_verdict_for_each_event(model, frames_of):
    outcomes = ["stable", "unstable", "fidvr"] * 4
    voltage = np.concatenate([frames_of(outcome).voltage for outcome in outcomes])
    found = list(assess_recording(model, Recording(np.arange(len(voltage)) / 60, voltage, model.buses)))
    assert [(a.label, a.reliable) for a in found] == [(outcome, True) for outcome in outcomes]


@pytest.mark.parametrize("sure_after", [4, 15])
def test_the_verdict_comes_with_the_frame_at_which_the_model_commits(model, frames_of, sure_after):
    asked = []

    def judge(window):
        asked.append(len(window) - 1)
        if asked[-1] == sure_after:
            whole = np.pad(window, [(0, model.frames - sure_after), (0, 0)], "edge")
            return replace(model.judge(whole), decided_after=sure_after / 60, extras={"tvsi": 1.5})

    early = copy.copy(model)
    early.judge = judge
    recording, assessor = frames_of(), Assessor(early, 60)
    batches = [assessor.push(recording.time[[i]], recording.voltage[[i]]) for i in range(120)]
    assert [index for index, batch in enumerate(batches) if batch] == [66 + sure_after - 1]
    assert asked == list(range(1, sure_after + 1))
    assert batches[65 + sure_after][0].as_record()["tvsi"] == 1.5


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda r: changed(r, np.s_[62:], r.voltage[62]), "not seen to clear in 1.0"),
        (lambda r: with_frames(r, np.s_[:64]), "not seen to clear"),
        (lambda r: with_frames(r, np.s_[:76]), "the source ended 0.15 s after clearing"),
        (lambda r: r.select((4, 5, 7)), "bus 9 has no data"),
        (lambda r: changed(r, np.s_[69:79], np.nan), "no frame came for 0.18 s"),
        (lambda r: changed(r, np.s_[69:], np.nan), "no frame came"),
        (lambda r: with_frames(r, np.r_[:20, 62:200]), "no frame came"),
        (lambda r: with_frames(r, np.r_[:64, 68:200]), "frames at the clearing are missing"),
        (
            lambda r: changed(changed(r, np.s_[67:80, :3], np.nan), np.s_[69:80:2], np.nan),
            "values are missing",
        ),
        (lambda r: with_frames(r, np.s_[::2]), "fit --rate 30"),
        (lambda r: replace(r, voltage=r.voltage * [1, 1, 0.577, 1]), "not a healthy per-unit value"),
        (lambda r: replace(r, voltage=r.voltage * 230), "not a healthy per-unit value"),
        (lambda r: replace(r, other_buses=(30, 31)), "bus 30, 31, which the model's grid has not"),
        (lambda r: changed(r, np.s_[40:62], r.voltage[62]), "lasted 0.43 s"),
        (lambda r: changed(r, np.s_[74:80], r.voltage[62]), "another fault began within the window"),
        (
            lambda r: changed(r, np.s_[:, 1:], r.voltage[np.arange(len(r.time)) % 50, 1:]),
            "only one bus moved",
        ),
        (lambda r: changed(r, np.s_[:, 3], r.voltage[np.arange(len(r.time)) % 50, 3]), "bus 9 is at odds"),
        (lambda r: changed(r, np.s_[:, 1], 1.01), "bus 5 is frozen"),
        (lambda r: changed(r, np.s_[62:, 1], r.voltage[62, 1]), "bus 5 is frozen"),
        (lambda r: changed(r, np.s_[70:76, 1:3], 0), "bus 5, 7 is zero"),
    ],
)
def test_what_cannot_be_trusted_is_never_a_confident_stable(model, frames_of, spoil, reason):
    found = list(assess_recording(model, spoil(frames_of("stable", noise=0.001))))
    assert reason in found[0].as_record()["reason"]
    assert not any(line.reliable for line in found if line.stage == "predicted" or line.label == "stable")


def test_a_fault_soon_after_another_is_unreliable(model, frames_of):
    recording = frames_of()
    first, second = assess_recording(model, changed(recording, np.s_[180:186], recording.voltage[62]))
    assert first.reliable
    assert "before the grid could settle" in second.reason


def test_scattered_gaps_are_filled(model, frames_of):
    recording = frames_of("fidvr")
    gaps = np.random.default_rng(0).random(recording.voltage.shape) < 0.15
    (assessment,) = assess_recording(model, changed(recording, gaps, np.nan))
    assert (assessment.label, assessment.reliable) == ("fidvr", True)


def test_a_model_for_some_buses_at_30_frames_serves_a_fuller_source(toy_runs, frames_of):
    model = fit_model([toy_runs], "svm", rate=30, buses=[7, 4]).model
    for rate in (30, 50):
        (assessment,) = assess_recording(model, frames_of("unstable", rate, noise=0.002))
        assert (assessment.label, assessment.reliable) == ("unstable", True)
