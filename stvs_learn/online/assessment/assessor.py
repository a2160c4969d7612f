"""The one path from frames to verdicts: check them, find each fault, ask the model, and keep watching."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from stvs_learn.labelling.rule import DEFAULT_RULE
from stvs_learn.online.assessment import doubts
from stvs_learn.online.assessment.detector import Detector, Event, level_before
from stvs_learn.online.assessment.followed_event import Context, FollowedEvent
from stvs_learn.online.assessment.inputs import Inputs, Notice
from stvs_learn.online.assessment.low_voltage import LowSpell, LowVoltageWatch
from stvs_learn.online.assessment.outcome import DEFAULT_HORIZON, STEP
from stvs_learn.online.assessment.recent_frames import in_blocks
from stvs_learn.online.assessment.record import Assessment
from stvs_learn.online.channels.bus_channels import Frames, list_buses
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

log = logging.getLogger(__name__)

_AFTERMATH = 30.0  # s after an event has closed, in which a new low voltage is still part of it
_ONSET = 2 * STEP  # s by which a fault's low voltage may seem to begin before it
_FASTEST_LOOK = 240  # times a second: a block from a faster source is not gone through frame by frame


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
        model: Model | None,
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
        rule = model.spec.rule if model else DEFAULT_RULE
        horizon = (model.spec.duration if model else None) or DEFAULT_HORIZON
        if rule.settle_time is not None:
            horizon = max(horizon, rule.settle_time + rule.final_span)
        source_doubt = doubts.about_source(model, rate, (*self.buses, *other_buses)) if model else ""
        self.inputs = Inputs(self.buses, model.buses if model else self.buses)
        self._context = Context(
            self.inputs, rate, model and model.for_feed(rate), source_doubt, rule, horizon, confirm
        )
        self._detector = Detector(len(self.inputs.model_buses))
        self.watch = LowVoltageWatch(len(self.buses), rule)
        self._ids: Iterator[int | str] = ids or itertools.count(1)
        self._notify = notify
        self._open: list[FollowedEvent] = []
        self._latest: FollowedEvent | None = None
        self._reported_spells = np.full(
            len(self.buses), np.nan
        )  # s: the start of each bus's last reported spell

    @property
    def busy(self) -> bool:
        """Whether an event awaits its prediction or its outcome."""
        return bool(self._open)

    def warm_up(self) -> None:
        """Do now whatever would make the first verdict slow."""
        if self._context.model:
            self._context.model.warm_up()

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
            lines += self._report_spell(spell, brief if lasted < self._context.rule.final_span else "")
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
        stride = max(1, int(self._context.rate / _FASTEST_LOOK))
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
            earlier.note_fault(event.started_at)
        self._latest = FollowedEvent(self._context, next(self._ids), event, prefault)
        self._open.append(self._latest)

    def _advance(self, now: float, ended: bool) -> Iterator[Assessment]:
        for followed in self._open:
            yield from followed.advance(now, ended)
        self._open = [followed for followed in self._open if followed.closed_at > now]

    def _report_spell(self, spell: LowSpell, doubt: str = "") -> Iterator[Assessment]:
        """A lasting low voltage belongs to the event that it follows, or else is an event of its own."""
        new = np.isfinite(spell.since) & (spell.since != self._reported_spells)
        if self._open:  # its own run speaks for what began with it
            new &= spell.since < self._open[0].event.started_at - _ONSET
        if not new.any():
            return
        self._reported_spells[new], since = spell.since[new], float(spell.since[new].min())
        followed, normal = self._latest, self.watch.normal.copy()
        if not (followed and followed.event.started_at - _ONSET < since < followed.closed_at + _AFTERMATH):
            followed = FollowedEvent(
                self._context, next(self._ids), Event(since, normal, spell.voltage, np.inf), normal
            )
            self._latest = self._latest if self._open else followed
        reasons = [doubt]
        if not self.watch.ever_healthy[new].any():
            low = list_buses([self.buses[place] for place in np.flatnonzero(new)])
            reasons.append(f"bus {low} has been low from its first frame, so its base may be wrong")
        yield from followed.report_low(spell, reasons)


class Recorded(Protocol):
    """What `read_recording` and `open_recording` give."""

    @property
    def buses(self) -> tuple[int, ...]: ...
    @property
    def other_buses(self) -> tuple[int, ...]: ...
    @property
    def rate(self) -> float: ...
    def blocks(self) -> Iterator[Frames]: ...


def assess_recording(
    model: Model | None, recording: Recorded, notify: Callable[[Notice], None] = log_notice
) -> Iterator[Assessment]:
    """The lines for the events in `recording`, in order of time. With no model, only the measured ones."""
    if model and set(model.buses).isdisjoint(recording.buses):
        raise StvsError(
            f"the recording has buses {list_buses(recording.buses)}, and none of {list_buses(model.buses)}."
        )
    assessor = Assessor(model, recording.rate, recording.other_buses, buses=recording.buses, notify=notify)
    for block in recording.blocks():
        yield from assessor.push(*block)
    yield from assessor.finish()
