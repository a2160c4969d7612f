"""PSS/E dynamic data."""

from pathlib import Path

from stvs_sim.grid.records import Grid

LAYOUTS = {
    "GENROU": "Td10 Td20 Tq10 Tq20 H D xd xq xd1 xq1 xd2 xl S10 S12",
    "IEEET1": "TR KA TA VRMAX VRMIN KE TE KF TF Switch E1 SE1 E2 SE2",
    "TGOV1": "R T1 VMAX VMIN T2 T3 Dt",
}


def attach_dynamics(grid: Grid, path: Path) -> None:
    generators = {generator["name"]: generator for generator in grid.generators}
    for line in path.read_text().splitlines():
        if fields := line.partition("/")[0].replace("'", "").split():
            name, model = fields[:2]
            record: dict = dict(zip(LAYOUTS[model].split(), map(float, fields[3:]), strict=True))
            if model == "GENROU":
                record |= {key: generators[name][key] for key in ("bus", "Sn", "Vn")}
                record |= {
                    "gen": name,
                    "fn": grid.frequency,
                    "M": 2 * record.pop("H"),
                    "xq2": record["xd2"],
                    "ra": 0.0,
                }
            else:
                record["syn"] = f"GENROU_{name}"
            grid.devices.setdefault(model, []).append({"idx": f"{model}_{name}"} | record)
