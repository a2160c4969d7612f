"""A model's folder: its files, and how a model is written to it and read back."""

from pathlib import Path

from stvs_learn.data.spec import ModelSpec
from stvs_learn.folders import WEIGHTS, FolderFormat
from stvs_learn.models.base import Model
from stvs_learn.models.registry import model_class

METRICS, HISTORY = "metrics.json", "history.csv"
CONFUSION_PLOT, LEARNING_PLOT = "confusion_matrix.png", "learning_curve.png"
SPLIT, RANKING, RANKING_PLOT = "split.csv", "bus_ranking.csv", "bus_ranking.png"
_PLOTS = [
    Path(plot).with_suffix(suffix).name
    for plot in (CONFUSION_PLOT, LEARNING_PLOT, RANKING_PLOT)
    for suffix in (".png", ".pdf", ".svg")
]
FORMAT = FolderFormat("model", "fit", version=2, reports=(METRICS, HISTORY, SPLIT, RANKING, *_PLOTS))
DESCRIPTION, check_destination, replacing_folder = (
    FORMAT.description,
    FORMAT.check_destination,
    FORMAT.replacing,
)


def write_model(model: Model, folder: Path) -> None:
    """Write what prediction needs into an existing `folder`."""
    FORMAT.write(folder, model.spec.model_dump(mode="json"), model.arrays)


def read_model(folder: Path) -> Model:
    version, spec, arrays = FORMAT.read(folder)
    with FORMAT.reading(folder):
        kind = model_class(spec["name"])
    try:
        model = (kind.from_format_1 if version == 1 else kind)(ModelSpec(**spec), arrays)
        if absent := set(kind.ARRAYS) - set(model.arrays):
            raise KeyError(min(absent))
    except KeyError as error:
        raise FORMAT.damaged(folder, f"{WEIGHTS} lacks the array {error}") from error
    return model
