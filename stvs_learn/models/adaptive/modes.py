"""From whatever values of a window have arrived to a description of fixed size.

A window is modelled as centre + Σ amplitude × mode + noise, with independent unit-normal amplitudes, as in
probabilistic principal components. The amplitudes are fitted to the values that are present, by regularised
least squares. A lost PMU, a gap and a frame that is still to come are all just equations that are left out.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack
from sklearn.utils.extmath import randomized_svd

MOST_MODES = 192
NOISE_LEVELS = np.array([0.0005, 0.002, 0.006])  # pu, of a span's mean: each window gets the likeliest
SPANS = 12  # the frames of a bus are averaged over this many spans of time, to keep the equations few
_SPAN_GROWTH = 2.0  # span j starts at the share (j / SPANS) ** this of the window
_SOFT_LIMIT = 3.0  # standard deviations: larger amplitudes are compressed
KEPT_ROWS = 64  # windows this short and without gaps reuse their factors, which take 1 MB for each length


def fit_modes(windows: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The `centre` (row, bus) and the `modes` (row, bus, mode), in pu, of whole `windows`."""
    span = _span_of_rows(windows.shape[1])
    scale = np.sqrt(np.bincount(span)[span, np.newaxis], dtype=np.float32)  # gives each span the same say
    centre = windows.mean(axis=0)
    rows = ((windows - centre) / scale).reshape(len(windows), -1)
    count = min(MOST_MODES, *rows.shape, (span[-1] + 1) * windows.shape[2])
    _, sizes, shapes = randomized_svd(
        rows, count, n_iter=3, power_iteration_normalizer="QR", random_state=seed
    )
    modes = (shapes.T * sizes / len(rows) ** 0.5).reshape(*centre.shape, count) * scale[..., np.newaxis]
    return {"centre": centre, "modes": modes}


class Columns(NamedTuple):
    """The parts of the features (window, width), in their order."""

    amplitudes: np.ndarray
    context: np.ndarray  # the time so far on two scales, and the share of gaps
    bus_gaps: np.ndarray
    level: np.ndarray  # 1 at the window's noise level
    misfit: np.ndarray


class Modes:
    def __init__(self, centre: np.ndarray, modes: np.ndarray) -> None:
        rows, buses, self.count = modes.shape
        self._centre, self._modes = centre.ravel(), modes.reshape(-1, self.count)
        span = _span_of_rows(rows)
        self._equation = (span[:, np.newaxis] * buses + np.arange(buses)).ravel()  # that each value goes into
        self._span_size = np.bincount(self._equation)
        self._rows = rows
        self._kept_factors: dict[int, list[np.ndarray]] = {}  # by the number of values, then by noise level
        self.prefault_centre, self.prefault_modes = centre[0], modes[0]
        self.width = self.count + buses + len(NOISE_LEVELS) + 4

    def describe(self, windows: np.ndarray) -> np.ndarray:
        """Features (window, width) of `windows` (window, rows so far, bus) that have the same gaps."""
        present = np.isfinite(windows[0])
        amplitudes, level, misfit = self._fit(windows.reshape(len(windows), -1), np.flatnonzero(present))
        progress = (len(present) - 1) / (self._rows - 1)
        seen = present[1:].mean(axis=0)
        shared = np.r_[np.log(progress) + 2, 3 * progress, 3 * (1 - seen.mean()), 1 - seen]
        columns = (
            _SOFT_LIMIT * np.arcsinh(amplitudes / _SOFT_LIMIT),
            np.broadcast_to(shared, (len(windows), len(shared))),
            level[:, np.newaxis] == np.arange(len(NOISE_LEVELS)),
            misfit[:, np.newaxis],
        )
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def columns(self, features: np.ndarray) -> Columns:
        return Columns(*np.split(features, [self.count, self.count + 3, -1 - len(NOISE_LEVELS), -1], axis=1))

    def _fit(self, values: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each window's amplitudes, its noise level, and the log of its mean squared Mahalanobis distance."""
        used, equation, counts = np.unique(self._equation[present], return_inverse=True, return_counts=True)
        # A span's mean, weighted by the root of the share of its frames that are present.
        weights = (1 / np.sqrt(counts * self._span_size[used])).astype(np.float32)[equation]
        means = sparse.csr_array((weights, (equation, present)), (len(used), values.shape[1]))
        design = (means @ self._modes[: values.shape[1]]).astype(float)
        observed = (means @ (values - self._centre[: values.shape[1]]).T).astype(float)
        projected, energy = observed.T @ design, np.einsum("ew,ew->w", observed, observed)
        factors: Iterable[np.ndarray] = _factors(design)
        if len(present) == values.shape[1] <= KEPT_ROWS * len(self.prefault_centre):
            factors = self._kept_factors[len(present)] = self._kept_factors.get(len(present)) or list(factors)
        amplitudes, level = np.empty((len(values), self.count)), np.empty(len(values), int)
        misfit, least_cost = np.empty(len(values)), np.full(len(values), np.inf)
        trying = np.arange(len(values))
        for index, (variance, factor) in enumerate(zip(NOISE_LEVELS**2, factors, strict=True)):
            half = blas.dtrsm(1.0, factor, projected[trying].T, lower=True)
            distance = (energy[trying] - np.einsum("mw,mw->w", half, half)) / variance
            volume = 2 * np.log(factor.diagonal()).sum() + (len(used) - self.count) * np.log(variance)
            better = distance + volume < least_cost[trying]  # −2 log likelihood, but for a constant
            won = trying[better]
            amplitudes[won] = blas.dtrsm(1.0, factor, half[:, better], lower=True, trans_a=True).T
            level[won], least_cost[won] = index, distance[better] + volume
            misfit[won] = np.log((distance[better] + 1) / (len(used) + 1))
            if not len(trying := trying[distance > len(used)]):  # the others need no more noise
                break
        return amplitudes, level, misfit


def _factors(design: np.ndarray) -> Iterator[np.ndarray]:
    """The Cholesky factor of the normal equations at each noise level, computed when it is asked for."""
    gram = design.T @ design
    for variance in NOISE_LEVELS**2:
        normal = gram.copy()
        normal.flat[:: len(gram) + 1] += variance
        yield lapack.dpotrf(normal.T, lower=True, overwrite_a=True, clean=False)[0]


def same_gaps(windows: np.ndarray) -> Iterator[np.ndarray]:
    """The indices of `windows`, in groups that `Modes.describe` can take at once."""
    groups: dict[bytes, list[int]] = {}
    for index, present in enumerate(np.isfinite(windows)):
        groups.setdefault(present.tobytes(), []).append(index)
    return map(np.array, groups.values())


def _span_of_rows(rows: int) -> np.ndarray:
    """The pre-fault row is a span of its own. The spans grow with time, as the voltages move more slowly."""
    starts = np.unique(np.ceil((rows - 1) * (np.arange(SPANS) / SPANS) ** _SPAN_GROWTH))
    return np.searchsorted(starts, np.arange(rows) - 1, "right")
