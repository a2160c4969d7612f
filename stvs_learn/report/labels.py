"""Writing labels and their plot, without costing the user a file."""

from pathlib import Path

import xarray as xr

from stvs_learn.data.netcdf import writing_netcdf
from stvs_learn.labelling.datasets import LABEL_VARIABLES, typical_runs
from stvs_learn.report import plots
from stvs_sim.common.errors import StvsError
from stvs_sim.dataset import FORMAT_VERSION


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
