"""What the compiler makes of a family of plants. It holds nothing of ANDES, so workers need not load that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stvs_sim.symbolic.graph import Tape


@dataclass
class Program:
    source: str  # defines those of `layout.KERNELS` that the family needs
    constants: NDArray[np.float64]  # (plant, constant)
    row_count: int  # of each plant
    starting_rows: Tape
    iterated_ports: list[int]  # where the current is not linear in the voltage
    varying_ports: list[int]  # where the admittance changes between switchings
    longest_step: float  # s; the formula is unstable beyond it
    outputs: dict[tuple[str, int], int]  # the row of each signal, "swing" and "remaining", by name and member
