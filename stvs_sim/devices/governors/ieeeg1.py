"""IEEEG1, the 1981 IEEE steam governor. Sources: OpenIPSL's and ANDES's IEEEG1."""

from stvs_sim.devices.device import Parameter, Site, Values
from stvs_sim.devices.governors.base import DEAD_BAND, Governor


class IEEEG1(Governor):
    """K2, K4, K6 and K8 are the shares of a second machine, on a cross-compound unit's other shaft."""

    layout = (
        Parameter("second_bus", "", "the second machine's bus, or 0"),
        Parameter("_id", "", "the second machine's id"),
        Parameter("K", "pu", "1 / droop"),
        Parameter("T1", "s", "controller's lag"),
        Parameter("T2", "s", "controller's lead"),
        Parameter("T3", "s", "servo", positive=True),
        Parameter("UO", "pu/s", "greatest opening speed"),
        Parameter("UC", "pu/s", "greatest closing speed, below 0"),
        Parameter("PMAX", "pu", "greatest valve opening"),
        Parameter("PMIN", "pu", "least valve opening"),
        Parameter("T4", "s", "steam inlet"),
        Parameter("K1", "", "share of the first stage"),
        Parameter("_K2", "", "the second machine's share"),
        Parameter("T5", "s", "reheater"),
        Parameter("K3", "", "share of the second stage"),
        Parameter("_K4", "", "the second machine's share"),
        Parameter("T6", "s", "crossover"),
        Parameter("K5", "", "share of the third stage"),
        Parameter("_K6", "", "the second machine's share"),
        Parameter("T7", "s", "second reheater"),
        Parameter("K7", "", "share of the fourth stage"),
        Parameter("_K8", "", "the second machine's share"),
    )

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        site.require(sum(values[f"K{stage}"] for stage in "1357") > 0, "K1 + K3 + K5 + K7 above 0")
        if values["second_bus"]:
            site.losses.append("a turbine for its first machine alone: the second keeps a constant power")

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        super().from_andes(values, site)
        values["second_bus"] = float(values.pop("syn2", None) is not None)

    def define(self) -> None:
        self.constant("valve0", "pm0 / (K1 + K3 + K5 + K7)")
        self.lead_lag("correction", "K * overspeed", "T2", "T1")
        self.limit("velocity", "(valve0 - correction - valve) / T3", "UC", "UO")
        self.integrator("valve", "velocity", 1, "PMIN", "PMAX", start="valve0")
        self.lag("first", "valve", "T4")
        self.lag("second", "first", "T5")
        self.lag("third", "second", "T6")
        self.lag("fourth", "third", "T7")
        self.signal("pm", "K1 * first + K3 * second + K5 * third + K7 * fourth")


class IEEEG1D(IEEEG1):
    layout = (*IEEEG1.layout, *DEAD_BAND)


class WSIEG1(IEEEG1):
    """WECC's IEEEG1, whose additions have no model here."""

    additions = (
        "db1",
        "err",
        "db2",
        *(f"{axis}{point}" for point in "12345" for axis in ("GV", "PGV")),
        "IBLOCK",
    )
    layout = (*IEEEG1.layout, *map(Parameter, additions))

    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        super().convert(values, site)
        if any(values[name] for name in cls.additions):
            site.losses.append("no dead bands (db1, err, db2), valve curve (GV, PGV) or blocking (IBLOCK)")
