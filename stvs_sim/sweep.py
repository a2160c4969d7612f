"""The command that runs a case's scenarios into a netCDF dataset."""

import time
from pathlib import Path
from typing import Annotated

import typer

from stvs_sim.common.cli import run
from stvs_sim.common.options import CaseName, Engine, Jobs, Overrides, Scheduler, Seed


def main(
    case_name: CaseName,
    n: Annotated[int | None, typer.Option("--n", help="Replaces the case's sweep.scenarios.")] = None,
    seed: Seed = None,
    out: Annotated[Path | None, typer.Option(help="The dataset to write. [default: data/NAME.nc]")] = None,
    jobs: Jobs = None,
    engine: Engine = "compiled",
    overrides: Overrides = None,
    scheduler: Scheduler = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing dataset.")] = False,
) -> None:
    """Simulate the faults of CASE and write their voltages as netCDF. A stopped sweep resumes when run again."""
    started = time.perf_counter()
    from stvs_sim.case import load_case
    from stvs_sim.dataset import Status
    from stvs_sim.simulator import Simulator
    from stvs_sim.sweeps.runner import write_sweep
    from stvs_sim.sweeps.storage import read_statuses

    case = load_case(case_name, overrides or ()).with_sweep(scenarios=n, seed=seed)
    path = out or Path("data", f"{case.name}.nc")
    write_sweep(lambda: Simulator(case, engine).sweep(), path, jobs, scheduler, overwrite)
    statuses = read_statuses(path)
    counts = {status.name.lower().replace("_", " "): int((statuses == status).sum()) for status in Status}
    summary = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    print(f"{path}: {len(statuses):,} runs ({summary}) in {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    run(main)
