"""Each criterion on hand-built traces, either side of its limits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stvs_sim import StvsError
from stvs_sim.screening.criteria import PRESETS, load_criteria
from stvs_sim.screening.margins import FAILS, PASSES, UNSOLVED, Margin, search

TIMES = np.arange(-20, 2301) / 100


def judged(name, *stretches, prefault=1.0, began=-0.1, cleared=0.0):
    """A bus at its pre-fault voltage, but for the fault and each (from, until, voltage)."""
    voltage = np.full(len(TIMES), prefault)
    for start, end, level in ((began, cleared, 0.1), *stretches):
        voltage[(start - 1e-9 <= TIMES) & (end - 1e-9 > TIMES)] = level
    found = load_criteria(name).judge(
        TIMES, voltage[:, None].astype(np.float32), np.array([prefault]), began, cleared
    )
    return found.broken[0] < 0, found.recovery_time[0]


@pytest.mark.parametrize(
    ("name", "passing", "failing"),
    [
        ("wecc", (0, 19.9, 0.3), (0, 19.91, 0.3)),  # its clock starts with the fault
        ("wecc", (0, 99, 0.8), (0, 99, 0.7999)),
        ("wecc", (3, 3.5, 0.69), (3, 3.51, 0.69)),
        ("wecc", (3, 4, 0.7), (3, 4, 0.6999)),
        ("wecc", (3, 5, 0.79), (3, 5.01, 0.79)),
        ("pjm", (0, 2.5, 0.2), (0, 2.51, 0.2)),
        ("pjm", (6, 6.1, 0.7), (6, 6.1, 0.6999)),
        ("ercot", (0, 5, 0.5), (0, 5.01, 0.5)),
        ("ercot", (0, 99, 0.9), (7, 99, 0.8999)),
        ("ercot-multiple", (0, 10, 0.5), (0, 10.01, 0.5)),
        ("stepped", (0, 0.33, 0.7), (0, 0.01, 0.6999)),
        ("stepped", (0, 0.33, 0.79), (0, 0.34, 0.79)),
        ("stepped", (0, 0.5, 0.89), (0, 0.51, 0.89)),
        ("stepped", (0, 1.5, 0.94), (0, 1.51, 0.94)),
        ("stepped", (0, 99, 0.95), (0, 99, 0.9499)),
    ],
)
def test_a_trace_passes_on_one_side_of_each_limit_and_fails_on_the_other(name, passing, failing):
    assert judged(name, passing)[0] and not judged(name, failing)[0]


def test_wecc_goes_by_the_prefault_voltage_and_the_others_by_nominal():
    assert (
        not judged("wecc", (0, 99, 0.82), prefault=1.05)[0]
        and judged("wecc", (0, 99, 0.77), prefault=0.95)[0]
    )
    assert judged("pjm", (0, 99, 0.71), prefault=1.05)[0]


def test_a_first_dip_is_free_only_after_a_fault():
    assert judged("wecc", (0, 3, 0.6))[0] and not judged("wecc", (0, 3, 0.6), began=0.0)[0]


def test_the_clock_waits_for_the_last_fault():
    assert judged("stepped", (1, 1.3, 0.75), cleared=1.0) == (True, pytest.approx(0.3))


def test_the_recovery_time_is_the_last_return_on_the_criterias_clock():
    assert judged("wecc", (0, 1, 0.5), (2, 2.4, 0.75))[1] == pytest.approx(2.5)
    assert judged("ercot", (0, 1, 0.5))[1] == pytest.approx(1.0)
    assert judged("ercot")[1] == 0 and judged("ercot", (9, 99, 0.5))[1] == np.inf


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_names_its_source_and_outlasts_its_deadlines(name):
    criteria = load_criteria(name.upper())
    deadline = criteria.recovery.within if criteria.recovery else criteria.envelope[-1].after
    assert "user" not in criteria.source and criteria.duration >= deadline + 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no rule"),
        ("envelop = []", "Did you mean 'envelope'"),
        ("envelope = [{ after = 1, voltage = 80 }]", r"envelope.voltage: .* 1.2 \(got 80\)"),
        ("envelope = [{ after = 2, voltage = 0.8 }, { after = 1, voltage = 0.9 }]", "must be later"),
        ("recovery = { voltage = 0.8 }", "recovery.within: Field required"),
        ("dips = [{ voltage = 0,8 }]", "not valid TOML"),
    ],
)
def test_a_bad_criteria_file_is_refused_by_its_key(tmp_path, text, message):
    (tmp_path / "ours.toml").write_text(text)
    with pytest.raises(StvsError, match=f"ours.toml.*{message}"):
        load_criteria(tmp_path / "ours.toml")


@given(limit=st.floats(0.001, 0.999), rises=st.booleans())
def test_the_search_finds_a_limit_from_either_side(limit, rises):
    critical, notes = search(
        lambda rows, values: np.where((values < limit) == rises, PASSES, FAILS), 1, Margin("", 0, 1)
    )
    assert abs(critical[0] - limit) <= 1e-3 and notes == [f"fails {'above' if rises else 'below'} it"]


def test_the_search_says_where_there_is_no_limit_or_more_than_one():
    def outcomes(rows, values):
        patterns = [
            PASSES,
            FAILS,
            np.where(abs(values - 0.5) < 0.2, FAILS, PASSES),
            np.where(values < 0.6, PASSES, UNSOLVED),
        ]
        return np.choose(rows, patterns)

    critical, notes = search(outcomes, 4, Margin("", 0, 1))
    np.testing.assert_allclose(critical, [np.nan, np.nan, 0.3, 0.6], atol=1e-3)
    for note, words in zip(
        notes, ("passes over", "fails over", "more than once", "could not be solved"), strict=True
    ):
        assert words in note
