"""The networks of the two bundled grids: pandapower's, with the changes that cases/README.md lists."""

from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Equipment
from stvs_sim.readers.pandapower_net import convert_pandapower

# MVA by bus: the bases of the machine data in the DYR files.
_RATINGS: dict[str, dict[int, float]] = {
    "ieee9": {1: 247.5, 2: 192, 3: 128},
    "ne39": {30: 1000, 31: 700, 32: 800, 33: 800, 34: 600, 35: 800, 36: 700, 37: 700, 38: 1000, 39: 10_000},
}
_MOST_DISPATCHED = 2000  # MW; bus 39 stands for the outside system, whose rating is not there to be used


def read_bundled(name: str, consent: Consent) -> Equipment:
    import pandapower.networks

    if name == "ieee9":
        net = pandapower.networks.case9()
        net.bus["name"] = [1, 2, 3, 4, 6, 9, 8, 7, 5]  # the textbook's numbering and set points
        net.ext_grid["vm_pu"], net.gen["vm_pu"] = 1.04, 1.025
    else:
        net = pandapower.networks.case39()
    equipment = convert_pandapower(net, name, consent)
    for generator in equipment.generators:
        generator.mva = float(_RATINGS[name][generator.bus])
        generator.pmin, generator.pmax = 0.0, min(generator.mva, _MOST_DISPATCHED) / equipment.base_mva
    for branch in equipment.branches:
        branch.is_line &= bool(branch.charging)  # pandapower has step-up transformers of ratio 1 as lines
        if branch.tap == 1:
            branch.bus1, branch.bus2 = sorted((branch.bus1, branch.bus2))
    equipment.branches.sort(key=lambda branch: sorted((branch.bus1, branch.bus2)))
    equipment.loads.sort(key=lambda load: load.bus)
    return equipment
