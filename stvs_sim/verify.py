"""The command that runs both engines on the same scenarios and compares them."""

from pathlib import Path
from typing import Annotated

import typer

from stvs_sim.common.cli import run
from stvs_sim.common.options import CaseName, Jobs, Overrides, Seed

MOST_LISTED = 10


def main(
    case_name: CaseName,
    n: Annotated[int, typer.Option("--n", help="Scenarios. ANDES takes seconds for each.")] = 20,
    seed: Seed = None,
    jobs: Jobs = None,
    overrides: Overrides = None,
    plot: Annotated[
        Path | None, typer.Option(help="Where to draw the worst scenario. [default: data/NAME_verify.png]")
    ] = None,
) -> None:
    """Compare the compiled engine with ANDES's solver. Exits 1 if under 95% of scenarios agree early on."""
    import numpy as np

    from stvs_sim.case import load_case
    from stvs_sim.dataset import Status
    from stvs_sim.simulator import Simulator
    from stvs_sim.sweeps import agreement

    case = load_case(case_name, overrides or ()).with_sweep(scenarios=n, seed=seed)
    simulator = Simulator(case)
    compiled, reference = simulator.run(jobs=jobs), simulator.with_engine("andes").run(jobs=jobs)
    gaps = agreement.compare(compiled, reference)
    share = agreement.share_within_tolerance(gaps)

    print(f"{case.name}: {n} scenarios at steps of up to {simulator.step * 1e3:g} ms")
    print(f"valid: {int((compiled.status == 0).sum())} compiled, {int((reference.status == 0).sum())} ANDES")
    print(f"within {agreement.EARLY_TOLERANCE} pu up to {agreement.EARLY_TIME} s after clearing: {share:.1%}")
    print(f"same verdict on synchronism: {float(gaps.same_synchronism.mean()):.1%}")
    for name, title in (("early", f"up to {agreement.EARLY_TIME} s"), ("whole", "over the whole run")):
        if len(finite := gaps[name].values[np.isfinite(gaps[name].values)]):
            median, high, worst = np.percentile(finite, [50, 95, 100])
            print(
                f"largest difference {title}: median {median:.4f}, 95th percentile {high:.4f}, worst {worst:.4f} pu"
            )
    apart = gaps.scenario[(gaps.early > agreement.EARLY_TOLERANCE) | ~gaps.same_synchronism].values
    for scenario in apart[:MOST_LISTED]:
        ours, theirs = (Status(runs.status.values[scenario]).name.lower() for runs in (compiled, reference))
        print(
            f"  scenario {scenario}: {gaps.early.values[scenario]:.4f} pu early; compiled {ours}, ANDES {theirs}"
        )

    path = plot or Path("data", f"{case.name}_verify.png")
    worst_scenario = int(gaps.early.where(np.isfinite(gaps.early), 0).idxmax())
    agreement.draw_scenario(compiled, reference, worst_scenario, path)
    print(f"worst scenario: {worst_scenario}, drawn in {path}")
    raise typer.Exit(int(share < agreement.REQUIRED_SHARE))


if __name__ == "__main__":
    run(main)
