"""The networks of the two bundled grids, which are pandapower's."""

from math import radians

from stvs_sim.grid.records import Grid

RATINGS = {
    "ieee9": {1: 247.5, 2: 192.0, 3: 128.0},
    "ne39": dict(
        zip(range(30, 40), (1e3, 700.0, 800.0, 800.0, 600.0, 800.0, 700.0, 700.0, 1e3, 1e4), strict=True)
    ),
}


def read_bundled(name: str) -> Grid:
    import pandapower
    import pandapower.networks

    net = pandapower.networks.case9() if name == "ieee9" else pandapower.networks.case39()
    numbers = list(range(1, 40))
    if name == "ieee9":
        numbers = [1, 2, 3, 4, 6, 9, 8, 7, 5]
        net.ext_grid["vm_pu"], net.gen["vm_pu"] = 1.04, 1.025
    pandapower.runpp(net, numba=False, calculate_voltage_angles=True)
    ppc, ratings = net._ppc, RATINGS[name]
    grid = Grid(100.0, 60.0, {model: [] for model in ("Bus", "Line", "Shunt", "PQ", "PV", "Slack")})
    for number, row in sorted(zip(numbers, ppc["bus"].tolist(), strict=False)):
        grid["Bus"].append({"idx": number, "Vn": row[9], "v0": row[7], "a0": radians(row[8])})
        if row[2]:
            grid["PQ"].append(
                {
                    "idx": str(number),
                    "name": str(number),
                    "bus": number,
                    "p0": row[2] / 100,
                    "q0": row[3] / 100,
                }
            )
    for row in ppc["branch"].real.tolist():
        ends = numbers[int(row[0])], numbers[int(row[1])]
        ends = ends if row[8] != 1 else (min(ends), max(ends))
        label = "{}-{}".format(*ends)
        grid["Line"].append(
            {
                "idx": label,
                "name": label,
                "bus1": ends[0],
                "bus2": ends[1],
                "r": row[2],
                "x": row[3],
                "g": 0.0,
                "b": row[4],
                "tap": row[8],
                "phi": 0.0,
                "trans": int(row[4] == 0),
            }
        )
    grid["Line"].sort(key=lambda line: sorted((line["bus1"], line["bus2"])))
    for position, row in enumerate(ppc["gen"].tolist()):
        bus = numbers[int(row[0])]
        grid["PV" if position else "Slack"].append(
            {
                "idx": str(bus),
                "name": str(bus),
                "bus": bus,
                "Sn": ratings[bus],
                "Vn": 345.0,
                "p0": row[1] / 100,
                "q0": row[2] / 100,
                "v0": row[5],
                "pmin": 0.0,
                "pmax": min(ratings[bus], 2000) / 100,
            }
        )
    return grid
