"""Asking the model about one fault: cut its window, and ask at each frame until the model commits."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from stvs_learn.models.verdict import Verdict
from stvs_learn.online.assessment.detector import Event
from stvs_learn.online.assessment.recent_frames import RecentFrames
from stvs_learn.windows import cut_window

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

_ON_TIME = 0.02  # of a frame: a timestamp that is rounded down by less still counts as that frame's


class Prediction:
    """For a cleared `event`, on a source of `rate` frames a second. The buses at `gaps` are left out."""

    def __init__(self, model: Model, rate: float, event: Event, gaps: np.ndarray) -> None:
        assert event.cleared_at is not None
        self._model, self._rate, self._gaps = model, rate, gaps
        self._cleared_at, self._prefault = event.cleared_at, event.prefault
        self._frames_judged = 0
        self.window = np.empty((0, len(model.buses)), np.float32)  # the rows that the verdict rests on
        self.used_until = event.cleared_at  # s
        self.cut_short = False  # whether the verdict needed frames that never came

    def advance(self, history: RecentFrames, now: float, ended: bool) -> Verdict | None:
        """The verdict, if the frames up to `now` complete it. There always is one if the source has `ended`."""
        model = self._model
        arrived = min(model.frames, 1 + int((now - self._cleared_at) * model.rate + _ON_TIME))
        if arrived == self._frames_judged and not ended:
            return None
        last = model.frames if ended else arrived
        window = self._cut(history, now, last)
        for frames in range(self._frames_judged + 1, last + 1):
            if verdict := model.judge(window[: 1 + frames]):
                self.window, self.cut_short = window[: 1 + frames], frames > arrived
                self.used_until = self._cleared_at + (frames - 1) / model.rate
                # Between two frames of a slower source, the window has drawn on the later one.
                drawn_on = np.ceil((frames - 1) / model.rate * self._rate - _ON_TIME) / self._rate
                return replace(verdict, decided_after=max(verdict.decided_after, drawn_on))
        self._frames_judged = arrived
        return None

    def _cut(self, history: RecentFrames, now: float, count: int) -> np.ndarray:
        frames = slice(history.index_at(self._cleared_at), history.index_at(now) + 1)
        time, voltage = history.time[frames], history.voltage[frames]
        # A row of NaN in each hole keeps the window from being interpolated across it.
        holes = np.flatnonzero(np.diff(time) > 1.5 / min(self._rate, self._model.rate)) + 1
        if len(holes):
            time = np.insert(time, holes, (time[holes - 1] + time[holes]) / 2)
            voltage = np.insert(voltage, holes, np.nan, axis=0)
        window = cut_window(time, voltage, self._cleared_at, self._prefault, self._model.rate, count)
        window[:, self._gaps] = np.nan
        return window
