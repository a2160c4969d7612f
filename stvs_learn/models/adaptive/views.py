"""Training windows as the network sees them: cut short, and measured and degraded at random."""

import math
from typing import NamedTuple

import numpy as np

from stvs_learn.data.labelled_runs import LabelledRuns
from stvs_learn.data.measurement import margin, measure
from stvs_learn.data.spec import ModelSpec
from stvs_learn.models.adaptive.features import describe
from stvs_learn.models.modes import Modes
from stvs_learn.models.sources import Source
from stvs_sim.dataset import VOLTAGE_RESOLUTION

LEAST_NOISE, MOST_NOISE = 0.003, 0.02  # pu
MOST_GAPS = 0.75
# How often each is drawn, independently of the others.
_FEED, _NOISE, _LOST_BUSES, _GAPS, _LOST_FRAMES = 0.3, 0.22, 0.18, 0.07, 0.04
CUTS = 3  # views of a measured window
_GROUP = (32, 400)  # the fewest and the most runs that share a condition, and so its linear algebra


class Views(NamedTuple):
    features: np.ndarray
    level: np.ndarray  # of noise
    run: np.ndarray  # the place of each view's run


def random_views(
    runs: LabelledRuns, spec: ModelSpec, sources: list[Source], modes: Modes, rng: np.random.Generator
) -> Views:
    """A few views of each run, from random sources, with random gaps, and up to the ends of random spans."""
    size = np.clip(len(runs) // 40, *_GROUP)
    parts = []
    for group in np.array_split(np.arange(len(runs)), math.ceil(len(runs) / size)):
        # One cut in each third of the spans.
        spans = 1 + ((np.arange(CUTS) + rng.random(CUTS)) / CUTS * (len(modes.ends) - 1)).astype(int)
        present = ~_random_gaps(1 + modes.ends[spans[-1]], len(spec.buses), rng)
        source = _random_source(sources, rng)
        means, present = measured_means(runs[group], spec, source, modes, present, rng)
        for span in spans:
            parts.append((*describe(modes, means[:, : 1 + span], present[: 1 + modes.ends[span]]), group))
    return Views(*map(np.concatenate, zip(*parts, strict=True)))


def measured_means(
    runs: LabelledRuns,
    spec: ModelSpec,
    source: Source,
    modes: Modes,
    present: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The `Modes.span_means` of windows from `source`, and what is then `present`.

    Measuring, resampling and averaging are all linear. So they are done to a unit impulse at each sample, and
    one matrix then takes a group of runs to their means, several times faster than cutting their windows.
    """
    frames, rows, prefault = len(present) - 1, runs.table.row.values, runs.table.prefault_voltage.values
    reported = source.reported(spec.rate, frames)
    times = runs.times[runs.times < reported / source.rate + margin(source.rate)]
    impulses = np.eye(1 + len(times), dtype=np.float32)[np.newaxis]
    seed = rng.integers(2**32)
    response, noise_alone = (
        measure(
            times,
            each[:, 1:],
            each[:, 0],
            source.rate,
            reported,
            source.measurement,
            np.random.default_rng(seed),
        )
        for each in (impulses, 0 * impulses)
    )
    response = source.resample(response - noise_alone, spec.rate, frames)[0]
    present = present & np.isfinite(response[:, :1])  # a slow source's last frames can lie beyond `runs`
    in_span = modes.span_of_row[: 1 + frames] == np.arange(modes.span_of_row[frames] + 1)[:, np.newaxis]
    averaging = in_span * modes.weights(present).T[:, np.newaxis]  # (bus, span, row)
    response = averaging @ np.nan_to_num(response)
    samples = np.ascontiguousarray(runs.spans[rows, : len(times)].transpose(2, 1, 0)).astype(np.float32)
    means = (response[..., 1:] * np.float32(VOLTAGE_RESOLUTION)) @ samples + response[..., :1] * prefault.T[
        :, np.newaxis
    ]
    if source.least_noise:
        errors = np.eye(1 + reported, dtype=np.float32)[np.newaxis]
        spread = (averaging @ source.resample(errors, spec.rate, frames)[0]).astype(float)
        root = np.linalg.cholesky(spread @ spread.mT + 1e-9 * np.eye(len(in_span))) * source.least_noise
        means += root.astype(np.float32) @ rng.standard_normal(means.shape, np.float32)
    return means.T + modes.span_means(np.zeros((1, *present.shape), np.float32), present), present


def _random_source(sources: list[Source], rng: np.random.Generator) -> Source:
    own, *feeds = sources
    source = feeds[rng.integers(len(feeds))] if rng.random() < _FEED else own.purest
    return source.with_noise(
        np.exp(rng.uniform(*np.log([LEAST_NOISE, MOST_NOISE]))) * (rng.random() < _NOISE)
    )


def _random_gaps(rows: int, buses: int, rng: np.random.Generator) -> np.ndarray:
    """Which values of a window are lost: whole buses, single values and whole frames."""
    lost = np.zeros((rows, buses), bool)
    if rng.random() < _LOST_BUSES:
        lost[:, rng.permutation(buses)[rng.integers(1, buses + 1) :]] = True
    if rng.random() < _GAPS:
        lost |= rng.random(lost.shape) < rng.uniform(0, MOST_GAPS)
    if rng.random() < _LOST_FRAMES:
        lost[1:][rng.random(rows - 1) < rng.uniform(0, MOST_GAPS)] = True
    return lost
