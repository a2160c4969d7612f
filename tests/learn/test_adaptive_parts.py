import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal

from stvs_learn.data.measurement import Measurement
from stvs_learn.data.reading import read_labelled_runs
from stvs_learn.data.splits import split
from stvs_learn.labelling.rule import Label
from stvs_learn.models.adaptive import stopping
from stvs_learn.models.adaptive.held_out import fit_temperature, hold_out
from stvs_learn.models.adaptive.network import Outputs, pooled
from stvs_learn.models.adaptive.stopping import Rule
from stvs_learn.models.adaptive.trade_offs import calibration_error
from stvs_learn.models.adaptive.views import measured_means
from stvs_learn.models.modes import Modes, fit_modes, same_gaps, span_ends
from stvs_learn.models.sources import Source
from stvs_learn.training.fitting import spec_for

NOISE_LEVELS = np.array([0.0005, 0.002, 0.006])


def modes_of(windows, count=8):
    ends = span_ends(100, windows.shape[1] - 1)
    return fit_modes(windows, ends, np.diff(ends, prepend=-1) ** 0.25, count, NOISE_LEVELS)


def fitted(modes, windows):
    present = np.isfinite(windows[0])
    return modes.fit(modes.span_means(windows, present), present)


def rule_of_three_looks(alarm):
    return Rule.of(3, 0.99, 0.99, 0.001, 1)._replace(alarm=alarm)


def random_paths(seed, runs=200, frames=6):
    return np.random.default_rng(seed).dirichlet([0.08] * 3, (runs, frames))


def test_the_rule_waits_until_it_is_sure_and_errs_towards_alarm():
    unsure, stable, doubtful = [0.2, 0.5, 0.3], [0.001, 0.999, 0], [0.15, 0.05, 0.8]
    paths = np.array([[unsure, stable, unsure], [unsure, unsure, doubtful], [[1, 0, 0], stable, stable]])
    labels, frames = rule_of_three_looks(0.3).follow(paths)
    assert labels.tolist() == [Label.STABLE, Label.FIDVR, Label.UNSTABLE]
    assert frames.tolist() == [1, 2, 0]
    assert rule_of_three_looks(0.1).follow(paths)[0][1] == Label.UNSTABLE
    assert rule_of_three_looks(0.0005).follow(paths)[1][0] == 2


def test_an_early_safe_verdict_allows_less_danger_than_doubt():
    risky, merely_unsure = [0.005, 0.995, 0], [0.0005, 0.991, 0.0085]
    assert rule_of_three_looks(0.3).follow(np.array([[risky, merely_unsure, risky]]))[1] == 1


def test_doubt_that_lasts_is_accepted_sooner_than_the_window_ends():
    waits = np.geomspace(0.01, 2, 12)
    steady = np.tile([[[0.0001, 0.9, 0.0999]], [[0.0001, 0.999, 0.0009]], [[0.12, 0.88, 0]]], (1, 12, 1))
    _, looks = Rule.allowing(0.02, waits)._replace(alarm=0.1).follow(steady)
    assert looks[1] == 0 < looks[0] < looks[2] == 11


def test_pooling_keeps_a_danger_that_one_member_sees():
    members = [
        Outputs(np.log([chances]) + shift, np.zeros((1, 1)), np.array([shift]), np.zeros((1, 1)))
        for shift, chances in enumerate([[1e-6, 0.5, 0.5], [0.6, 0.2, 0.2]])
    ]
    np.testing.assert_allclose(softmax(pooled(members).logits), [[0.3, 0.35, 0.35]], atol=1e-5)
    assert pooled(members).severity == 0.5


@given(
    st.integers(0, 1000),
    st.floats(0, stopping.HIGHEST_ALARM),
    st.sampled_from(stopping.DOUBTS),
    st.integers(0, 5),
)
def test_a_run_is_missed_exactly_when_the_alarm_is_above_its_level(seed, alarm, doubt, first_safe_look):
    paths, rule = random_paths(seed), Rule.allowing(doubt, np.geomspace(0.01, 2, 6))
    rule = rule.safe_only_at(np.arange(6) >= first_safe_look)._replace(alarm=alarm)
    labels, looks = rule.follow(paths)
    np.testing.assert_array_equal(labels != Label.UNSTABLE, rule.miss_levels(paths) < alarm)
    assert (looks[labels != Label.UNSTABLE] >= first_safe_look).all()


@pytest.mark.parametrize(("runs", "tolerance"), [(598, 0.005), (5000, 0.005), (300, 0.05), (40, 0.005)])
def test_the_bound_fails_no_more_often_than_promised(runs, tolerance):
    # With uniform levels, the true share of misses is the alarm level itself.
    draws = np.random.default_rng(0).random((1000, runs))
    true_misses = np.array([stopping.alarm_level(levels, tolerance) for levels in draws])
    failures = np.mean(true_misses > stopping.miss_bound(runs, tolerance))
    assert 0.01 < failures < stopping.RISK + 0.02


def test_too_few_runs_give_a_weaker_bound():
    assert stopping.runs_needed(0.005) == 598
    assert stopping.miss_bound(598, 0.005) == 0.005 < stopping.miss_bound(597, 0.005)
    assert stopping.miss_bound(0, 0.005) == 1
    assert stopping.alarm_level(np.empty(0), 0.005) == stopping.HIGHEST_ALARM


