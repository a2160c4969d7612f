"""Reasons not to trust a verdict that lie in the source or the event, where the model cannot see them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from stvs_learn.models.verdict import PLAUSIBLE_PREFAULT
from stvs_learn.online.assessment.detector import Event
from stvs_learn.online.assessment.recent_frames import RecentFrames, mean_of
from stvs_learn.online.channels.bus_channels import list_buses

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

_RATE_TOLERANCE = 0.97  # timestamps are rounded, and simulators vary their step
_MIN_QUIET = 4.0  # s since the previous event: models learn from faults on a steady grid
_MAX_SILENCE = 0.11  # s with no frame at all
_MAX_CLEARING_STEP = 2.5  # frames: one may be missing at the clearing, and training covers that error
_DURATION_SLACK = 2.0  # frames, and then...
_BLUR = 0.02  # ...s, by which a measured fault duration may pass the trained range
# In the bundled sweeps, the third deepest bus falls at least a quarter as far as the deepest, and every bus
# at least a tenth as far as the median one.
_UNMOVED_SHARE = 0.03
_NOISE = 0.005  # pu, in a mean over a fault
_WIDE_DROP = 0.1  # pu at the median bus: a fault that every bus must feel
_MAX_UNBALANCE = 0.03  # pu more than before the fault, between a bus and its lowest phase


def about_source(model: Model, rate: float, other_buses: Sequence[int]) -> str:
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
    model: Model, event: Event, history: RecentFrames, rate: float, until: float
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


def about_phases(buses: Sequence[int], unbalance: np.ndarray) -> str:
    """`unbalance` (bus,) is how far (pu) each bus's lowest phase has fallen below the bus since the fault."""
    if unbalanced := [buses[place] for place in np.flatnonzero(unbalance > _MAX_UNBALANCE).tolist()]:
        return (
            f"a phase of bus {list_buses(unbalanced)} stays low, and the model knows only balanced voltages"
        )
    return ""


def about_channels(problems: Mapping[int, str]) -> str:
    """A sentence for the buses that share each of `problems`."""
    return "; ".join(
        f"bus {list_buses([bus for bus in problems if problems[bus] == problem])} is {problem}"
        for problem in dict.fromkeys(problems.values())
    )


def about_lone_drop(buses: Sequence[int], drops: np.ndarray) -> str:
    """No fault pulls a few buses down and leaves all the others as they were."""
    deepest = np.fmax.reduce(drops, initial=0)
    fell, stayed = drops > deepest / 2, np.abs(drops) < _UNMOVED_SHARE * deepest + _NOISE
    if stayed.sum() < 2 or not fell.any() or (fell | stayed).sum() < np.isfinite(drops).sum():
        return ""
    movers = [buses[place] for place in np.flatnonzero(fell).tolist()]
    count = "one bus" if len(movers) == 1 else f"{len(movers)} buses"
    return f"only {count} moved, as when a PMU drops out: bus {list_buses(movers)} is at odds with the others"


def drops_in(event: Event, history: RecentFrames) -> np.ndarray:
    """How far (pu) each bus was below its pre-fault level during the fault, on average."""
    end = max(event.fault_end, event.started_at + 1e-6)
    return event.prefault - mean_of(history.between(event.started_at, end))


def odd_channels(buses: Sequence[int], prefault: np.ndarray, drops: np.ndarray) -> dict[int, str]:
    """The few buses whose level or response to a fault is at odds with that of the rest, and why."""
    low, high = PLAUSIBLE_PREFAULT
    known, odd = np.isfinite(drops), {}
    if known.sum() > 2 and (typical := np.median(drops[known])) > _WIDE_DROP:
        for place in np.flatnonzero(np.abs(drops) < _UNMOVED_SHARE * typical).tolist():
            odd[buses[place]] = "at odds with the others: it did not feel the fault"
    if 2 * (off := (prefault < low) | (prefault > high)).sum() < np.isfinite(prefault).sum():
        for place in np.flatnonzero(off).tolist():
            odd[buses[place]] = (
                f"at odds with the others: {prefault[place]:.3g} is not a healthy per-unit value"
            )
    return odd
