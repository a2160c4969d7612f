from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from stvs_sim.case.grid import GridSpec
from stvs_sim.readers import read_grid

SECTIONS = (
    "bus", "load", "shunt", "generator", "branch", "switch", "transformer", "area", "dc", "vsc", "correction",
    "mtdc", "multisection", "zone", "transfer", "owner", "facts", "switched", "gne", "induction",
)  # fmt: skip
# The slack at bus 1 and a unit at bus 2 feed a load at bus 3. The voltages are a flat start.
THREE_BUSES = {
    "bus": "1,'ONE',230,3\n2,'TWO',230,2\n3,'THREE',230,1",
    "load": "3,'1',1,1,1,100,20",
    "generator": "1,'1',50,0,99,-99,1.02\n2,'1',50,0,99,-99,1.01",
    "branch": "1,2,'1',0.01,0.1,0.02\n1,3,'1',0.01,0.1,0.02\n2,3,'1',0.01,0.1,0.02",
}
MACHINES = "1 'GENCLS' 1 5 0 /\n2 'GENROU' 1 8 0.03 0.4 0.05 6 0 1.8 1.7 0.3 0.55 0.25 0.2 0 0 /\n"


class Files:
    """Writes small grids and reads them back."""

    machines = MACHINES

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.folder / name

    def raw(self, version=33, base=100, frequency=60, **sections):
        """The three-bus grid's text. A section given as "+..." is added to, and any other replaced."""
        lines = [f"0, {base}, {version}, 0, 0, {frequency} / a comment", "A TITLE", ""]
        if version >= 34:
            lines += ["GENERAL, THRSHZ=0.0001", "0 / END OF SYSTEM-WIDE DATA"]
        for name in SECTIONS:
            own = THREE_BUSES.get(name, "")
            if name != "switch" or version >= 34:
                text = sections.get(name, own)
                lines += [
                    *(f"{own}\n{text[1:]}" if text.startswith("+") else text).strip().splitlines(),
                    "0 / END",
                ]
        return "\n".join([*lines, "Q", ""])

    def spec(self, network=None, dyr=MACHINES, **keys):
        if not isinstance(network, Path):
            network = self.write("grid.raw", self.raw() if network is None else network)
        dynamics = dyr if dyr is None or isinstance(dyr, Path) else self.write("grid.dyr", dyr)
        return GridSpec(network=str(network), dynamics=dynamics and str(dynamics), **keys)

    def read(self, network=None, dyr=MACHINES, **keys):
        return read_grid(self.spec(network, dyr, **keys))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("grids"))


@pytest.fixture(scope="session")
def andes_cases():
    return Path(find_spec("andes").origin).parent / "cases"


@pytest.fixture(scope="session")
def admittance():
    """A grid's dense admittance matrix, built apart from the engine's."""

    def build(grid):
        at = {bus["idx"]: position for position, bus in enumerate(grid["Bus"])}
        matrix = np.zeros((len(at), len(at)), dtype=complex)
        for line in grid["Line"]:
            ends = [at[line["bus1"]], at[line["bus2"]]]
            series, half = 1 / complex(line["r"], line["x"]), complex(line["g"], line["b"]) / 2
            ratio = np.diag([np.exp(-1j * line["phi"]) / line["tap"], 1])
            matrix[np.ix_(ends, ends)] += (
                ratio.conj() @ [[series + half, -series], [-series, series + half]] @ ratio
            )
            matrix[ends, ends] += [complex(line["gi"], line["bi"]), complex(line["gj"], line["bj"])]
        for shunt in grid["Shunt"]:
            matrix[at[shunt["bus"]], at[shunt["bus"]]] += complex(shunt["g"], shunt["b"])
        return matrix

    return build


@pytest.fixture(scope="session")
def imbalance(admittance):
    """The worst mismatch at a grid's stored voltages, over the bus's admittance: about a voltage error."""

    def worst(grid):
        matrix, at = admittance(grid), {bus["idx"]: position for position, bus in enumerate(grid["Bus"])}
        voltage = np.array([bus["v0"] * np.exp(1j * bus["a0"]) for bus in grid["Bus"]])
        left = voltage * (matrix @ voltage).conj()
        for sign, units in ((1, grid["PQ"]), (-1, grid.generators)):
            for unit in units:
                left[at[unit["bus"]]] += sign * complex(unit["p0"], unit["q0"])
        return np.max(abs(left) / abs(matrix.diagonal()))

    return worst
