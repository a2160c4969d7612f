"""PSS2A and PSS2B, the stabilisers on the integral of accelerating power.

Sources: OpenIPSL's PSS2A and PSS2B; VeraGrid's reader, for the records' order.
"""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Parameter, Site, Values
from stvs_sim.devices.stabilisers.base import Stabiliser, choice_of_input, lead_lag_times

MOST_POLES = 8  # of the ramp-tracking filter, as in PSS/E

_FILTERS = (
    *choice_of_input(),
    *choice_of_input("2"),
    Parameter(
        "M", "", "poles in each section of the ramp-tracking filter", choices=tuple(range(MOST_POLES + 1))
    ),
    Parameter("N", "", "its sections", choices=tuple(range(MOST_POLES + 1))),
    Parameter("Tw1", "s", "first input's washout", positive=True),
    Parameter("Tw2", "s", "its second washout"),
    Parameter("T6", "s", "its transducer"),
    Parameter("Tw3", "s", "second input's washout", positive=True),
    Parameter("Tw4", "s", "its second washout"),
    Parameter("T7", "s", "its transducer"),
    Parameter("Ks2", "pu", "its gain"),
    Parameter("Ks3", "pu", "its weight in the ramp-tracking filter"),
    *lead_lag_times(8, 9),
    Parameter("Ks1", "pu", "gain"),
    *lead_lag_times(1, 2),
    *lead_lag_times(3, 4),
)


def _limits(name: str, signal: str) -> tuple[Parameter, Parameter]:
    return Parameter(f"{name}MAX", "pu", f"greatest {signal}"), Parameter(
        f"{name}MIN", "pu", f"least {signal}"
    )


class PSS2A(Stabiliser):
    # In its chain of leads, an implicit step has about twice the error of an explicit one.
    stiff_rate = 40.0  # 1/s
    layout = (*_FILTERS, *_limits("VST", "output"))

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        site.require(values["M"] * values["N"] <= MOST_POLES, f"M times N of at most {MOST_POLES}")

    def define(self) -> None:
        self.limit("vs", self.filters(self.chosen_input(), self.chosen_input("2")), "VSTMIN", "VSTMAX")

    def filters(self, first: str, second: str) -> str:
        self.high_pass("washed1", self.change(first), "Tw1")
        self.high_pass("washed2", "washed1", "Tw2")
        self.lag("first", "washed2", "T6")
        self.high_pass("washed3", self.change(second), "Tw3")
        self.high_pass("washed4", "washed3", "Tw4")
        self.lag("second", "Ks2 * washed4", "T7")
        tracked = "first + Ks3 * second"
        for pole in range(MOST_POLES):  # ((1 + s T8) / (1 + s T9)^M)^N, and spare stages that are bypassed
            lead, lag = where(f"N > {pole}", "T8", 0), where(f"M * N > {pole}", "T9", 0)
            tracked = self.lead_lag(f"ramp{pole}", tracked, lead, self.constant(f"ramp{pole}_lag", lag))
        self.lead_lag("lead1", f"Ks1 * ({tracked} - second)", "T1", "T2")
        return self.lead_lag("lead2", "lead1", "T3", "T4")


class PSS2B(PSS2A):
    layout = (
        *_FILTERS,
        *lead_lag_times(10, 11),
        *_limits("VS1", "first input"),
        *_limits("VS2", "second input"),
        *_limits("VST", "output"),
    )

    def define(self) -> None:
        self.limit("limited1", self.chosen_input(), "VS1MIN", "VS1MAX")
        self.limit("limited2", self.chosen_input("2"), "VS2MIN", "VS2MAX")
        self.lead_lag("lead3", self.filters("limited1", "limited2"), "T10", "T11")
        self.limit("vs", "lead3", "VSTMIN", "VSTMAX")
