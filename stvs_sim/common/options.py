"""The arguments that the commands which take a case share."""

from typing import Annotated

import typer

CaseName = Annotated[
    str, typer.Argument(metavar="CASE", help="A TOML case file, or a bundled name such as ieee9 or ne39.")
]
Seed = Annotated[int | None, typer.Option(help="Replaces the case's sweep.seed.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Workers. [default: one for each core]")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a key of the case: 'load.motor_share=[0.5,0.8]'."
    ),
]
Engine = Annotated[str, typer.Option(help="compiled, or andes for ANDES's own solver.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on a Dask cluster.")]
