"""One event from its start to its last line: the prediction with its doubts, and then what is measured."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stvs_learn.labelling.rule import Label, LabelRule
from stvs_learn.models.verdict import Verdict
from stvs_learn.online.assessment import doubts
from stvs_learn.online.assessment.detector import Event, level_before
from stvs_learn.online.assessment.inputs import Inputs
from stvs_learn.online.assessment.low_voltage import LowSpell
from stvs_learn.online.assessment.outcome import Outcome, Recovery, is_worse
from stvs_learn.online.assessment.prediction import Prediction
from stvs_learn.online.assessment.record import Assessment

if TYPE_CHECKING:
    from stvs_learn.models.base import Model


@dataclass(frozen=True)
class Context:
    """What all the events of a source share."""

    inputs: Inputs
    rate: float  # frames a second
    model: Model | None
    source_doubt: str
    rule: LabelRule
    horizon: float  # s that a run lasts
    confirm: bool


class FollowedEvent:
    """`prefault` (bus,) is in pu, of each bus's lowest phase, from before any fault that is still open."""

    def __init__(self, context: Context, event_id: int | str, event: Event, prefault: np.ndarray) -> None:
        self._context, self._inputs, self._id = context, context.inputs, event_id
        self.event, self.prefault = event, prefault
        self.closed_at = np.inf  # s: when its run ended, or it last had a new low voltage
        self._next_fault_at = np.inf
        self._odd: dict[int, str] = {}  # the buses that are left out from the start, and why
        self._lone_drop = ""
        self._prediction: Prediction | None = None
        self._recovery: Recovery | None = None  # once the prediction is out
        self._standing: Label | None = None
        self._has_line = False

    def note_fault(self, started_at: float) -> None:
        """Another fault has begun."""
        self._next_fault_at = min(self._next_fault_at, started_at)
        if self._recovery:
            self._recovery.postpone(started_at)

    def advance(self, now: float, ended: bool) -> Iterator[Assessment]:
        """The lines that the frames up to `now` complete. If the source has `ended`, the event closes."""
        if self.event.ended_at is None or self.event.ended_at > now:
            return
        if not self._recovery:
            yield from self._predict(now, ended)
        if recovery := self._recovery:
            outcome = recovery.advance(self._inputs.lowest, now)
            if ended and not (outcome and outcome.final):
                outcome = recovery.end(self._inputs.lowest, now)
            if outcome:
                yield from self._measure(outcome, recovery.unseen(), now)

    def report_low(self, spell: LowSpell, reasons: Iterable[str]) -> Iterator[Assessment]:
        """The line for a lasting low voltage outside the event's run."""
        self.closed_at = spell.time
        if self._standing is not Label.UNSTABLE:
            self._standing, low = Label.UNSTABLE, np.isfinite(spell.since)
            outcome = Outcome(Label.UNSTABLE, spell.time - self.event.origin, spell.voltage, low, final=True)
            yield self._measured_line(outcome, reasons, self._lately_bad(spell.time))

    def _predict(self, now: float, ended: bool) -> Iterator[Assessment]:
        """The predicted line, when it is due. The recovery is followed from then on."""
        event, inputs, model = self.event, self._inputs, self._context.model
        assert event.ended_at is not None
        if not self._prediction:
            self._find_odd_channels()
            if model and event.cleared_at is not None:
                gaps = np.isin(inputs.model_buses, list(self._odd))
                self._prediction = Prediction(model, self._context.rate, event, gaps)
        prediction, verdict = self._prediction, None
        if prediction and not (verdict := prediction.advance(inputs.voltage, now, ended)):
            return
        gaps = np.isin(inputs.buses, list(self._odd))
        self._recovery = Recovery(
            self.event.origin, self._context.horizon, self.prefault, self._context.rule, gaps
        )
        if not model:
            return
        bad = self._odd | inputs.problems(event.started_at, now)
        if prediction and verdict:
            self._standing, reasons = verdict.label, [*self._doubts(model, prediction, verdict, bad, now)]
        else:
            reasons = [f"the fault was not seen to clear in {event.ended_at - event.started_at:.2f} s"]
        self._has_line = True
        yield Assessment(
            event,
            inputs.model_buses,
            verdict,
            _joined([*reasons, self._lone_drop]),
            self._id,
            bad_channels=bad,
            window=prediction.window if prediction else None,
            frames=inputs.voltage.snapshot(),
        )

    def _find_odd_channels(self) -> None:
        event, buses = self.event, self._inputs.model_buses
        drops = doubts.drops_in(event, self._inputs.voltage)
        self._lone_drop = doubts.about_lone_drop(buses, drops)
        self._odd = {} if self._lone_drop else doubts.odd_channels(buses, event.prefault, drops)
        self._odd |= self._inputs.problems(event.started_at, event.started_at)

    def _doubts(
        self, model: Model, prediction: Prediction, verdict: Verdict, bad: dict[int, str], now: float
    ) -> Iterator[str]:
        event, inputs = self.event, self._inputs
        yield self._context.source_doubt
        if prediction.cut_short:
            yield f"the source ended {now - self.event.origin:.2f} s after clearing"
        if self._next_fault_at <= prediction.used_until:
            yield "another fault began within the window"
        yield from doubts.about_event(model, event, inputs.voltage, self._context.rate, prediction.used_until)
        voltage, lowest = (frames.voltage[frames.index_at(now)] for frames in (inputs.voltage, inputs.lowest))
        usual = event.prefault - inputs.of_model(level_before(inputs.lowest, event.started_at))
        yield doubts.about_phases(model.buses, voltage - inputs.of_model(lowest) - usual)
        # A bad channel may hide the worst bus, but the others are enough for an alarm.
        if verdict.label != Label.UNSTABLE or verdict.reason:
            yield doubts.about_channels({bus: why for bus, why in bad.items() if bus in model.buses})
        yield verdict.reason

    def _measure(self, outcome: Outcome, unseen: np.ndarray, now: float) -> Iterator[Assessment]:
        bad, buses = self._odd | self._lately_bad(now), self._inputs.buses
        reasons, hidden = [outcome.doubt, self._lone_drop], False
        if outcome.final:
            self.closed_at = now
            if outcome.label is not Label.UNSTABLE:
                absent = {buses[place]: "out of sight" for place in np.flatnonzero(unseen)}
                reasons.append(doubts.about_channels(absent | bad))
                hidden = outcome.blind or len(bad) == len(buses)
        # Part of a run can make a label worse, but can neither improve it nor show that all is well.
        if (hidden and not is_worse(outcome.label, self._standing or Label.STABLE)) or (
            outcome.doubt and is_worse(self._standing, outcome.label)
        ):
            outcome = outcome._replace(label=None)
        is_news = is_worse(outcome.label, self._standing) or (hidden and self._standing is not Label.UNSTABLE)
        if outcome.label is not None and (is_news or outcome.final):
            self._standing = outcome.label
        if is_news or (outcome.final and (self._context.confirm or not self._has_line)):
            yield self._measured_line(outcome, reasons, bad)

    def _lately_bad(self, now: float) -> dict[int, str]:
        return self._inputs.problems(now - self._context.rule.final_span, now)

    def _measured_line(self, outcome: Outcome, reasons: Iterable[str], bad: dict[int, str]) -> Assessment:
        self._has_line, frames = True, self._inputs.lowest.snapshot()
        return Assessment(
            self.event, self._inputs.buses, None, _joined(reasons), self._id, outcome, bad, frames=frames
        )


def _joined(reasons: Iterable[str]) -> str:
    return "; ".join(filter(None, reasons))
