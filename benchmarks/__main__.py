"""Prints the benchmark's table, in Markdown."""

import tempfile
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from stvs_sim.common.cli import run

Area = StrEnum(
    "Area",
    [
        "simulation",
        "grids",
        "loads",
        "screening",
        "agreement",
        "precision",
        "learning",
        "paper",
        "adaptive",
        "online",
        "shedding",
    ],
)


def main(
    areas: Annotated[list[Area] | None, typer.Argument(help="[default: all]")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Small inputs only.")] = False,
    peer: Annotated[
        str | None, typer.Option(help="A command that prints another simulator's CPU ms for a 39-bus run.")
    ] = None,
    large: Annotated[
        tuple[Path, str] | None,
        typer.Option(help="A large grid's case file, and the peer's command for its twin."),
    ] = None,
    cases: Annotated[
        list[Path] | None, typer.Option("--case", help="Another case file for `grids` and `screening`.")
    ] = None,
    keep: Annotated[Path | None, typer.Option(help="Keep the inputs here, and reuse ANDES's runs.")] = None,
) -> None:
    """Time every feature. All of it takes some hours on two cores."""
    options: dict[str, dict[str, Any]] = {
        "simulation": {"peer": peer, "large": large},
        **{area: {"others": cases or []} for area in ("grids", "screening")},
    }
    with tempfile.TemporaryDirectory() as scratch:
        workspace = keep or Path(scratch)
        workspace.mkdir(parents=True, exist_ok=True)
        for area in areas or Area:
            print(f"\n| {area.title()} | Measured |\n|---|---|")
            measure = import_module(f"benchmarks.{area}").measure
            for what, figure in measure(workspace, quick, **options.get(area, {})):
                print(f"| {what} | {figure} |", flush=True)


if __name__ == "__main__":
    run(main)
