"""The exciter with a commutator, or one whose rectifier is lumped into its saturation."""

from stvs_sim.devices.blocks import Expression, where
from stvs_sim.devices.device import Site, Values
from stvs_sim.devices.exciters.base import NO_LIMIT, Exciter


class DcExciter(Exciter):
    @classmethod
    def convert(cls, values: Values, site: Site) -> None:
        super().convert(values, site)
        if not values["VRMAX"]:  # PSS/E then takes the limit that just reaches E2
            values["VRMAX"] = (values["SE2"] + max(values["KE"], 0)) * values["E2"] * bool(values["SE2"])
            values["VRMIN"] = -values["VRMAX"]
        site.require(values["VRMAX"] > 0, "VRMAX above 0, or saturation points from which to find it")

    @classmethod
    def from_andes(cls, values: Values, site: Site) -> None:
        super().from_andes(values, site)
        if not values["VRMAX"] and not values["SE2"]:
            values["VRMAX"] = NO_LIMIT

    def field_circuit(
        self, name: str = "vout", lower: Expression | None = None, upper: Expression | None = None
    ) -> None:
        """1 / (s TE) of the regulator's output `VR`, less KE and saturation. `VR0` holds it at `vf0`."""
        saturation = self.saturation("saturation", "E1", "SE1", "E2", "SE2")
        # In PSS/E, KE = 0 asks for the rheostat's setting at which the regulator starts at a tenth of VRMAX.
        self.constant("excess0", saturation("vf0"))
        self.constant("rheostat", where("abs(KE) > 0", "KE", "(VRMAX / 10 - excess0) / vf0"))
        self.constant("VR0", "rheostat * vf0 + excess0")
        self.integrator(
            name,
            f"VR - (rheostat * {name} + {saturation(name)})",
            self.field_time(),
            lower,
            upper,
            start="vf0",
        )
