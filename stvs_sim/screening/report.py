"""A screening as one page to hand on. It shows the worst, so its size does not grow with the list."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from stvs_sim.common.page import records, write_page
from stvs_sim.dataset import open_dataset
from stvs_sim.screening.criteria import Criteria
from stvs_sim.screening.margins import Margin

LISTED, DRAWN = 25, 6  # rows of a table; contingencies


class Screened(NamedTuple):
    dataset: Path
    assumptions: list[str]
    spans: NDArray[np.float64]  # `event_times`, by scenario
    contingencies: pd.DataFrame
    buses: pd.DataFrame


def tally(table: pd.DataFrame) -> dict[str, int]:
    counts = {"total": len(table), "passing": table.passes.sum(), "unsolved": table.passes.isna().sum()}
    counts |= {"failing": (~table.passes).sum(), "out_of_step": table.lost_synchronism.sum()}
    counts |= {name: (table.change == name).sum() for name in ("cured", "broken") if "change" in table}
    return {name: int(count) for name, count in counts.items()}


def write_report(
    path: Path, criteria: Criteria, margin: Margin | None, ours: Screened, against: Screened | None = None
) -> Path:
    table, figures = ours.contingencies, {}
    views = {
        "worst": table[table.passes.notna()],
        "unsolved": table[table.passes.isna()],
        "losing": table[table.load_lost > 0.05].sort_values("load_lost", ascending=False),
    }
    if margin:
        falling = table.margin.str.contains("below")
        # Nearest to failing first.
        views["margins"] = table.loc[
            table.critical.mask(falling, -table.critical).dropna().sort_values().index
        ]
    if against:
        views |= {name: table[table.change == name] for name in ("cured", "broken")}
    for name in {"worst", "cured"} & views.keys():
        if len(drawn := views[name].dropna(subset="worst_bus").head(DRAWN)):
            figures[name] = _trajectories(criteria, drawn, ours, against)
    return write_page(
        path,
        Path(__file__).with_name("report.html.jinja"),
        figures,
        {"number": _number},
        criteria=criteria,
        margin=margin,
        margin_notes=table.margin[table.critical.isna()].value_counts().to_dict() if margin else {},
        counts=tally(table),
        against_counts=tally(against.contingencies) if against else None,
        extra_loss=(table.load_lost - table.against_load_lost).agg(["mean", "max"]).to_dict()
        if against
        else None,
        cases=[_about(each) for each in (ours, against) if each],
        views={
            name: {"rows": records(rows.head(LISTED)), "total": len(rows)} for name, rows in views.items()
        },
        buses=records(ours.buses.head(LISTED)),
    )


def _about(screened: Screened) -> dict:
    with open_dataset(screened.dataset) as runs:
        about = {name: json.loads(runs.attrs[name]) for name in ("consents", "input_hashes", "versions")}
        about |= {name: runs.attrs[name] for name in ("name", "network", "engine", "step")}
        about |= {"buses": runs.sizes["bus"], "duration": float(runs.time[-1])}
        return about | {
            "rate": json.loads(runs.attrs["case"])["sweep"]["sample_rate"],
            "assumptions": screened.assumptions,
        }


def _trajectories(criteria: Criteria, rows: pd.DataFrame, ours: Screened, against: Screened | None) -> Figure:
    figure = Figure(figsize=(9.5, 0.4 + 2.4 * math.ceil(len(rows) / 2)), layout="constrained")
    for number, (scenario, row) in enumerate(rows.iterrows(), start=1):
        panel = figure.add_subplot(math.ceil(len(rows) / 2), 2, number)
        voltage = _on_the_clock(criteria, ours, scenario)
        panel.fill_between(
            voltage.time, voltage.min("bus"), voltage.max("bus"), color="0.87", label="all judged buses"
        )
        panel.plot(voltage.time, voltage.sel(bus=row.worst_bus), color="#0072b2", label="the worst bus")
        for other in against.contingencies.query("contingency == @row.contingency").index if against else ():
            assert against is not None
            theirs = _on_the_clock(criteria, against, other).reindex(bus=[row.worst_bus])
            panel.plot(theirs.time, theirs, color="#e69f00", linewidth=1, label="that bus in the other case")
        _draw_limits(panel, criteria, float(voltage.time[-1]))
        title = f"{row.contingency:.48}: bus {row.worst_bus}"
        panel.set_title(title, fontsize=10, loc="left", parse_math=False)
        end = row.recovery_time * 1.5 + 3 if row.passes else 4 if row.lost_synchronism else np.inf
        panel.set(xlim=(float(voltage.time[0]), min(end, float(voltage.time[-1]))), ylim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    figure.supxlabel(
        f"Seconds from {'clearing' if criteria.clock == 'clearing' else 'the event'}", fontsize=10
    )
    figure.supylabel(
        "Voltage (pu)" if criteria.relative_to == "nominal" else "Voltage over pre-fault", fontsize=10
    )
    return figure


def _on_the_clock(criteria: Criteria, screened: Screened, scenario: int) -> xr.DataArray:
    with open_dataset(screened.dataset) as runs:
        run = runs[["voltage", "prefault_voltage", "deenergised"]].isel(scenario=scenario).load()
    voltage = run.voltage.where(~run.deenergised) / (
        run.prefault_voltage if criteria.relative_to == "prefault" else 1
    )
    return voltage.assign_coords(time=run.time - criteria.origin(*screened.spans[scenario]))


def _draw_limits(panel: Axes, criteria: Criteria, end: float) -> None:
    style: dict[str, Any] = {"color": "#d55e00", "linewidth": 1.2}
    if steps := criteria.envelope:
        times = [*(step.after for step in steps), end]
        panel.stairs(
            [step.voltage for step in steps], times, baseline=None, label="the criteria's limits", **style
        )
    levels = [rule.voltage for rule in (criteria.recovery, *criteria.dips) if rule]
    if levels:
        panel.hlines(
            levels, 0, end, linestyle="--", label="_" * bool(steps) + "the criteria's limits", **style
        )


def _number(value: float | None, digits: int = 2, endless: str = "never") -> str:
    if value is None or math.isnan(value):
        return "–"
    return endless if math.isinf(value) else f"{value:,.{digits}f}"
