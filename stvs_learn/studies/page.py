"""A study's saved results as one self-contained page."""

from pathlib import Path

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from stvs_learn.data import paper
from stvs_learn.labelling.rule import LabelRule
from stvs_learn.metrics import Metrics
from stvs_learn.models.folder import HISTORY
from stvs_learn.report import plots
from stvs_learn.report.text import describe_rule
from stvs_learn.report.trade_offs import trade_offs
from stvs_learn.studies.store import Store
from stvs_sim.common.page import records, write_page

TRANSFER_TITLES = {"unchanged": "Without transfer", "scratch": "From nothing", "adapted": "With transfer"}


def write_report(store: Store, figure_format: str | None = None) -> Path:
    """Write report.html, and with a `figure_format` each of its figures as a file in figures/."""
    manifest, table = store.manifest(), store.table()
    cases = {str(case): rows for case, rows in table.groupby("case", sort=False)}
    base = {key.model: metrics for key, metrics in store.results().items() if key.case == "base"}
    figures = _figures(store, cases, base)
    if figure_format:
        for name, figure in figures.items():
            plots.save(figure, store.folder / "figures" / name, figure_format)
    return write_page(
        store.folder / "report.html",
        Path(__file__).with_name("report.html.jinja"),
        figures,
        {"percent": _percent, "duration": _duration},
        **manifest,
        rule=describe_rule(LabelRule(**manifest["settings"]["rule"])),
        cases={case: records(rows) for case, rows in cases.items()},
        ranking=_ranking(cases["base"]) if "base" in cases else None,
        base=base,
        paper_counts=paper.class_counts(manifest["about"]["network"]),
        class_titles=plots.CLASS_TITLES,
        transfer_titles=TRANSFER_TITLES,
    )


def _figures(store: Store, cases: dict[str, pd.DataFrame], base: dict[str, Metrics]) -> dict[str, Figure]:
    figures = {
        "trajectories": plots.trajectories(xr.Dataset.from_dict(store.manifest()["about"]["typical_runs"]))
    }
    if base:
        figures["confusion"] = plots.confusion_matrices({name: base[name]["confusion"] for name in base})
        if any("trade_offs" in metrics for metrics in base.values()):
            figures["trade_offs"] = trade_offs(base)
        files = {name: store.model_folder(name) / HISTORY for name in base}
        if histories := {name: pd.read_csv(file) for name, file in files.items() if file.is_file()}:
            figures["learning"] = plots.learning_curves(histories)
    if "missing" in cases:
        figures["missing"] = plots.trend(cases["missing"], "Missing values (%)", scale=100)
    if "window" in cases:
        figures["window"] = plots.trend(cases["window"], "Window (s)")
    if "transfer" in cases:
        figures["transfer"] = plots.comparison(cases["transfer"], TRANSFER_TITLES)
    return figures


def _ranking(base: pd.DataFrame) -> dict[str, list[str]]:
    """The models from best to worst, here and in the paper, and those within reach of the best."""
    ours = base.sort_values("accuracy", ascending=False, kind="stable")
    shared = ours.dropna(subset="paper_accuracy")
    return {
        "ours": ours.model.tolist(),
        "near_best": ours.model[ours.accuracy_high >= ours.accuracy_low.iloc[0]].tolist(),
        "shared": shared.model.tolist(),
        "paper": shared.sort_values("paper_accuracy", ascending=False).model.tolist(),
    }


def _percent(share: float | None, digits: int = 2) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"
