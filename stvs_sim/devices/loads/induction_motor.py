"""Three-phase motors directly on a bus. They stall at zero speed, and have under-voltage protection."""

from collections.abc import Callable
from typing import Any

from andes.core.observable import Observable

from stvs_sim.devices.blocks import where
from stvs_sim.devices.loads.norton import BUS_VOLTAGE, NortonLoad
from stvs_sim.devices.loads.three_phase import ThreePhaseMotor

TRIP_SPREAD = 0.05  # s between the first and the last motor of a stage dropping out
RESET_RATE = 10  # a stage's timer runs back this many times faster than it ran up
PICKUP_BAND = 0.01  # pu over which a stage picks up; a jump would make the timer's error first order


class _MotorLoad(NortonLoad):
    def connect(
        self, motor: ThreePhaseMotor, load_torque: Callable[[str], str], remaining: str, rounds: int = 1
    ) -> None:
        """Its capacitors stay connected when the motor trips."""
        start = motor.start("start", "v0", rounds)
        voltage = motor.constant("voltage0", "v0 * exp(1j * a0)", complex)
        admittance, source = motor.run(BUS_VOLTAGE, voltage, load_torque)
        motor.constant("rating", f"p0 / (v0**2 * re({start}))")
        motor.constant("capacitors", f"-rating * im({start})")
        self.slip = Observable("1 - speed")
        g, b, jr, ji = (f"rating * {remaining} * {term}" for term in (*admittance, *source))
        self.draw(g, f"{b} + capacitors", jr, ji, remaining)


class InductionMotor(_MotorLoad):
    """Many single-cage motors of one kind, given by their equivalent circuit."""

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        motor = ThreePhaseMotor(self)
        motor.parameters("rs xs xm rr xr inertia load_factor torque_exponent")
        motor.constant("xpp", "xs + xr * xm / (xr + xm)")
        motor.constant("x1", "xs + xm - xpp")
        motor.constant("t1", "(xr + xm) / (2 * pi * fn * rr)")
        lost = [self._stage(motor, f"trips_{number}") for number in range(2)]
        self.connect(motor, motor.power_law("torque_exponent"), f"(1 - {' - '.join(lost)})")

    @staticmethod
    def _stage(motor: ThreePhaseMotor, name: str) -> str:
        """The share that is lost for good, to relays whose delays are spread."""
        level, delay, share = (f"{name}_{key}" for key in ("voltage", "delay", "share"))
        motor.parameters(f"{level} {delay} {share}")
        clear = motor.ramp(f"{name}_clear", "v", level, f"{level} + {PICKUP_BAND}")
        timer = f"{name}_timer"
        back = where(f"{timer} < {delay}", f"{RESET_RATE} * {clear}", 0)
        motor.state(timer, f"1 - {clear} - {back}", 0, lower=0)
        return f"{share} * {motor.ramp(name, timer, delay, f'{delay} + {TRIP_SPREAD}')}"


class DoubleCageMotor(_MotorLoad):
    """PSS/E's CIM5 and CIM6, with saturation. The load's torque is A w^2 + B w + C0 + D w^E at the speed w."""

    def __init__(self, system: Any, config: Any) -> None:
        super().__init__(system, config)
        motor = ThreePhaseMotor(self, cages=2)
        motor.parameters("rs xpp x1 t1 x2 t2 inertia load_factor E1 SE1 E2 SE2 A B C0 D exponent VI TI TB")
        motor.saturation = self.saturation("saturation", "E1", "SE1", "E2", "SE2")
        power = motor.power_law("exponent")
        tripped = motor.relay("tripped", "v", "VI", "TI", "TB")
        self.connect(
            motor, lambda w: f"(C0 + {w} * (B + {w} * A) + D * {power(w)})", f"(1 - {tripped})", rounds=12
        )
