"""Keeps redispatch within what each unit's governor lets it hold."""

from stvs_sim.grid.records import Grid, Record

MARGIN = 0.02  # of the rating: the turbine also covers the stator's losses and a share of the grid's


def narrow_dispatch_limits(grid: Grid) -> None:
    """Narrow each generator's `pmin` and `pmax` to its governor's, but never past its present output."""
    generators = {generator["idx"]: generator for generator in grid.generators}
    machines = {record["idx"]: record for model in ("GENROU", "GENCLS") for record in grid[model]}
    for model, records in grid.devices.items():
        for record in records:
            if record.get("syn") in machines and (limits := _turbine_range(model, record)):
                generator = generators[machines[record["syn"]]["gen"]]
                rating = (record.get("Tn") or generator["Sn"]) / grid.base_mva
                generator["pmin"] = max(generator["pmin"], rating * (limits[0] and limits[0] + MARGIN))
                generator["pmax"] = min(generator["pmax"], rating * (limits[1] - MARGIN))
    for generator in generators.values():
        generator["pmin"] = min(generator["pmin"], generator["p0"])
        generator["pmax"] = max(generator["pmax"], generator["p0"])


def _turbine_range(model: str, record: Record) -> tuple[float, float] | None:
    """In pu of the turbine's rating. None for a model that is no governor."""
    if model in ("HYGOV", "HYGOVDB"):
        low, high = (record["At"] * (record[gate] - record["qNL"]) for gate in ("GMIN", "GMAX"))
        return low, high
    if model == "GAST":
        return record["VMIN"], min(record["VMAX"], record["AT"])
    if model.startswith("TGOV1"):
        return record["VMIN"], record["VMAX"]
    return (record["PMIN"], record["PMAX"]) if model in ("IEEEG1", "IEESGO") else None
