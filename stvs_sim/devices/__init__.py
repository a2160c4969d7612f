"""The ANDES models that this project adds. Both engines read their equations from here."""

from stvs_sim.devices.loads.air_conditioner import AirConditioner
from stvs_sim.devices.loads.impedance import ImpedanceLoad
from stvs_sim.devices.loads.induction_motor import InductionMotor

MODELS = (InductionMotor, AirConditioner, ImpedanceLoad)
