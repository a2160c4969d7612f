"""python -m stvs_learn.study: the paper's five case studies, and a report."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stvs_learn.interrupts import stopping_on_interrupt
from stvs_learn.models import MODELS
from stvs_learn.options import (
    EpochsOption,
    FiguresOption,
    PaperRecipeOption,
    RuleOption,
    SeedOption,
    SplitOption,
)
from stvs_learn.studies import CASES
from stvs_sim.common.cli import run


@stopping_on_interrupt()
def main(
    dataset: Annotated[Path, Argument(help="A file that stvs_sim.sweep wrote.")],
    contingency: Annotated[
        Path | None, Option(help="A sweep of the same grid with an outage, for the transfer case.")
    ] = None,
    out: Annotated[Path | None, Option(help="The study's folder.", show_default="studies/DATASET")] = None,
    cases: Annotated[str, Option(help=f"Some of {','.join(CASES)}, or of I to V.")] = "all",
    models: Annotated[str, Option(help=f"Some of {','.join(MODELS)}, and your own as FILE.py:NAME.")] = "all",
    noise: Annotated[float, Option(help="The noise case's standard deviation, in pu.")] = 0.01,
    labelled_runs: Annotated[
        int | None,
        Option(help="The runs that the transfer case learns from.", show_default="260; 340 above 20 buses"),
    ] = None,
    rule: RuleOption = None,
    split_by: SplitOption = None,
    figures: FiguresOption = None,
    epochs: EpochsOption = None,
    seed: SeedOption = 0,
    paper_recipe: PaperRecipeOption = False,
) -> None:
    """Compare the models on clean, noisy and missing data, other windows and an outage.

    Each result is saved as it finishes. Run the command again to resume, or to add cases or models.
    """
    from stvs_learn.data.spec import Recipe
    from stvs_learn.labelling.rule import LabelRule
    from stvs_learn.report.text import describe_results
    from stvs_learn.studies.runner import run_study
    from stvs_learn.studies.store import Store

    store = Store(out or Path("studies", dataset.stem))
    table = run_study(
        dataset,
        contingency,
        out=store.folder,
        cases=cases,
        models=models,
        figures=figures,
        noise=noise,
        labelled_runs=labelled_runs,
        split=split_by,
        rule=LabelRule.parse(rule, store.rule()) if rule else None,
        recipe=Recipe(seed=seed, epochs=epochs, paper=paper_recipe),
    )
    print(f"{describe_results(table)}\nResults: {store.table_path}\nReport: {store.folder / 'report.html'}")


if __name__ == "__main__":
    run(main)
