"""Writing a trained model with its metrics and plots, without costing the user a file."""

import json
from os import PathLike
from pathlib import Path

import pandas as pd

from stvs_learn.models import folder as layout
from stvs_learn.options import FigureFormat
from stvs_learn.report import plots
from stvs_learn.training.fitting import Fitted
from stvs_sim.common.errors import StvsError


def save_model(
    fitted: Fitted, folder: str | PathLike[str], overwrite: bool = False, figures: str = "png"
) -> None:
    """Write a model with its metrics, split and plots. Nothing changes until every file is written.

    The plots are PNG, and also "pdf" or "svg" if `figures` says so.
    """
    if figures not in list(FigureFormat):
        raise StvsError(f"figures must be one of {', '.join(FigureFormat)}, not {figures!r}.")
    name = fitted.model.spec.name
    if not fitted.model.STORABLE:
        raise StvsError(
            f"a model folder holds only plain arrays. Save {name}'s `model.trained` with its own library."
        )
    with layout.replacing_folder(Path(folder), overwrite) as scratch:
        layout.write_model(fitted.model, scratch)
        (scratch / layout.METRICS).write_text(json.dumps(fitted.metrics, indent=1) + "\n", encoding="utf-8")
        fitted.split.to_csv(scratch / layout.SPLIT, index=False)
        drawn = {layout.CONFUSION_PLOT: plots.confusion_matrices({name: fitted.metrics["confusion"]})}
        if fitted.model.history:
            history = pd.DataFrame(fitted.model.history)
            history.to_csv(scratch / layout.HISTORY, index=False)
            drawn[layout.LEARNING_PLOT] = plots.learning_curves({name: history})
        if fitted.bus_ranking is not None:
            fitted.bus_ranking.to_csv(scratch / layout.RANKING, index=False)
            drawn[layout.RANKING_PLOT] = plots.pmu_counts(fitted.bus_ranking)
        for file, figure in drawn.items():
            plots.save(figure, scratch / file, "png", figures)
