"""The plants that a case adds to its grid."""

from typing import Literal

from stvs_sim.case.values import Count, FractionRange, Positive
from stvs_sim.common.validation import Table


class Renewable(Table):
    kind: Literal["pv", "wind"]
    bus: Count
    mva: Positive
    output: FractionRange | None = None  # share of the rating; drawn from the weather when omitted
