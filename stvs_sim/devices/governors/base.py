"""What governors share."""

from stvs_sim.devices.blocks import dead_band, where
from stvs_sim.devices.device import Device, Parameter, Site, Values

TURBINE_RATING = Parameter("Tn", "MW", "the turbine's rating, or 0 for the machine's")
# What a model whose name ends in D adds to its record.
DEAD_BAND = (
    Parameter("DBH", "pu", "upper end of the speed's dead band"),
    Parameter("DBL", "pu", "lower end of the speed's dead band"),
    TURBINE_RATING,
)


class Governor(Device):
    """Defines the mechanical power `pm`, which starts at `pm0`. Powers are in pu on the turbine's rating.

    `dw` is the speed deviation, and `overspeed` is what any dead band leaves of it.
    """

    role = "TurbineGov"
    links = {"syn": "SynGen"}
    extras = (TURBINE_RATING,)

    @classmethod
    def read(cls, values: Values, site: Site) -> None:
        site.require_times(values, cls.layout)
        site.require(
            values.get("DBL", 0) <= 0 <= values.get("DBH", 0), "DBL of 0 or less, and DBH of 0 or more"
        )
        super().read(values, site)

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        if "dbU" in values:
            values["DBH"], values["DBL"] = values.pop("dbU"), values.pop("dbL")
        if values.pop("wref0", 1) != 1:
            site.losses.append("a speed reference of 1 pu")

    def connect(self) -> None:
        self.parameter_of("Sn", "syn")
        self.input("omega", "syn", state=True)
        self.start_of("tm0", "syn", "tm")
        self.constant("turbine", f"size * {where('Tn > 0', 'Tn / Sn', 1)}")  # pu, system base
        self.constant("pm0", "tm0 / turbine")
        self.signal("dw", "omega - 1")
        self.signal("overspeed", dead_band("dw", "DBL", "DBH") if "DBH" in self.params else "dw")
        self.output("tm", "syn", "turbine * pm - tm0")
