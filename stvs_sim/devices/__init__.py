"""The ANDES models that this project adds. Both engines read their equations from here."""

from stvs_sim.devices.loads.air_conditioner import AirConditioner
from stvs_sim.devices.loads.composite import CompositeLoad
from stvs_sim.devices.loads.impedance import ImpedanceLoad
from stvs_sim.devices.loads.induction_motor import DoubleCageMotor, InductionMotor
from stvs_sim.devices.loads.shedding import LoadShedding
from stvs_sim.devices.loads.static import StaticLoad

MODELS = (
    LoadShedding,
    InductionMotor,
    DoubleCageMotor,
    AirConditioner,
    ImpedanceLoad,
    StaticLoad,
    CompositeLoad,
)
