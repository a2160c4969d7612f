"""The timers by which inverters trip."""

from stvs_sim.devices.blocks import PROMPT, clip, where
from stvs_sim.devices.device import Device

VOLTAGE_BAND = 0.002  # pu over which a relay picks up; a jump would make its timer's error first order
FREQUENCY_BAND = 1e-4  # pu


def picked_up(excess: str, band: float = VOLTAGE_BAND) -> str:
    """1 where `excess` is above 0, and 0 where it is below."""
    return clip(f"0.5 + ({excess}) * {1 / band}", 0, 1)


def tripped(model: Device, name: str, condition: str, delay: str, *, adds_up: bool = False) -> str:
    """Goes from 0 to 1, for good, once `condition` has held for `delay`: on end, or in all if it `adds_up`."""
    active = model.signal(f"{name}_active", condition)
    late = model.constant(f"{name}_late", f"{delay} + {PROMPT}")
    reset = "0" if adds_up else f"{late} / {2 * PROMPT}"
    idle = where(f"{name}_timer > {delay}", 1, f"-{reset}")
    timer = model.integrator(f"{name}_timer", f"{active} + (1 - {active}) * {idle}", 1, 0, late, start=0)
    return model.signal(name, where(f"{timer} > {delay}", f"({timer} - {delay}) / {PROMPT}", 0))
