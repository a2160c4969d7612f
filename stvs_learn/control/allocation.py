"""The least shedding that lifts some voltages by given amounts."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

FIRM = 5e4  # a penalty that leaves a need unmet only if it is out of reach


def least_shedding(
    effect: np.ndarray,
    need: np.ndarray,
    demand: np.ndarray,
    limits: tuple[np.ndarray, np.ndarray],
    spread: float,
    groups: ArrayLike = 0,
    penalties: ArrayLike = (FIRM,),
) -> np.ndarray:
    """Shares within `limits`, with `effect` (row, load) @ shares >= `need` as far as that pays.

    A share s of a load costs its part of all the demand, times s + `spread` s^2 / 2. Each row belongs to one of
    the `groups`, whose worst miss t costs its penalty times t^2 / 2. That makes it a least-distance problem, which
    non-negative least squares solves (Lawson and Hanson).
    """
    (low, high), count, root = limits, len(demand), np.sqrt(demand / demand.sum())
    give = np.sqrt(spread / np.asarray(penalties))
    rows = np.zeros((len(need) + 2 * count, count + len(give) + 1))
    rows[:, :count] = np.vstack([effect, np.eye(count), -np.eye(count)])
    rows[:, -1] = np.concatenate([need, low, -high]) * spread + rows[:, :count].sum(axis=1)
    rows[:, :count] /= root
    rows[np.arange(len(need)), count + np.asarray(groups)] = give[np.asarray(groups)]
    rows /= np.linalg.norm(rows[:, :-1], axis=1, keepdims=True)
    goal = np.eye(rows.shape[1])[-1]
    residual = rows.T @ nnls(rows.T, goal, maxiter=30 * len(rows))[0] - goal
    return np.clip((-residual[:count] / residual[-1] / root - 1) / spread, low, high)
