"""python -m stvs_learn.label: a dataset's class mix, example plots and labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stvs_learn.interrupts import stopping_on_interrupt
from stvs_learn.options import FiguresOption, RuleOption
from stvs_sim.common.cli import run


@stopping_on_interrupt()
def main(
    dataset: Annotated[Path, Argument(help="A file that stvs_sim.sweep wrote.")],
    out: Annotated[
        Path | None,
        Option(
            help="The labels' netCDF file; the plot goes beside it.", show_default="labels/ by the dataset"
        ),
    ] = None,
    rule: RuleOption = None,
    figures: FiguresOption = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that hold something else.")] = False,
) -> None:
    """Label each run as unstable, stable or FIDVR, print the class mix, and draw an example of each class."""
    from stvs_learn.data.paper import class_counts, grid_of
    from stvs_learn.labelling.datasets import label_dataset
    from stvs_learn.labelling.rule import LabelRule
    from stvs_learn.report.labels import check_labels_destination, save_labels
    from stvs_learn.report.text import describe_mix
    from stvs_sim.dataset import open_dataset

    out = out or dataset.parent / "labels" / f"{dataset.stem}.nc"
    with open_dataset(dataset) as runs:
        check_labels_destination(out, dataset, overwrite, figures or "png")
        labelled = label_dataset(runs, LabelRule.parse(rule or ()))
        mix = describe_mix(labelled, class_counts(grid_of(runs)))
        plot = save_labels(labelled, out, figures or "png")
    print(f"{mix}\nLabels: {out}\nExamples: {plot}")


if __name__ == "__main__":
    run(main)
