"""From whatever values of a window have arrived to a description of fixed size.

A window is modelled as centre + Σ amplitude × mode + noise, with independent unit-normal amplitudes, as in
probabilistic principal components. The amplitudes are fitted to the values that are present, by regularised
least squares. A lost PMU, a gap and a frame that is still to come are all just equations that are left out.
To keep the equations few, each is the mean of one bus over a *span* of frames.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

MODE_ARRAYS = "centre", "modes", "span_ends", "span_gains", "noise_levels"
_KEPT_PATTERNS = 56  # of gaps, whose equations are reused: about 0.4 MB each


def span_ends(rate: float, frames: int) -> np.ndarray:
    """The last row of each span. The pre-fault row is a span, and the others grow, ten to a decade of time."""
    ends = np.round(rate * 10 ** (np.arange(-20, 8) / 10)).astype(int)
    return np.unique([0, *ends[1.1 * ends < frames], frames])


def fit_modes(
    windows: np.ndarray, ends: np.ndarray, gains: np.ndarray, count: int, noise_levels: np.ndarray
) -> dict[str, np.ndarray]:
    """The MODE_ARRAYS of whole `windows`, with at most `count` modes.

    `gains` weigh the mean of each span, and `noise_levels` (pu) are the deviations of such a weighted mean.
    """
    from sklearn.utils.extmath import randomized_svd  # a verdict need not wait for its import

    centre, sizes = np.median(windows, axis=0), np.diff(ends, prepend=-1)
    offsets = windows - centre
    means = np.add.reduceat(offsets, ends - sizes + 1, axis=1) * (gains / sizes)[:, np.newaxis]
    means = means.reshape(len(windows), -1).astype(np.float32)
    # Collapses are wild, and would take most of the modes from the runs that are hard to tell apart.
    lengths = np.linalg.norm(means, axis=1, keepdims=True) + 1e-9
    shares = np.minimum(np.quantile(lengths, 0.6) / lengths, 1)
    mixes, _, _ = randomized_svd(
        shares * means, min(count, *means.shape), n_iter=3, power_iteration_normalizer="QR", random_state=0
    )
    modes = offsets.reshape(len(windows), -1).T @ (shares * mixes) / len(windows) ** 0.5
    arrays = centre, modes.reshape(*centre.shape, -1).astype(np.float32), ends, gains, noise_levels
    return dict(zip(MODE_ARRAYS, arrays, strict=True))


class Fit(NamedTuple):
    amplitudes: np.ndarray  # (window, mode)
    level: np.ndarray  # the index of each window's likeliest noise level
    misfit: np.ndarray  # the log of its mean squared Mahalanobis distance, at that level


class _Equations(NamedTuple):
    designs: tuple[np.ndarray, ...]  # (bus, mode) for each span
    gram: np.ndarray
    used: int  # those that have a value


class Modes:
    """Its methods take windows that have the same gaps, and `present` (rows so far, bus) tells which."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.centre, self.shapes, self.ends, self._gains, self.noise_levels = (
            arrays[name] for name in MODE_ARRAYS
        )
        self.count = self.shapes.shape[2]
        self._sizes = np.diff(self.ends, prepend=-1)
        self.span_of_row = np.repeat(np.arange(len(self.ends)), self._sizes)
        self._starts = self.ends - self._sizes + 1
        self._equations = lru_cache(_KEPT_PATTERNS)(self._extend_equations)

    def weights(self, present: np.ndarray) -> np.ndarray:
        """Each value's weight in its span's mean, times the root of the share of the span that is present."""
        span = self.span_of_row[: len(present)]
        counts = np.add.reduceat(present, self._starts[: span[-1] + 1], dtype=np.intp).clip(min=1)
        scale = (self._gains / np.sqrt(self._sizes))[: len(counts), np.newaxis] / np.sqrt(counts)
        return present * scale.astype(np.float32)[span]

    def span_means(self, windows: np.ndarray, present: np.ndarray) -> np.ndarray:
        """(window, span, bus): the weighted means of the windows' offsets from the centre."""
        offsets = np.where(present, windows - self.centre[: len(present)], 0) * self.weights(present)
        return np.add.reduceat(offsets, self._starts[self._starts < len(present)], axis=1)

    def fit(self, means: np.ndarray, present: np.ndarray) -> Fit:
        """The amplitudes that best explain the `span_means`."""
        designs, gram, used = self._equations(present.tobytes())
        observed = means.reshape(len(means), -1).astype(float)
        projected, energy = observed @ np.concatenate(designs), np.einsum("we,we->w", observed, observed)
        fit = Fit(np.zeros((len(means), self.count)), np.zeros(len(means), int), np.zeros(len(means)))
        least_cost, trying = np.full(len(means), np.inf), np.arange(len(means))
        for index, variance in enumerate(self.noise_levels**2):
            factor = _cholesky(gram, variance)
            half = blas.dtrsm(1.0, factor, projected[trying].T, lower=True)
            distance = (energy[trying] - np.einsum("mw,mw->w", half, half)).clip(min=0) / variance
            volume = 2 * np.log(factor.diagonal()).sum() + (used - self.count) * np.log(variance)
            better = distance + volume < least_cost[trying]  # −2 log likelihood, but for a constant
            won = trying[better]
            fit.amplitudes[won] = blas.dtrsm(1.0, factor, half[:, better], lower=True, trans_a=True).T
            fit.level[won], least_cost[won] = index, distance[better] + volume
            fit.misfit[won] = np.log((distance[better] + 1) / (used + 1))
            if not len(trying := trying[distance > used]):  # the others need no more noise
                break
        return fit

    def span_voltages(
        self, means: np.ndarray, present: np.ndarray, amplitudes: np.ndarray, spans: np.ndarray
    ) -> np.ndarray:
        """(window, span, bus) in pu: the mean voltages of some `spans`. The modes supply those with no value."""
        starts = self._starts[: means.shape[1]]
        weights = self.weights(present)
        totals, centres = (
            np.add.reduceat(weights * each, starts)[spans] for each in (1, self.centre[: len(present)])
        )
        voltages = (means[:, spans] + centres) / totals.clip(min=1e-9)
        span, bus = np.nonzero(totals == 0)
        middles = self.ends[spans[span]] - self._sizes[spans[span]] // 2
        voltages[:, span, bus] = self.centre[middles, bus] + amplitudes @ self.shapes[middles, bus].T
        return voltages

    def uncertainty(self, present: np.ndarray, level: int) -> np.ndarray:
        """The covariance (mode, mode) of the error in the amplitudes that `fit` gives at a noise level."""
        variance = self.noise_levels[level] ** 2
        root, _ = lapack.dtrtri(_cholesky(self._equations(present.tobytes()).gram, variance), lower=True)
        return variance * root.T @ root

    def _extend_equations(self, pattern: bytes) -> _Equations:
        """The equations of the earlier spans, which a stream has just used, and those of the last one."""
        present = np.frombuffer(pattern, bool).reshape(-1, self.centre.shape[1])
        span = self.span_of_row[len(present) - 1]
        rows = slice(self._starts[span], len(present))
        earlier = self._equations(present[: rows.start].tobytes()) if span else _Equations((), np.zeros(1), 0)
        counts = present[rows].sum(axis=0)
        weights = present[rows] * (self._gains[span] / np.sqrt(counts.clip(min=1) * self._sizes[span]))
        design = np.einsum("rb,rbm->bm", weights.astype(np.float32), self.shapes[rows]).astype(float)
        gram = earlier.gram + design.T @ design
        return _Equations((*earlier.designs, design), gram, earlier.used + int(np.sum(weights.any(axis=0))))


def _cholesky(gram: np.ndarray, variance: float) -> np.ndarray:
    normal = gram.copy()
    normal.flat[:: len(gram) + 1] += variance
    return lapack.dpotrf(normal.T, lower=True, overwrite_a=True)[0]


def same_gaps(windows: np.ndarray) -> Iterator[np.ndarray]:
    """The indices of `windows`, in groups that `Modes` can take at once."""
    groups: dict[bytes, list[int]] = {}
    for index, present in enumerate(np.isfinite(windows)):
        groups.setdefault(present.tobytes(), []).append(index)
    return map(np.array, groups.values())
