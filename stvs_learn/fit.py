"""python -m stvs_learn.fit: train a classifier and save its folder."""

import logging
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stvs_learn.interrupts import stopping_on_interrupt
from stvs_learn.models import DEFAULT_MODEL, MODELS, check_model_name, load_model
from stvs_learn.options import (
    EpochsOption,
    FiguresOption,
    MissToleranceOption,
    PaperRecipeOption,
    RuleOption,
    SeedOption,
    SplitOption,
)
from stvs_sim.common.cli import run
from stvs_sim.common.errors import StvsError

log = logging.getLogger("stvs_learn.fit")


@stopping_on_interrupt()
def main(
    datasets: Annotated[
        list[Path] | None, Argument(help="Sweeps of one grid. With none, the newest in data/.")
    ] = None,
    model: Annotated[str | None, Option(help=f"{', '.join(MODELS)}.", show_default=DEFAULT_MODEL)] = None,
    window: Annotated[
        float | None,
        Option(help="Seconds after clearing that the model sees.", show_default="0.25; adaptive 2"),
    ] = None,
    rate: Annotated[float | None, Option(help="Train for a PMU feed of this many frames a second.")] = None,
    buses: Annotated[str | None, Option(help="The buses that have a PMU: 4,7,9.", show_default="all")] = None,
    noise: Annotated[float | None, Option(help="Noise on all data, in pu: 0.01 is 1%.")] = None,
    miss_tolerance: MissToleranceOption = None,
    rule: RuleOption = None,
    split_by: SplitOption = None,
    figures: FiguresOption = None,
    epochs: EpochsOption = None,
    seed: SeedOption = 0,
    paper_recipe: PaperRecipeOption = False,
    grid_search: Annotated[
        bool, Option("--grid-search", help="Choose hyperparameters by five-fold cross-validation.")
    ] = False,
    start: Annotated[Path | None, Option("--from", help="A model folder to adapt to a changed grid.")] = None,
    labelled_runs: Annotated[
        int | None, Option(help="Learn from only this many runs, and test on all the others.")
    ] = None,
    choose_runs: Annotated[
        bool,
        Option(
            "--choose-runs", help="With --from: let the model pick its labelled runs from half of the runs."
        ),
    ] = False,
    rank_buses: Annotated[
        bool,
        Option("--rank-buses", help="Rank the buses for PMUs, and test a model on the best 1, 2, 3, 4, 8..."),
    ] = False,
    unseen_topologies: Annotated[
        bool, Option(help="Score outages that training never saw, by a second model if need be.")
    ] = True,
    out: Annotated[Path | None, Option(help="The model's folder.", show_default="models/DATASET")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model in that folder.")] = False,
) -> None:
    """Train a classifier on 80% of the runs, validate it on 10% and test it on the other 10%."""
    check_model_name(model or DEFAULT_MODEL)
    from stvs_learn.data.spec import Recipe
    from stvs_learn.labelling.rule import LabelRule
    from stvs_learn.models.folder import check_destination
    from stvs_learn.report.text import describe_metrics, describe_ranking
    from stvs_learn.training.fitting import adapt_model, fit_model
    from stvs_learn.training.saving import save_model
    from stvs_sim.dataset import open_dataset

    recipe = Recipe(seed=seed, epochs=epochs, paper=paper_recipe, grid_search=grid_search)
    paths = datasets or [_newest_dataset(Path("data"))]
    base = load_model(start) if start else None
    name = model or (base.spec.name if base else DEFAULT_MODEL)
    out = out or _default_folder(paths[0], name, rate)
    check_destination(out, overwrite)
    if choose_runs and base is None:
        raise StvsError("--choose-runs is for adapting a model: name one with --from.")
    chosen_buses = _parse_buses(buses)
    chosen_rule = LabelRule.parse(rule or (), base.spec.rule if base else None)
    with ExitStack() as files:
        opened = [files.enter_context(open_dataset(path)) for path in paths]
        if base is None:
            fitted = fit_model(
                opened,
                name,
                window=window,
                rate=rate,
                buses=chosen_buses,
                noise=noise or 0.0,
                rule=chosen_rule if rule else None,
                recipe=recipe,
                labelled_runs=labelled_runs,
                miss_tolerance=miss_tolerance,
                split=split_by,
                unseen_topologies=unseen_topologies,
                rank_buses=rank_buses,
            )
        else:
            _refuse_changes(
                model=(model, base.spec.name),
                window=(window, base.window),
                rate=(rate, base.rate),
                buses=(chosen_buses, base.buses),
                noise=(noise, base.spec.measurement.noise),
                rule=(chosen_rule, base.spec.rule),
                grid_search=(grid_search, False),
                rank_buses=(rank_buses, False),
            )
            base = base if miss_tolerance is None else base.tolerating(miss_tolerance)
            fitted = adapt_model(
                base,
                opened,
                recipe=recipe,
                labelled_runs=labelled_runs,
                split=split_by,
                choose_runs=choose_runs,
            )
    save_model(fitted, out, overwrite, figures or "png")
    print(describe_metrics(fitted.model.spec, fitted.metrics))
    if fitted.bus_ranking is not None:
        print(describe_ranking(fitted.bus_ranking))
    print(f"Model: {out}")


def _newest_dataset(folder: Path) -> Path:
    from stvs_learn.report.labels import holds_labels

    for path in sorted(folder.glob("*.nc"), key=lambda path: path.stat().st_mtime, reverse=True):
        if not holds_labels(path):
            log.info(f"Using {path}, the newest dataset in {folder}/.")
            return path
    raise StvsError(f"there is no dataset in {folder}/. Make one with `python -m stvs_sim.sweep ne39`.")


def _default_folder(dataset: Path, name: str, rate: float | None) -> Path:
    parts = dataset.stem, name if name != DEFAULT_MODEL else "", f"{rate:g}fps" if rate else ""
    return Path("models", "-".join(filter(None, parts)))


def _parse_buses(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    numbers = re.findall(r"[^\s,;]+", text)
    if not numbers or not all(number.isdecimal() for number in numbers):
        raise StvsError(f"--buses {text!r}: give bus numbers with commas between them, such as 4,7,9.")
    return tuple(map(int, numbers))


def _refuse_changes(**options: tuple[object, object]) -> None:
    for option, (given, kept) in options.items():
        if given is not None and given != kept:
            raise StvsError(
                f"--from keeps the model's own settings, and --{option.replace('_', '-')} would change them. "
                "Drop that option, or drop --from to train a new model."
            )


if __name__ == "__main__":
    run(main)
