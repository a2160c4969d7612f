"""The one path from frames to verdicts: screen them, find each fault, ask the model, and keep watching."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from stvs_learn.labelling.rule import DEFAULT_RULE, Label
from stvs_learn.models.verdict import Verdict
from stvs_learn.online.assessment import doubts
from stvs_learn.online.assessment.detector import Detector, Event, level_before
from stvs_learn.online.assessment.inputs import Inputs, Notice
from stvs_learn.online.assessment.low_voltage import LowSpell, LowVoltageWatch
from stvs_learn.online.assessment.outcome import DEFAULT_HORIZON, STEP, Outcome, Recovery, is_worse
from stvs_learn.online.assessment.prediction import Prediction
from stvs_learn.online.assessment.recent_frames import in_blocks
from stvs_learn.online.assessment.record import Assessment
from stvs_learn.online.channels.bus_channels import Frames, list_buses
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

log = logging.getLogger(__name__)

_AFTERMATH = 30.0  # s after an event was last heard of, in which a new low voltage is still part of it
_FASTEST_LOOK = 240  # times a second: a block from a faster source is not gone through frame by frame


@dataclass
class _Followed:
    """An event, and what has been said of it."""

    id: int | str
    event: Event
    prefault: np.ndarray  # of each bus's lowest phase, before the first of the faults that overlap
    unbalance: np.ndarray  # (model's bus,), pu from the bus to its lowest phase before the fault
    next_fault_at: float = np.inf
    odd: dict[int, str] = field(default_factory=dict)  # buses at odds with the others
    lone_drop: str = ""
    prediction: Prediction | None = None
    recovery: Recovery | None = None  # once the prediction is out
    said: Label | None = None  # the label that stands
    lines: int = 0
    heard_at: float = np.inf  # s, once it is closed


def log_notice(notice: Notice) -> None:
    what = doubts.about_channels(dict.fromkeys(notice.buses, notice.problem)) or notice.problem
    log.warning(f"warning: at {notice.time:.2f} s, {what}.")


class Assessor:
    """Give it per-unit frames (time, bus), singly or in blocks, at rising times.

    `rate` is the source's frames a second. The frames' columns are `buses`, or else the model's, and
    `other_buses` are those that the source has beyond them. With no model, it only measures.
    `confirm` asks for the final measured line of every event, and not only of those that turn out worse.
    """

    def __init__(
        self,
        model: "Model | None",
        rate: float,
        other_buses: Sequence[int] = (),
        *,
        buses: Sequence[int] | None = None,
        confirm: bool = False,
        ids: Iterator[int | str] | None = None,
        notify: Callable[[Notice], None] = log_notice,
    ) -> None:
        self.buses = tuple(buses or (model.buses if model else ()))
        if not self.buses:
            raise StvsError("with no model, Assessor needs the `buses` of the frames' columns.")
        self._model, self._rate = model and model.for_feed(rate), rate
        self._confirm, self._notify = confirm, notify
        self._ids: Iterator[int | str] = ids or itertools.count(1)
        self._fault_buses = model.buses if model else self.buses
        self._rule = model.spec.rule if model else DEFAULT_RULE
        self._horizon = (model.spec.duration if model else None) or DEFAULT_HORIZON
        if self._rule.settle_time is not None:
            self._horizon = max(self._horizon, self._rule.settle_time + self._rule.final_span)
        self._source_doubt = doubts.about_source(model, rate, (*self.buses, *other_buses)) if model else ""
        self.inputs = Inputs(self.buses, self._fault_buses)
        self._detector = Detector(len(self._fault_buses))
        self.watch = LowVoltageWatch(len(self.buses), self._rule)
        self._open: list[_Followed] = []
        self._latest: _Followed | None = None
        self._reported_spells = np.full(len(self.buses), np.nan)  # when each bus's began

    @property
    def busy(self) -> bool:
        """Whether an event awaits its prediction or its outcome."""
        return bool(self._open)

    def warm_up(self) -> None:
        """Do now whatever would make the first verdict slow."""
        if self._model:
            self._model.warm_up()

    def push(
        self, time: np.ndarray, voltage: np.ndarray, lowest_phase: np.ndarray | None = None
    ) -> list[Assessment]:
        """The lines that these frames complete. `lowest_phase` is like `voltage`, if the source has phases."""
        if voltage.shape != (len(time), len(self.buses)):
            raise StvsError(
                f"frames must be (time, bus) = {(len(time), len(self.buses))}, not {voltage.shape}."
            )
        blocks = in_blocks(time, voltage) if lowest_phase is None else in_blocks(time, voltage, lowest_phase)
        return [assessment for block in blocks for assessment in self._push(*block)]

    def finish(self) -> list[Assessment]:
        """The lines, on the frames so far, of the events still open when the source ends or breaks."""
        self._detector.finish()
        self.inputs.finish()
        self._pass_on_notices()
        lines: list[Assessment] = []
        for spell in self.watch.finish():
            lasted = spell.time - np.nanmin(spell.since)
            brief = f"the source ended {lasted:.1f} s after the voltage became low"
            lines += self._report_spell(spell, brief if lasted < self._rule.final_span else "")
        return lines + list(self._advance(self.inputs.now, ended=True))

    def _push(
        self, time: np.ndarray, voltage: np.ndarray, lowest: np.ndarray | None = None
    ) -> Iterator[Assessment]:
        faults = deque(self._detector.push(time, self.inputs.push(time, voltage, lowest)))
        spells = deque(self.watch.push(self.inputs.lowest))
        self._pass_on_notices()
        if not (faults or spells or self._open):
            return
        # The block is known to its end by now. Going through it in order gives what single frames would.
        stride = max(1, int(self._rate / _FASTEST_LOOK))
        for now in time[(len(time) - 1) % stride :: stride].tolist():
            while faults and faults[0].started_at <= now:
                self._admit(faults.popleft())
            yield from self._advance(now, ended=False)
            while spells and (spells[0].time <= now + 1e-4 or now == time[-1]):
                yield from self._report_spell(spells.popleft())

    def _pass_on_notices(self) -> None:
        while self.inputs.notices:
            self._notify(self.inputs.notices.popleft())

    def _admit(self, event: Event) -> None:
        own = level_before(self.inputs.lowest, event.started_at)
        prefault = self._open[-1].prefault if self._open else np.where(np.isnan(own), self.watch.normal, own)
        for earlier in self._open:
            earlier.next_fault_at = min(earlier.next_fault_at, event.started_at)
            if earlier.recovery:
                earlier.recovery.postpone(event.started_at)
        self._latest = _Followed(next(self._ids), event, prefault, event.prefault - self.inputs.of_model(own))
        self._open.append(self._latest)

    def _advance(self, now: float, ended: bool) -> Iterator[Assessment]:
        for followed in list(self._open):
            event = followed.event
            if event.ended_at is None or event.ended_at > now:
                continue
            if not followed.recovery:
                yield from self._predict(followed, now, ended)
            if recovery := followed.recovery:
                outcome = recovery.advance(self.inputs.lowest, now)
                if ended and not (outcome and outcome.final):
                    outcome = recovery.end(self.inputs.lowest, now)
                if outcome:
                    yield from self._measured(followed, recovery, outcome, now)

    def _predict(self, followed: _Followed, now: float, ended: bool) -> Iterator[Assessment]:
        """The predicted line, when it is due. The event's recovery is followed from then on."""
        event, model, buses = followed.event, self._model, self._fault_buses
        assert event.ended_at is not None
        if not followed.prediction:
            drops = doubts.drops_in(event, self.inputs.voltage)
            followed.lone_drop = doubts.about_lone_drop(buses, drops)
            followed.odd = self.inputs.problems(event.started_at, event.started_at)
            if not followed.lone_drop:
                followed.odd = doubts.odd_channels(buses, event.prefault, drops) | followed.odd
        verdict = None
        if model and event.cleared_at is not None:
            if not followed.prediction:
                followed.prediction = Prediction(model, self._rate, event, np.isin(buses, list(followed.odd)))
            if not (verdict := followed.prediction.advance(self.inputs.voltage, now, ended)):
                return
            followed.said = verdict.label
        origin = event.started_at if event.cleared_at is None else event.cleared_at
        gaps = np.isin(self.buses, list(followed.odd))
        followed.recovery = Recovery(origin, self._horizon, followed.prefault, self._rule, gaps)
        if not model:
            return
        bad = followed.odd | self.inputs.problems(event.started_at, now)
        if verdict and followed.prediction:
            window = followed.prediction.window
            reasons = list(self._doubts(followed, followed.prediction, verdict, bad, now))
        else:
            window, reasons = None, [f"the fault was not seen to clear in {event.ended_at - origin:.2f} s"]
        followed.lines += 1
        reason = "; ".join(filter(None, [*reasons, followed.lone_drop]))
        yield Assessment(
            event, buses, verdict, reason, followed.id, None, bad, window, self.inputs.voltage.snapshot()
        )

    def _doubts(
        self, followed: _Followed, prediction: Prediction, verdict: Verdict, bad: dict[int, str], now: float
    ) -> Iterator[str]:
        event, inputs = followed.event, self.inputs
        assert self._model and event.cleared_at is not None
        yield self._source_doubt
        if prediction.cut_short:
            yield f"the source ended {now - event.cleared_at:.2f} s after clearing"
        if followed.next_fault_at <= prediction.used_until:
            yield "another fault began within the window"
        yield from doubts.about_event(self._model, event, inputs.voltage, self._rate, prediction.used_until)
        voltage, lowest = (frames.voltage[frames.index_at(now)] for frames in (inputs.voltage, inputs.lowest))
        yield doubts.about_phases(self._fault_buses, voltage - inputs.of_model(lowest) - followed.unbalance)
        # A bad channel may hide the worst bus, but the others are enough for an alarm.
        if verdict.label != Label.UNSTABLE or verdict.reason:
            yield doubts.about_channels({bus: why for bus, why in bad.items() if bus in self._fault_buses})
        yield verdict.reason

    def _measured(
        self, followed: _Followed, recovery: Recovery, outcome: Outcome, now: float
    ) -> Iterator[Assessment]:
        if outcome.final:
            self._open = [other for other in self._open if other is not followed]
            followed.heard_at = now
        bad = followed.odd | self.inputs.problems(now - self._rule.final_span, now)
        reasons = [outcome.doubt, followed.lone_drop]
        hidden = False
        if outcome.final and outcome.label is not Label.UNSTABLE:
            unseen = [self.buses[place] for place in np.flatnonzero(recovery.unseen())]
            absent = [bus for bus in unseen if bus not in bad]
            reasons += [
                doubts.about_channels(bad),
                f"bus {list_buses(absent)} gives no data" if absent else "",
            ]
            hidden = outcome.blind or len(bad) == len(self.buses)
            if hidden and not is_worse(outcome.label, followed.said or Label.STABLE):
                outcome = outcome._replace(label=None)
        worse = is_worse(outcome.label, followed.said)
        in_doubt = hidden and followed.said is not Label.UNSTABLE
        if worse or (outcome.final and outcome.label is not None and not outcome.doubt):
            followed.said = outcome.label
        if worse or in_doubt or (outcome.final and (self._confirm or not followed.lines)):
            followed.lines += 1
            reason = "; ".join(filter(None, reasons))
            yield Assessment(
                followed.event,
                self.buses,
                None,
                reason,
                followed.id,
                outcome,
                bad,
                None,
                self.inputs.lowest.snapshot(),
            )

    def _report_spell(self, spell: LowSpell, doubt: str = "") -> Iterator[Assessment]:
        """A lasting low voltage belongs to the event that it follows, or else is an event of its own."""
        new, latest = np.isfinite(spell.since) & (spell.since != self._reported_spells), self._latest
        # Each event's own recovery speaks for the time that it is open.
        if self._open:
            new &= spell.since < self._open[0].event.started_at - 2 * STEP
        if not new.any():
            return
        self._reported_spells[new], since = spell.since[new], float(spell.since[new].min())
        if latest and since > latest.event.started_at - 2 * STEP and since < latest.heard_at + _AFTERMATH:
            latest.heard_at = max(latest.heard_at, spell.time)
            if latest.said is Label.UNSTABLE:
                return
            followed = latest
        else:
            normal, event = (
                self.watch.normal.copy(),
                Event(since, self.watch.normal.copy(), spell.voltage, np.inf),
            )
            followed = _Followed(next(self._ids), event, normal, normal, heard_at=spell.time)
            self._latest = latest if self._open else followed
        followed.said, event = Label.UNSTABLE, followed.event
        after = spell.time - (event.started_at if event.cleared_at is None else event.cleared_at)
        outcome = Outcome(Label.UNSTABLE, after, spell.voltage, np.isfinite(spell.since), True)
        reasons = [doubt]
        if not self.watch.ever_healthy[new].any():
            low = [self.buses[place] for place in np.flatnonzero(new)]
            reasons.append(
                f"bus {list_buses(low)} has been low from its first frame, so its base may be wrong"
            )
        bad = self.inputs.problems(spell.time - self._rule.final_span, spell.time)
        yield Assessment(
            event,
            self.buses,
            None,
            "; ".join(filter(None, reasons)),
            followed.id,
            outcome,
            bad,
            None,
            self.inputs.lowest.snapshot(),
        )


class Recorded(Protocol):
    """What `read_recording` and `open_recording` give."""

    @property
    def buses(self) -> tuple[int, ...]: ...
    @property
    def other_buses(self) -> tuple[int, ...]: ...
    @property
    def rate(self) -> float: ...
    def blocks(self) -> Iterator[Frames]: ...


def assess_recording(model: "Model | None", recording: Recorded) -> Iterator[Assessment]:
    """The lines for the events in `recording`, in order of time. With no model, only the measured ones."""
    if model and set(model.buses).isdisjoint(recording.buses):
        raise StvsError(
            f"the recording has buses {list_buses(recording.buses)}, and none of {list_buses(model.buses)}."
        )
    assessor = Assessor(model, recording.rate, recording.other_buses, buses=recording.buses)
    for block in recording.blocks():
        yield from assessor.push(*block)
    yield from assessor.finish()
