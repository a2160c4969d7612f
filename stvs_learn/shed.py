"""python -m stvs_learn.shed CASE: learn a load-shedding policy, and compare it with relays on new events."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from stvs_learn.interrupts import stopping_on_interrupt
from stvs_sim.common.cli import run
from stvs_sim.common.options import CaseName, Overrides

log = logging.getLogger("stvs_learn.shed")
_LIST = "Separated by commas."


@stopping_on_interrupt()
def main(
    case_name: CaseName,
    out: Annotated[Path | None, Option(help="The policy's folder.", show_default="policies/NAME")] = None,
    loads: Annotated[str | None, Option(help=f"Those that may be shed. {_LIST}", show_default="all")] = None,
    buses: Annotated[
        str | None, Option(help=f"More to watch and judge, beside those of the loads. {_LIST}")
    ] = None,
    envelope: Annotated[str, Option(help="A preset or a criteria file.")] = "stepped",
    delay: Annotated[float, Option(help="From an order to the breaker, in s.")] = 0.1,
    noise: Annotated[float, Option(help="The PMUs' standard deviation, in pu.")] = 0.002,
    n: Annotated[int, Option("--n", min=10, max=200_000, help="Events to learn from.")] = 20_000,
    test: Annotated[int, Option(min=1, max=20_000, help="New events to compare on.")] = 500,
    seed: Annotated[int, Option(min=0, help="Fixes the events, the noise and the starting weights.")] = 0,
    overrides: Overrides = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing policy.")] = False,
) -> None:
    """Learn to bring CASE's voltages inside an envelope after a fault, with the least load shed."""
    import numpy as np
    from rich.console import Console

    from stvs_learn.control import comparison
    from stvs_learn.control.learning import learn, shedding_grid
    from stvs_learn.control.policy import COMPARISON, COMPARISON_PLOT, FORMAT, write_policy
    from stvs_learn.control.tuning import tune, tuning_events
    from stvs_sim import load_case
    from stvs_sim.shedding import Task

    case = load_case(case_name, overrides or ())
    out = out or Path("policies", case.name)
    FORMAT.check_destination(out, overwrite)
    task = Task(loads=_listed(loads), buses=_listed(buses), envelope=envelope, delay=delay, noise=noise)
    grid = shedding_grid(case, task)
    training, testing = np.random.default_rng(seed).spawn(2)
    policy = learn(grid, n, training)
    log.info("Tuning the policy's caution, and the relays.")
    policy, relays = tune(policy, grid.draw(tuning_events(n), training), seed)
    log.info(f"Searching {test:,} new events for the best shedding in hindsight.")
    results = comparison.compare(policy, relays, grid.draw(test, testing), seed + 1)
    with FORMAT.replacing(out, overwrite) as scratch:
        write_policy(policy, scratch)
        report = {"format_version": FORMAT.version, "training_events": n, "seed": seed, **results}
        (scratch / COMPARISON).write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
        comparison.draw(results, scratch / COMPARISON_PLOT)
    print(comparison.headline(results))
    Console().print(comparison.table(results))
    print(f"The policy and its figure are in {out}.")


def _listed(text: str | None) -> Any:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


if __name__ == "__main__":
    run(main)
