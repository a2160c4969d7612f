"""python -m stvs_learn.sample: a sweep that spends its runs near the boundaries between the classes."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stvs_learn.interrupts import stopping_on_interrupt
from stvs_learn.options import RuleOption
from stvs_sim.common.cli import run
from stvs_sim.common.errors import StvsError
from stvs_sim.common.options import CaseName, Jobs, Overrides, Seed


@stopping_on_interrupt()
def main(
    case_name: CaseName,
    n: Annotated[
        int | None, Option("--n", help="Runs in all.", show_default="a third of the case's sweep.scenarios")
    ] = None,
    seed: Seed = None,
    out: Annotated[
        Path | None, Option(help="The dataset to write.", show_default="data/NAME_boundary.nc")
    ] = None,
    rule: RuleOption = None,
    jobs: Jobs = None,
    overrides: Overrides = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing dataset.")] = False,
) -> None:
    """Simulate CASE in rounds, each where the class is hardest to guess. A random tenth is kept for the test."""
    from stvs_learn.data.netcdf import writing_netcdf
    from stvs_learn.labelling.rule import LabelRule
    from stvs_learn.sampling.rounds import boundary_runs
    from stvs_learn.sampling.writing import write_pieces
    from stvs_sim import Simulator, load_case

    case = load_case(case_name, overrides or ()).with_sweep(seed=seed)
    chosen_rule = LabelRule.parse(rule or ())
    out, n = out or Path("data", f"{case.name}_boundary.nc"), case.sweep.scenarios // 3 if n is None else n
    if out.is_dir() or (out.exists() and not overwrite):
        raise StvsError(f"{out} already exists. Choose another --out, or add --overwrite to replace a file.")
    with writing_netcdf(out) as scratch:
        write_pieces(boundary_runs(Simulator(case), n, chosen_rule, jobs), scratch)
    print(f"{out}: {n:,} runs")


if __name__ == "__main__":
    run(main)
