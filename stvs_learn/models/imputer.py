"""Filling a window's gaps from its nearest neighbours among the training windows."""

import numpy as np

NEIGHBOURS = 5


class NeighbourImputer:
    """k-nearest-neighbour imputation, with distances taken over the values that are present.

    With `anchored=False` this gives what scikit-learn's KNNImputer gives. That class looks for neighbours
    once for each missing value, which takes far longer than a verdict may. Our donors have no gaps, so
    one search serves a whole window.
    """

    def __init__(self, donors: np.ndarray, anchored: bool = True) -> None:
        self._anchored = anchored
        self._donors = donors
        self._centre = donors.mean(axis=0)  # keeps float32 distances accurate
        self._offsets = (donors - self._centre).reshape(len(donors), -1).T.copy()  # (value, donor)
        self._lengths = np.sum(self._offsets**2, axis=0)

    def fill(self, windows: np.ndarray) -> np.ndarray:
        """`windows` (window, row, bus) without gaps."""
        gappy = ~np.isfinite(windows).all(axis=(1, 2))
        if not gappy.any():
            return windows
        present = np.isfinite(windows[gappy])
        partial = np.where(present, windows[gappy], self._centre)
        estimate = self._donors[self._neighbours(partial, present)].mean(axis=1)
        if self._anchored:
            estimate[:, 1:] += _bridge(partial[:, 1:] - estimate[:, 1:], present[:, 1:])
        filled = windows.copy()
        filled[gappy] = np.where(present, partial, estimate)
        return filled

    def _neighbours(self, partial: np.ndarray, present: np.ndarray) -> np.ndarray:
        known = (partial - self._centre).reshape(len(partial), -1)
        missing = ~present.reshape(known.shape)
        gaps = missing.any(axis=0)
        lengths = self._lengths - missing[:, gaps].astype(np.float32) @ self._offsets[gaps] ** 2
        distance = lengths - 2 * known @ self._offsets  # less a term that no donor changes
        count = min(NEIGHBOURS, len(self._donors))
        return np.argpartition(distance, count - 1, axis=1)[:, :count]


def _bridge(residual: np.ndarray, present: np.ndarray) -> np.ndarray:
    """`residual` (window, frame, bus) carried across each gap in time, so that a filling meets its edges."""
    frames = residual.shape[1]
    frame = np.arange(frames)[:, np.newaxis]
    before = np.maximum.accumulate(np.where(present, frame, -1), axis=1)
    after = np.minimum.accumulate(np.where(present, frame, frames)[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after == frames, before, after)
    residual = np.where(present, residual, 0)
    left, right = (np.take_along_axis(residual, edge.clip(0, frames - 1), 1) for edge in (before, after))
    return left + (right - left) * (frame - before) / np.maximum(after - before, 1)
