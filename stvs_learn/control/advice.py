"""Adds a policy's advice to the monitor's verdicts. Nothing is sent to any breaker."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from stvs_learn.control.policy import DEAD, Policy, Seen
from stvs_learn.online.assessment.doubts import about_channels
from stvs_learn.online.assessment.record import Assessment
from stvs_learn.online.channels.bus_channels import list_buses
from stvs_learn.windows import PMU_FILTER_SPAN, cut_window
from stvs_sim.common.errors import StvsError

if TYPE_CHECKING:
    from stvs_learn.models.base import Model

_PREFAULT_SLACK, _DURATION_SLACK = 0.02, 0.05  # pu and s beyond what the policy learnt from
_OUT_OF_REACH = 0.003  # pu short of the policy's aim


class Adviser:
    def __init__(self, policy: Policy, model: Model) -> None:
        spec, self._policy = policy.spec, policy
        if foreign := sorted(set(model.spec.grid_buses or model.buses) - set(spec.grid_buses)):
            raise StvsError(
                f"the policy is for another grid: {spec.case} has no bus {list_buses(foreign)}, which the model's "
                "grid has. Learn one for the model's case with `python -m stvs_learn.shed`."
            )
        if unseen := sorted(set(spec.buses) - set(model.buses)):
            raise StvsError(
                f"the policy for {spec.case} watches bus {list_buses(unseen)}, and the model does not. It is for "
                "another grid, or for more buses than the model was fitted on."
            )
        self._places = [model.buses.index(bus) for bus in spec.buses]

    def advise(self, line: Assessment) -> Assessment:
        """A verdict gets the one order that should do, if it is given then and nothing has been shed before."""
        if not line.verdict:
            return line
        policy, seen = self._policy, self._seen(line)
        advice: dict[str, Any] = {"shed": []}
        if seen.step >= policy.steps:
            doubts = ["the verdict came after the end of the policy's runs"]
        elif not (seen.window > DEAD).any(axis=2).all():
            doubts = ["the policy's buses gave no data"]
        else:
            (shares,), (shortfall,) = policy.decide(seen, once=True)
            typical = shares * policy.arrays["demand"]
            advice["shed"] = [
                {
                    "load": policy.spec.loads[load],
                    "share": round(shares[load], 2),
                    "mw": round(typical[load], 1),
                }
                for load in np.argsort(-typical)[: np.count_nonzero(shares)]
            ]
            doubts = [*self._doubts(seen, shortfall)]
        # Some bad channels leave an alarm standing, but they may hide the very bus that needs help.
        doubts = [
            "the verdict is unreliable" * (not line.reliable),
            about_channels(line.bad_channels),
            *doubts,
        ]
        reason = "; ".join(filter(None, doubts))
        advice |= {"reliable": not reason, **({"reason": reason} if reason else {})}
        return replace(line, extras={**line.extras, "advice": advice})

    def _seen(self, line: Assessment) -> Seen:
        event, spec, waited = line.event, self._policy.spec, line.decided_after
        assert line.frames and event.cleared_at is not None and waited is not None
        times, voltage = line.frames[0], line.frames[1][:, self._places]
        prefault, step = event.prefault[self._places], int(waited / spec.interval + 0.02)
        window = cut_window(times, voltage, event.cleared_at, prefault, 1 / spec.interval, step + 1)
        # At the clearing itself, a PMU's filter still holds some of the fault.
        settled = event.cleared_at + min(waited, PMU_FILTER_SPAN)
        window[1] = voltage[np.abs(times - settled).argmin()]
        lowest, duration = event.lowest[self._places], event.cleared_at - event.started_at
        return Seen(window[None], lowest[None], np.array([duration]), np.zeros((1, step, len(spec.loads))))

    def _doubts(self, seen: Seen, shortfall: float) -> Iterator[str]:
        arrays, buses = self._policy.arrays, np.array(self._policy.spec.buses)
        if (missing := ~(seen.window[0] > DEAD).all(axis=0) | np.isnan(seen.lowest[0])).any():
            yield f"bus {list_buses(buses[missing].tolist())} gave no voltage"
        (low, high), prefault = arrays["prefault_range"], seen.window[0, 0]
        if (odd := (prefault < low - _PREFAULT_SLACK) | (prefault > high + _PREFAULT_SLACK)).any():
            yield f"bus {list_buses(buses[odd].tolist())} began at a voltage that the policy has not met"
        shortest, longest = arrays["duration_range"]
        if not shortest - _DURATION_SLACK <= seen.fault_duration[0] <= longest + _DURATION_SLACK:
            yield f"the policy learnt from faults of {shortest:.2f} to {longest:.2f} s"
        spec = self._policy.spec
        judged = seen.window[0, 1 + int(np.ceil(spec.delay / spec.interval - 1e-6)) :]
        if any(
            (row < self._policy.floor(step, seen.window[:, 0])[0, 0]).any() for step, row in enumerate(judged)
        ):
            yield "the voltages have left the envelope already"
        elif shortfall > _OUT_OF_REACH:
            yield "even this may not bring the voltages inside the envelope"
