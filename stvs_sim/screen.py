"""The command that screens a grid's contingencies against voltage recovery criteria."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stvs_sim.common.cli import run
from stvs_sim.common.options import CaseName, Engine, Jobs, Overrides, Scheduler


def main(
    case_name: CaseName,
    criteria: Annotated[
        str, Option(metavar="NAME|FILE", help="wecc, pjm, ercot, ercot-multiple, stepped, or a TOML file.")
    ] = "wecc",
    margin: Annotated[
        str | None,
        Option(metavar="KEY=[LOW,HIGH]", help="Find where each starts to fail: 'fault.duration=[0.02,0.5]'."),
    ] = None,
    against: Annotated[
        str | None, Option(metavar="CASE", help="The case before a remedy, to compare with.")
    ] = None,
    out: Annotated[Path | None, Option(help="The folder to write. [default: screenings/NAME]")] = None,
    area: Annotated[list[int] | None, Option(help="Only contingencies in this area. Repeatable.")] = None,
    zone: Annotated[list[int] | None, Option(help="Only contingencies in this zone. Repeatable.")] = None,
    min_kv: Annotated[float | None, Option(help="Only contingencies at this voltage level or above.")] = None,
    max_kv: Annotated[float | None, Option(help="Only contingencies at this voltage level or below.")] = None,
    jobs: Jobs = None,
    engine: Engine = "compiled",
    overrides: Overrides = None,
    scheduler: Scheduler = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace another screening in the folder.")
    ] = False,
) -> None:
    """Run the contingencies of CASE, or N-1, and report which recover. A stopped screening resumes when run again."""
    from stvs_sim.case import load_case
    from stvs_sim.screening.folder import REPORT
    from stvs_sim.screening.report import tally
    from stvs_sim.screening.run import screen_case
    from stvs_sim.screening.study_case import Scope

    case = load_case(case_name, overrides or ())
    other = load_case(against, overrides or ()) if against else None
    folder = out or Path("screenings", case.name)
    scope = Scope(tuple(area or ()), tuple(zone or ()), min_kv, max_kv)
    table = screen_case(case, folder, criteria, margin, other, scope, engine, jobs, scheduler, overwrite)
    counts = tally(table)
    print(
        "{total:,} contingencies: {passing:,} pass, {failing:,} fail, {unsolved:,} not solved".format(
            **counts
        )
    )
    for row in table[table.passes.eq(False).fillna(False)].head(5).itertuples():
        print(f"  {row.contingency}: {row.reason}")
    if other:
        print(f"against {other.name}: {counts['cured']:,} cured, {counts['broken']:,} broken")
    if margin:
        found = table.critical.dropna()
        print(
            f"{len(found):,} critical values"
            + f", from {found.min():.4g} to {found.max():.4g}" * bool(len(found))
        )
    print(f"report: {folder / REPORT}")


if __name__ == "__main__":
    run(main)
