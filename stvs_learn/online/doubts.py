"""Reasons not to trust a verdict that lie in the source or the event, where the model cannot see them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from stvs_learn.online.detector import Event
from stvs_learn.online.history import RecentFrames
from stvs_learn.online.wiring import list_buses

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

_RATE_TOLERANCE = 0.97  # timestamps are rounded, and simulators vary their step
_MIN_QUIET = 4.0  # s since the previous event: models learn from faults on a steady grid
_MAX_SILENCE = 0.11  # s with no frame at all
_MAX_CLEARING_STEP = 2.5  # frames: one may be missing at the clearing, and training covers that error
_DURATION_SLACK = 2.0  # frames, and then...
_BLUR = 0.02  # ...s, by which a measured fault duration may pass the trained range
_LONE_DROP = 0.01  # no fault moves every other bus by less than this share of its depth


def about_source(model: "Model", rate: float, other_buses: Sequence[int]) -> str:
    """What speaks against every verdict on a source of `rate` frames a second, or ""."""
    if foreign := sorted(set(other_buses) - set(model.spec.grid_buses or other_buses)):
        return f"the source has bus {list_buses(foreign)}, which the model's grid has not"
    if rate < _RATE_TOLERANCE * model.lowest_rate:
        return (
            f"the source gives {rate:.0f} frames a second, and the model needs {model.lowest_rate:g}: "
            f"train one with `fit --rate {rate:.0f}`"
        )
    if not model.spec.feed:
        return f"the model was trained on a simulator's exact samples: train one with `fit --rate {rate:.0f}`"
    return ""


def about_event(
    model: "Model", event: Event, history: RecentFrames, rate: float, until: float
) -> Iterator[str]:
    """What speaks against a verdict on a cleared `event` that used the frames up to the time `until`."""
    assert event.cleared_at is not None
    if event.quiet_for < _MIN_QUIET:
        yield f"the fault came {event.quiet_for:.2f} s after another, before the grid could settle"

    onset, clearing = (history.index_at(instant) for instant in (event.started_at, event.cleared_at))
    frames = history.time[max(onset - 1, 0) : history.time.searchsorted(until - 0.5 / rate) + 1]
    if (silence := np.diff(np.append(frames, until)).max()) > _MAX_SILENCE:
        yield f"no frame came for {silence:.2f} s"
    elif event.cleared_at - history.time[clearing - 1] > _MAX_CLEARING_STEP / min(rate, model.rate):
        yield "the frames at the clearing are missing"

    duration, slack = event.cleared_at - event.started_at, _DURATION_SLACK / rate + _BLUR
    shortest, longest = model.spec.fault_duration or (0, np.inf)
    if not shortest - slack <= duration <= longest + slack:
        trained = f"{shortest:g}" + (f" to {longest:g}" if longest > shortest else "")
        yield f"the fault lasted {duration:.2f} s, and the model was trained on faults of {trained} s"

    drops = event.prefault - event.lowest
    drops = np.sort(drops[np.isfinite(drops)])
    if len(drops) > 2 and drops[-2] < _LONE_DROP * drops[-1]:
        yield "only one bus moved, as when a PMU drops out"
