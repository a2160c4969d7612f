"""One line of the monitor's output: what the model predicted, or what was then measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np

from stvs_learn.labelling.rule import CLASS_NAMES
from stvs_learn.models.verdict import Verdict
from stvs_learn.online.assessment.detector import Event
from stvs_learn.online.assessment.outcome import Outcome


@dataclass(frozen=True)
class Assessment:
    event: Event
    buses: tuple[int, ...]  # of the outcome's arrays if there is one, and else of the event's
    verdict: Verdict | None  # the model's; None if the fault was not seen to clear, and in a measured line
    reason: str  # why it cannot be trusted; empty when it can
    event_id: int | str = 1
    outcome: Outcome | None = None  # only in a measured line
    bad_channels: Mapping[int, str] = field(default_factory=dict)  # bus -> what is wrong with it
    window: np.ndarray | None = None  # the rows that the model judged, in a predicted line
    frames: tuple[np.ndarray, np.ndarray] | None = None  # the latest times, and voltages at `buses`
    extras: Mapping[str, Any] = field(default_factory=dict)  # more keys for the record, fit for JSON

    @property
    def stage(self) -> Literal["predicted", "measured"]:
        return "measured" if self.outcome else "predicted"

    @property
    def reliable(self) -> bool:
        return not self.reason

    @property
    def label(self) -> str | None:
        finding = self.outcome or self.verdict
        return None if finding is None or finding.label is None else CLASS_NAMES[finding.label]

    @property
    def decided_after(self) -> float | None:
        """Seconds of post-fault data used: by the model, to confirm the clearing, or by the label rule."""
        if self.outcome:
            return self.outcome.after
        if self.verdict is None or self.event.cleared_at is None or self.event.ended_at is None:
            return None
        return max(self.verdict.decided_after, self.event.ended_at - self.event.cleared_at)

    @property
    def lowest(self) -> np.ndarray:
        """The voltages (bus,) in the fault or, in a measured line, at its time."""
        return self.outcome.voltage if self.outcome else self.event.lowest

    def as_record(self, start: datetime | None = None) -> dict[str, Any]:
        """The JSON line's content. `start` is the date of the source's first frame, if it has one."""
        event, verdict = self.event, self.verdict
        deepest = int(np.nanargmin(self.lowest)) if np.isfinite(self.lowest).any() else None
        record: dict[str, Any] = {
            "event": self.event_id,
            "stage": self.stage,
            "started_at": _rounded(event.started_at),
            "cleared_at": _rounded(event.cleared_at),
            "label": self.label,
            "probabilities": verdict
            and dict(zip(CLASS_NAMES, map(_rounded, verdict.probabilities), strict=True)),
            "decided_after": _rounded(self.decided_after),
            "reliable": self.reliable,
            **({} if self.reliable else {"reason": self.reason}),
            "lowest_voltage": None if deepest is None else round(float(self.lowest[deepest]), 4),
            "lowest_bus": None if deepest is None else self.buses[deepest],
        }
        if self.outcome:
            record["low_buses"] = [self.buses[place] for place in np.flatnonzero(self.outcome.low)]
            record["final"] = self.outcome.final
        if self.bad_channels:
            record["bad_channels"] = [{"bus": bus, "problem": why} for bus, why in self.bad_channels.items()]
        if start:
            record["timestamp"] = (start + timedelta(seconds=event.started_at)).isoformat(
                timespec="milliseconds"
            )
        return record | dict(verdict.extras if verdict else {}) | dict(self.extras)


def _rounded(number: float | None) -> float | None:
    return None if number is None or not np.isfinite(number) else round(float(number), 6)
