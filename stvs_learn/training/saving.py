"""Writing labels and trained models, with their plots, without costing the user a file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from stvs_learn.labelling.datasets import LABEL_VARIABLES, typical_runs
from stvs_learn.models import folder as layout
from stvs_learn.options import FigureFormat
from stvs_learn.report import plots
from stvs_sim.common.errors import StvsError
from stvs_sim.common.files import replacing
from stvs_sim.dataset import FORMAT_VERSION

if TYPE_CHECKING:  # labelling need not wait for scikit-learn
    from stvs_learn.training.fitting import Fitted


def holds_labels(path: Path) -> bool:
    """Whether `path` is a file that `save_labels` wrote."""
    try:
        with xr.open_dataset(path, engine="netcdf4", decode_cf=False) as stored:
            return "label_rule" in stored.attrs and {"label"} < set(stored) <= set(LABEL_VARIABLES)
    except OSError, RuntimeError, ValueError, AttributeError:
        return False


def check_labels_destination(path: Path, dataset: Path, overwrite: bool, figures: str) -> None:
    """Earlier labels are replaced freely, since a few seconds make them again. Nothing else is."""
    if path.is_dir() or path.suffix.lower() in (".png", f".{figures}"):
        raise StvsError(f"--out {path} must name a netCDF file, such as labels.nc.")
    if path.exists() and path.samefile(dataset):
        raise StvsError(f"--out {path} is the dataset itself. Labels go in a file of their own.")
    if not overwrite and not holds_labels(path):
        for file in (path, path.with_suffix(".png"), path.with_suffix(f".{figures}")):
            if file.exists():
                raise StvsError(
                    f"{file} exists, and is not from labelling. Add --overwrite, or change --out."
                )


def save_labels(labelled: xr.Dataset, path: Path, figures: str) -> Path:
    """Write the label variables to `path`, and the plot of examples beside it. Gives the plot's path."""
    labels = labelled[list(LABEL_VARIABLES)].drop_encoding().assign_attrs(format_version=FORMAT_VERSION)
    with writing_netcdf(path) as scratch:
        labels.to_netcdf(scratch, engine="netcdf4", encoding={"bus_recovery_time": {"zlib": True}})
    plots.save(plots.trajectories(typical_runs(labelled)), path, "png", figures)
    return path.with_suffix(f".{figures}")


@contextmanager
def writing_netcdf(path: Path) -> Iterator[Path]:
    """Yield a scratch path for the netCDF library to write, which then becomes `path`."""
    with replacing(path) as scratch:
        try:
            yield scratch
        except (OSError, RuntimeError) as error:
            if "NetCDF" not in str(error) and scratch.name not in str(error):
                raise
            raise StvsError(f"{path} could not be written: {_why_unwritable(scratch, error)}.") from error


def _why_unwritable(file: Path, error: Exception) -> object:
    """netCDF calls a full disk "Permission denied" or "HDF error". A plain write gets the system's own word."""
    try:
        with file.open("ab") as stream:
            stream.write(bytes(2**20))
    except OSError as cause:
        return cause.strerror
    return error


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
