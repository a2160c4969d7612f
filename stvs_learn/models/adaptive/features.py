"""What the network reads of a window, whatever its length and its gaps."""

import numpy as np

from stvs_learn.models.modes import Modes

RECENT_SPANS = 4
_SOFT_LIMIT = 3.0  # standard deviations: larger amplitudes are compressed
_SAG_SCALE = 0.05  # pu: deeper sags are compressed


def width(modes: Modes) -> int:
    present = np.ones_like(modes.centre[:2], bool)
    return describe(modes, np.zeros((1, *present.shape)), present)[0].shape[1]


def describe(modes: Modes, means: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features (window, width) and the noise levels of windows, from their `Modes.span_means`."""
    fit = modes.fit(means, present)
    progress = (len(present) - 1) / (len(modes.centre) - 1)
    seen = present[1:].mean(axis=0)
    shared = np.r_[np.log(progress) + 2, 3 * progress, 3 * (1 - seen.mean()), 1 - seen]
    columns = (
        _SOFT_LIMIT * np.arcsinh(fit.amplitudes.astype(np.float32) / _SOFT_LIMIT),
        np.broadcast_to(shared, (len(means), len(shared))),
        fit.level[:, np.newaxis] == np.arange(len(modes.noise_levels)),
        fit.misfit[:, np.newaxis],
        *_recent_sags(modes, means, present, fit.amplitudes),
    )
    return np.concatenate(columns, axis=1, dtype=np.float32), fit.level


def _recent_sags(
    modes: Modes, means: np.ndarray, present: np.ndarray, amplitudes: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each bus's latest sag below its pre-fault level, and the deepest and the mean sag of the last spans.

    The amplitudes imply these, but in another way at each frame, which is slow to learn.
    """
    spans = np.r_[0, np.arange(means.shape[1] - RECENT_SPANS, means.shape[1]).clip(min=0)]
    voltage = modes.span_voltages(means, present, amplitudes, spans)
    sags = np.arcsinh((voltage[:, :1] - voltage[:, 1:]) / np.float32(_SAG_SCALE))
    lowest = np.arcsinh((0.9 - voltage[:, 1:].min(axis=2)) / np.float32(_SAG_SCALE))
    return sags[:, -1], sags.max(axis=2), sags.mean(axis=2), lowest
