"""The alternator with a diode rectifier (IEEE 421.5, section 6)."""

from stvs_sim.devices.blocks import Expression, first_of, rectifier, rectifier_supply, where
from stvs_sim.devices.exciters.base import Exciter


class AcExciter(Exciter):
    def alternator(self, drive: str) -> None:
        """From the exciter's field voltage `drive` to `vout`. Its field current `VFE` starts at `VFE0`."""
        saturation = self.saturation("saturation", "E1", "SE1", "E2", "SE2")
        floor = "VEMIN" if "VEMIN" in self.params else 0
        self.constant("VE0", rectifier_supply("vf0", "KC * XadIfd"))
        self.constant("VFE0", f"KE * VE0 + {saturation('VE0')} + KD * XadIfd")
        self.integrator("VE", f"{drive} - VFE", self.field_time(), floor, self._ceiling(floor), start="VE0")
        self.signal("VFE", f"KE * VE + {saturation('VE')} + KD * XadIfd")
        self.signal("vout", rectifier("VE", "KC * XadIfd"))

    def amplifier(self, name: str, lower: str, upper: str, start: str, rate_of: str = "VFE") -> None:
        """KA (1 + s TC) / ((1 + s TB) (1 + s TA)) of the error, with rate feedback."""
        self.shaped_error("+ vi - VF", f"({start}) / KA")
        self.lag(name, "KA * shaped", "TA", lower, upper)
        self.washout("VF", rate_of, "KF", "TF")

    def _ceiling(self, floor: Expression) -> str | None:
        """The VE at which VFE reaches VFEMAX: (VFEMAX - KD IFD) / (KE + SE(VE)), solved for VE."""
        if "VFEMAX" not in self.params:
            return None
        resistance = self.constant("resistance", "KE + 1e-9")
        # The field current that is left for a VE above the knee of the saturation.
        self.signal("spare", f"VFEMAX - KD * XadIfd - {resistance} * saturation_A")
        saturated = f"2 * spare / ({resistance} + sqrt({resistance}**2 + 4 * saturation_B * spare))"
        self.signal(
            "reach", f"saturation_A + {first_of((saturated, 'spare > 0'), otherwise=f'spare / {resistance}')}"
        )
        return where(f"reach < {floor}", floor, "reach")
