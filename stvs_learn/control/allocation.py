"""The least shedding that lifts some voltages by given amounts."""

import numpy as np
from scipy.optimize import nnls

_SHORTFALL_COST = 5e4  # missing by t pu costs this times t^2 / 2, in units of all the demand


def least_shedding(
    effect: np.ndarray, need: np.ndarray, demand: np.ndarray, low: np.ndarray, high: np.ndarray, spread: float
) -> tuple[np.ndarray, float]:
    """Shares from `low` to `high` with `effect` (row, load) @ shares >= `need`, and the pu that they fall short by.

    A share s of a load costs demand x (s + `spread` s^2 / 2). That makes it a least-distance problem, which
    Lawson and Hanson (Solving Least Squares Problems, chapter 23) reduce to non-negative least squares.
    """
    count, root = len(demand), np.sqrt(demand / demand.sum())
    rows = np.zeros((len(need) + 2 * count, count + 2))
    rows[:, :count] = np.vstack([effect, np.eye(count), -np.eye(count)])
    rows[:, -1] = np.concatenate([need, low, -high]) * spread + rows[:, :count].sum(axis=1)
    rows[:, :count] /= root
    rows[: len(need), count] = np.sqrt(spread / _SHORTFALL_COST)
    rows /= np.linalg.norm(rows[:, :-1], axis=1, keepdims=True)
    goal = np.append(np.zeros(count + 1), 1.0)
    residual = rows.T @ nnls(rows.T, goal, maxiter=30 * len(rows))[0] - goal
    shares = np.clip((-residual[:count] / residual[-1] / root - 1) / spread, low, high)
    return shares, float(np.max(need - effect @ shares, initial=0))
