"""The one path from frames to verdicts: find each fault, cut its window, and ask the model at each frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.verdict import Verdict
from stvs_learn.online import doubts
from stvs_learn.online.detector import MAX_FAULT_DURATION, Detector, Event
from stvs_learn.online.history import RecentFrames, in_blocks
from stvs_learn.online.recordings import Recording
from stvs_learn.windows import cut_window

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

_MARGIN = 0.5  # s of frames kept beyond the longest fault and window, to draw the level before the fault
_ON_TIME = 0.02  # of a frame: a timestamp that is rounded down by less still counts as that frame's


@dataclass(frozen=True)
class Assessment:
    event: Event
    buses: tuple[int, ...]
    verdict: Verdict | None  # None if the fault was not seen to clear
    reason: str  # why it cannot be trusted; empty when it can

    @property
    def reliable(self) -> bool:
        return not self.reason

    @property
    def label(self) -> str | None:
        return CLASS_NAMES[self.verdict.label] if self.verdict else None

    @property
    def decided_after(self) -> float | None:
        """Seconds of post-fault data used, by the model or to confirm the clearing."""
        if self.verdict is None or self.event.cleared_at is None or self.event.ended_at is None:
            return None
        return max(self.verdict.decided_after, self.event.ended_at - self.event.cleared_at)

    def as_record(self, start: datetime | None = None) -> dict[str, Any]:
        """The JSON line's content. `start` is the date of the source's first frame, if it has one."""
        event, verdict = self.event, self.verdict
        deepest = int(np.nanargmin(event.lowest))
        record = {
            "started_at": _rounded(event.started_at),
            "cleared_at": _rounded(event.cleared_at),
            "label": self.label,
            "probabilities": verdict
            and dict(zip(CLASS_NAMES, map(_rounded, verdict.probabilities), strict=True)),
            "decided_after": _rounded(self.decided_after),
            "reliable": self.reliable,
            **({} if self.reliable else {"reason": self.reason}),
            "lowest_voltage": round(float(event.lowest[deepest]), 4),
            "lowest_bus": self.buses[deepest],
        }
        if start:
            record["timestamp"] = (start + timedelta(seconds=event.started_at)).isoformat(
                timespec="milliseconds"
            )
        return record | dict(verdict.extras if verdict else {})


@dataclass
class _Open:
    event: Event
    frames_judged: int = 0
    next_fault_at: float = np.inf


class Assessor:
    """Give it per-unit frames (time, bus) in the model's bus order, singly or in blocks, at rising times.

    `rate` is the source's frames a second, and `other_buses` are those that it has beyond the model's.
    """

    def __init__(self, model: "Model", rate: float, other_buses: Sequence[int] = ()) -> None:
        self._model, self._rate = model.for_feed(rate), rate
        self._source_doubt = doubts.about_source(model, rate, other_buses)
        self._detector = Detector(len(model.buses))
        self.history = RecentFrames(MAX_FAULT_DURATION + model.window + _MARGIN, len(model.buses))
        self._open: list[_Open] = []

    @property
    def busy(self) -> bool:
        """Whether an event awaits its verdict."""
        return bool(self._open)

    def push(self, time: np.ndarray, voltage: np.ndarray) -> list[Assessment]:
        """The verdicts that these frames complete."""
        self.history.extend(time, voltage)
        for event in self._detector.push(time, voltage):
            if self._open:
                self._open[-1].next_fault_at = event.started_at
            self._open.append(_Open(event))
        return list(self._settle(time[-1], ended=False)) if self._open else []

    def finish(self) -> list[Assessment]:
        """Verdicts, on the frames so far, for the events still open when the source ends or breaks."""
        self._detector.finish()
        return list(self._settle(self.history.time[-1], ended=True)) if self._open else []

    def _settle(self, now: float, ended: bool) -> Iterator[Assessment]:
        while self._open and (assessment := self._assess(self._open[0], now, ended)):
            del self._open[0]
            yield assessment

    def _assess(self, pending: _Open, now: float, ended: bool) -> Assessment | None:
        model, event = self._model, pending.event
        if event.ended_at is None:
            return None
        if event.cleared_at is None:
            waited = event.ended_at - event.started_at
            return Assessment(event, model.buses, None, f"the fault was not seen to clear in {waited:.2f} s")
        arrived = min(model.frames, 1 + int((now - event.cleared_at) * model.rate + _ON_TIME))
        if arrived == pending.frames_judged and not ended:
            return None
        window = self._window(event)
        for frames in range(pending.frames_judged + 1, (model.frames if ended else arrived) + 1):
            if verdict := model.judge(window[: 1 + frames]):
                used_until = event.cleared_at + (frames - 1) / model.rate
                # Between two frames of a slower source, the window has drawn on the later one.
                drawn_on = np.ceil((frames - 1) / model.rate * self._rate - _ON_TIME) / self._rate
                verdict = replace(verdict, decided_after=max(verdict.decided_after, drawn_on))
                reasons = [
                    self._source_doubt,
                    f"the source ended {now - event.cleared_at:.2f} s after clearing"
                    if frames > arrived
                    else "",
                    "another fault began within the window" if pending.next_fault_at <= used_until else "",
                    *doubts.about_event(model, event, self.history, self._rate, used_until),
                    verdict.reason,
                ]
                return Assessment(event, model.buses, verdict, "; ".join(filter(None, reasons)))
        pending.frames_judged = arrived
        return None

    def _window(self, event: Event) -> np.ndarray:
        assert event.cleared_at is not None
        model, history = self._model, self.history
        frames = slice(
            history.index_at(event.cleared_at), history.index_at(event.cleared_at + model.window) + 2
        )
        time, voltage = history.time[frames], history.voltage[frames]
        # A row of NaN in each hole keeps the window from being interpolated across it.
        holes = np.flatnonzero(np.diff(time) > 1.5 / min(self._rate, model.rate)) + 1
        if len(holes):
            time = np.insert(time, holes, (time[holes - 1] + time[holes]) / 2)
            voltage = np.insert(voltage, holes, np.nan, axis=0)
        return cut_window(time, voltage, event.cleared_at, event.prefault, model.rate, model.frames)


def assess_recording(model: "Model", recording: Recording) -> Iterator[Assessment]:
    """A verdict for each event in `recording`, in order of time."""
    recording = recording.select(model.buses)
    assessor = Assessor(model, recording.rate, recording.other_buses)
    for block in in_blocks(recording.time, recording.voltage):
        yield from assessor.push(*block)
    yield from assessor.finish()


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(float(number), 6)
