"""The least shedding that is found to save each event, by trying schedules on copies of it."""

from collections.abc import Sequence

import numpy as np

from stvs_learn.control.allocation import least_shedding
from stvs_learn.control.trials import Trial, replay
from stvs_sim.shedding import ENDED, Episodes

_ORDER_STEPS = (0, 2, 4, 9, 14, 25)  # a schedule's orders are moved forward to these, to be quick to run
_SPANS = (0, 1, 2, 3, 4, 6, 9, 14, 20, 30, 45, 70, 110, 180)  # steps; each bus is a constraint in each span
_PROBE = 0.04  # of a load
_REACHES = (0.08, 0.3)  # of a load: how far a round trusts its slopes
_ROUNDS, _CORRECTIONS = 6, 3
_UNSAVED = 1e6  # MW, for each pu of shortfall and for falling short at all
_AT_A_TIME = 8_000_000  # values of state in one batch


def best_in_hindsight(start: Episodes, rivals: Sequence[Trial]) -> Trial:
    """It is never worse than one of `rivals`, from whose orders it sets out.

    Each round measures every load's effect on every margin, and solves for the least shedding on those slopes.
    """
    size = max(_AT_A_TIME // ((start.grid.simulator.engine.state_size or 1) * len(start.grid.loads)), 1)
    pieces = []
    for first in range(0, len(start), size):
        rows = np.arange(first, min(first + size, len(start)))
        pieces.append(_Search(start.branch(rows), [rival.take(rows) for rival in rivals]).run())
    return Trial(*map(np.concatenate, zip(*pieces, strict=True)))


class _Search:
    def __init__(self, start: Episodes, rivals: list[Trial]) -> None:
        self.start, self.rivals = start, rivals
        self.best = replay(start, np.arange(len(start)), np.zeros_like(rivals[0].orders))

    def run(self) -> Trial:
        open_rows = np.flatnonzero(~self.best.recovered)
        for orders in self._first_guesses(open_rows):
            self._try(open_rows, orders)
        for _ in range(_ROUNDS):
            if not len(open_rows):
                break
            before = _cost(self.best)[open_rows]
            self._improve(open_rows)
            # A saved event goes on while it gains 1%, and an unsaved one while its shortfall falls by a tenth.
            enough = np.where(before < _UNSAVED, 0.01 * before, 0.1 * (before - _UNSAVED))
            open_rows = open_rows[_cost(self.best)[open_rows] < before - enough]
        for rival in self.rivals:
            _keep_better(self.best, np.arange(len(self.start)), rival)
        return self.best

    def _first_guesses(self, rows: np.ndarray) -> list[np.ndarray]:
        guesses = []
        for rival in self.rivals if len(rows) else ():
            if (orders := rival.orders[rows]).any():
                steps = [step for step in _ORDER_STEPS if step < orders.shape[1]]
                gathered, at_once = np.zeros_like(orders), np.zeros_like(orders)
                gathered[:, steps], at_once[:, 0] = np.add.reduceat(orders, steps, axis=1), orders.sum(axis=1)
                guesses += [gathered, at_once, 0.7 * at_once, 0.45 * at_once]
        return guesses

    def _try(self, rows: np.ndarray, orders: np.ndarray) -> Trial:
        trial = replay(self.start, rows, orders)
        _keep_better(self.best, rows, trial)
        return trial

    def _improve(self, rows: np.ndarray) -> None:
        base = self.best.take(rows)
        shares, margins = base.orders.sum(axis=1), _by_span(base)
        events, loads = shares.shape
        timing = base.orders / np.maximum(shares, 1e-9)[:, None]
        timing[:, 0] += shares <= 0
        probes = np.where(shares > 1 - _PROBE, -_PROBE, _PROBE)
        probed = timing[:, None] * (shares[:, None] + np.eye(loads) * probes[:, None])[:, :, None]
        tried = replay(self.start, rows.repeat(loads), probed.reshape(-1, *timing.shape[1:]))
        slopes = (_by_span(tried).reshape(events, loads, -1) - margins[:, None]) / probes[..., None]
        slopes = np.nan_to_num(slopes).transpose(0, 2, 1)
        for reach in _REACHES:
            low, high = np.maximum(shares - reach, 0), np.minimum(shares + reach, 1)
            now, seen = shares.copy(), margins
            for correction in range(_CORRECTIONS):  # each from where the last one landed, on the same slopes
                for event, row in enumerate(rows):
                    near = seen[event] < 0.15
                    effect = slopes[event, near]
                    need = effect @ now[event] - seen[event, near] + 4e-4 * (1 + correction)
                    demand = np.maximum(self.start.demand[row], 1e-3)
                    now[event] = least_shedding(effect, need, demand, (low[event], high[event]), 0.1)
                now[now < 1e-4] = 0
                seen = _by_span(self._try(rows, timing * now[:, None]))


def _by_span(trial: Trial) -> np.ndarray:
    """(event, span and bus): the least margin, or NaN where there is none."""
    spans = [step for step in _SPANS if step < trial.margins.shape[1]]
    margins = np.minimum.reduceat(trial.margins, spans, axis=1).reshape(len(trial.margins), -1)
    return np.where((margins > ENDED) & (margins < np.inf), margins, np.nan)


def _cost(trial: Trial) -> np.ndarray:
    worst = trial.margins.min(axis=2)
    shortfall = np.clip(-worst, 0, 1).max(axis=1) + np.clip(-worst[:, :5], 0, 1).sum(axis=1)
    return np.where(
        trial.recovered, trial.shed, np.where(trial.solved, _UNSAVED * (1 + shortfall), 99 * _UNSAVED)
    )


def _keep_better(best: Trial, rows: np.ndarray, trial: Trial) -> None:
    better = _cost(trial) < _cost(best)[rows]
    for kept, new in zip(best, trial, strict=True):
        kept[rows[better]] = new[better]
