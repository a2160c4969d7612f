"""What governors share."""

from stvs_sim.devices.blocks import where
from stvs_sim.devices.device import Device, Parameter

TURBINE_RATING = Parameter("Tn", "MW", "the turbine's rating, or 0 for the machine's")


class Governor(Device):
    """Reads the speed deviation `dw`, and defines the mechanical power `pm`, which starts at `pm0`.

    Powers are in pu on the turbine's rating.
    """

    role = "TurbineGov"
    links = {"syn": "SynGen"}
    extras = (TURBINE_RATING,)

    def connect(self) -> None:
        self.parameter_of("Sn", "syn")
        self.input("omega", "syn", state=True)
        self.start_of("tm0", "syn", "tm")
        self.constant("turbine", f"size * {where('Tn > 0', 'Tn / Sn', 1)}")  # pu, system base
        self.constant("pm0", "tm0 / turbine")
        self.signal("dw", "omega - 1")
        self.output("tm", "syn", "turbine * pm - tm0")