def test_held_out_runs_are_not_learnt_from(runs):
    parts = split(read_labelled_runs([runs], spec_for([runs], "adaptive")), 0)
    held = hold_out(parts.training, parts.validation, 0.005, np.random.default_rng(0))
    scenarios = np.concatenate([np.unique(part.table.scenario) for part in (*held, parts.test)])
    assert len(set(scenarios)) == len(scenarios)
    assert (held.calibration.labels == Label.UNSTABLE).all()
    assert len(held.calibration) > np.sum(parts.validation.labels == Label.UNSTABLE)


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    chances = rng.dirichlet([0.5] * 3, 20_000)
    truth = rng.multinomial(1, chances).argmax(axis=1)
    assert fit_temperature(3 * np.log(chances), truth) == pytest.approx(3, rel=0.05)
    sharpened = chances**3 / (chances**3).sum(axis=1, keepdims=True)
    assert calibration_error(chances, truth) < 0.01 < 0.05 < calibration_error(sharpened, truth)


@given(st.integers(0, 1000), st.floats(0, 0.7), st.integers(2, 4), st.sampled_from(list(NOISE_LEVELS)))
def test_amplitudes_are_the_gaussian_posterior_given_the_values_present(seed, share, rows, noise):
    rng = np.random.default_rng(seed)
    shapes = rng.normal(0, 0.05, (4, 6, 3)).astype(np.float32)  # so few rows that each is a span
    window = 1 + shapes @ rng.normal(size=3) + rng.normal(0, noise, (4, 6))
    present = (rng.random((4, 6)) >= share) & (np.arange(4) < rows)[:, np.newaxis]
    present[0, 0] = True
    arrays = {"centre": np.ones((4, 6)), "modes": shapes, "span_ends": np.arange(4), "span_gains": np.ones(4)}
    modes = Modes(arrays | {"noise_levels": NOISE_LEVELS})
    (amplitudes,), (chosen,), _ = fitted(modes, np.where(present, window, np.nan)[np.newaxis, :rows])

    design, offsets = shapes[present].astype(float), window[present] - 1
    covariances = [design @ design.T + level**2 * np.eye(len(design)) for level in NOISE_LEVELS]
    likelihoods = [multivariate_normal(cov=covariance).logpdf(offsets) for covariance in covariances]
    assert likelihoods[chosen] > max(likelihoods) - 2  # the search stops at a level that fits
    expected = design.T @ np.linalg.solve(covariances[chosen], offsets)
    np.testing.assert_allclose(amplitudes, expected, atol=2e-3)
    left = np.eye(3) - design.T @ np.linalg.solve(covariances[chosen], design)
    np.testing.assert_allclose(modes.uncertainty(present[:rows], chosen), left, atol=1e-5)


@given(st.lists(st.tuples(st.integers(2, 9), st.booleans()), min_size=2, max_size=6))
def test_a_description_does_not_depend_on_earlier_ones(requests):
    windows = np.random.default_rng(0).normal(1, 0.05, (30, 9, 2)).astype(np.float32)
    arrays = modes_of(windows)
    used = Modes(arrays)
    for rows, loses_a_row in requests:
        seen = windows[:3, :rows].copy()
        seen[:, 0] = np.nan if loses_a_row else seen[:, 0]
        np.testing.assert_array_equal(fitted(used, seen).amplitudes, fitted(Modes(arrays), seen).amplitudes)


def test_gaps_inside_a_span_do_not_bias_a_ramp():
    slopes = np.random.default_rng(0).normal(0, 0.2, (100, 1, 2))
    windows = (1 + slopes * np.linspace(0, 1, 51)[:, np.newaxis]).astype(np.float32)
    modes = Modes(modes_of(windows, 2))
    holed = np.where(np.random.default_rng(1).random((51, 2)) < 0.6, np.nan, windows)
    np.testing.assert_allclose(fitted(modes, holed).amplitudes, fitted(modes, windows).amplitudes, atol=1e-3)
    assert [group.tolist() for group in same_gaps(np.stack([holed[0], windows[0], holed[1]]))] == [
        [0, 2],
        [1],
    ]


@pytest.mark.parametrize(("rate", "noise"), [(100, 0), (30, 0), (30, 0.01)])
def test_the_shortcut_of_training_gives_the_means_of_measured_windows(runs, rate, noise):
    spec, rng = spec_for([runs], "adaptive", window=0.5), np.random.default_rng(0)
    labelled, source = read_labelled_runs([runs], spec), Source(rate, Measurement(noise=noise))
    modes = Modes(modes_of(labelled.windows(spec, 0)))
    quick, present = measured_means(labelled, spec, source, modes, rng.random((41, 4)) > 0.3, rng)
    clean, noisy = (
        modes.span_means(each.windows(labelled, spec, 40, rng), present)
        for each in (Source(rate, Measurement()), source)
    )
    spread = (noisy - clean).std(axis=0)
    np.testing.assert_allclose((quick - clean).std(axis=0), spread, rtol=0.25, atol=1e-5)
    assert (np.abs((quick - clean).mean(axis=0)) < 0.25 * spread + 1e-5).all()
