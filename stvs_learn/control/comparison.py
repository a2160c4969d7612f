"""No action, the relays, the policy and the best in hindsight, side by side on new events."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter
from rich.table import Table

from stvs_learn.control.hindsight import best_in_hindsight
from stvs_learn.control.policy import Policy
from stvs_learn.control.relays import Relays
from stvs_learn.control.trials import Trial, play, replay
from stvs_learn.control.tuning import single_order
from stvs_learn.report import plots
from stvs_sim.shedding import Episodes

IDLE, RELAYS, ONCE, POLICY, BEST = "No action", "Relays", "One order", "Policy", "Best in hindsight"
_COLOURS = ("#777777", "#e69f00", "#56b4e9", "#0072b2", "#009e73")
# By their keys in the results: a title, and whether it is a share.
_FIGURES = {
    "saved": ("Savable events that recover", True),
    "shed": ("MW shed in a savable event", False),
    "needless": ("Events that needed none, with shedding", True),
    "needless_shed": ("MW shed in an event that needed none", False),
    "unsavable_shed": ("MW shed in an unsavable event", False),
    "recovered": ("All events that recover", True),
}


def compare(policy: Policy, relays: Relays, events: Episodes, seed: int) -> dict[str, Any]:
    def trial(controller: Any, steps: int | None = None) -> Trial:
        return play(events, controller, np.random.default_rng(seed), steps)[0]  # with the same noise for each

    trials = {RELAYS: trial(relays), ONCE: trial(single_order(policy), 1), POLICY: trial(policy)}
    idle = replay(events, np.arange(len(events)), np.zeros_like(trials[POLICY].orders))
    results = summarise({IDLE: idle, **trials, BEST: best_in_hindsight(events, [*trials.values()])})
    stages = [
        dict(zip(("voltage", "delay", "share"), row, strict=True)) for row in relays.stages.round(3).tolist()
    ]
    return results | {"relay_stages": stages}


def summarise(trials: dict[str, Trial]) -> dict[str, Any]:
    """An event with an unsolved run under any of them is left out for all."""
    solved = np.all([trial.solved for trial in trials.values()], axis=0)
    quiet = solved & trials[IDLE].recovered
    savable, unsavable = (solved & ~quiet & (trials[BEST].recovered == saved) for saved in (True, False))
    groups = {"needed_none": quiet, "savable": savable, "unsavable": unsavable, "unsolved": ~solved}

    def mean(values: np.ndarray, rows: np.ndarray) -> float | None:
        return round(float(values[rows].mean()), 4) if rows.any() else None

    schemes = {
        name: {
            "saved": mean(trial.recovered, savable),
            "shed": mean(trial.shed, savable),
            "needless": mean(trial.shed > 0, quiet),
            "needless_shed": mean(trial.shed, quiet),
            "unsavable_shed": None if name == BEST else mean(trial.shed, unsavable),
            "recovered": mean(trial.recovered, solved),
        }
        for name, trial in trials.items()
    }
    return {"events": {name: int(rows.sum()) for name, rows in groups.items()}, "schemes": schemes}


def headline(results: dict[str, Any]) -> str:
    counts = results["events"]
    return (
        f"{sum(counts.values()):,} new events: {counts['needed_none']:,} needed no shedding, "
        f"{counts['savable']:,} can be saved, {counts['unsavable']:,} cannot, and "
        f"{counts['unsolved']:,} had a run that was not solved."
    )


def shown(results: dict[str, Any], key: str) -> list[str]:
    """One figure, for each scheme."""
    values = (scheme[key] for scheme in results["schemes"].values())
    return [
        "-" if value is None else format(value, ".1%" if _FIGURES[key][1] else ",.0f") for value in values
    ]


def table(results: dict[str, Any]) -> Table:
    printed = Table("", *results["schemes"], box=None)
    for column in printed.columns[1:]:
        column.justify = "right"
    for key, (title, _) in _FIGURES.items():
        printed.add_row(title, *shown(results, key))
    return printed


def draw(results: dict[str, Any], path: Path) -> None:
    figure, axes = plots.panels(3, 11, 2.9, sharey=True)
    for panel, (key, (title, is_share)) in zip(axes, _FIGURES.items(), strict=False):
        values = [scheme[key] or 0 for scheme in results["schemes"].values()]
        panel.bar_label(
            panel.barh([*results["schemes"]], values, color=_COLOURS), shown(results, key), padding=3
        )
        panel.set(xlabel=title, xlim=(0, 1.22 * (max(values) or 1)))
        if is_share:
            panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            panel.set_xticks([tick for tick in panel.get_xticks()[:-1] if tick <= 1])
    axes[0].invert_yaxis()
    figure.suptitle(headline(results), fontsize="medium")
    plots.save(figure, path, "png")
