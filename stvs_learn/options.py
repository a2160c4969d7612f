"""The options that several commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Option


class FigureFormat(StrEnum):
    PNG = "png"
    PDF = "pdf"
    SVG = "svg"


FiguresOption = Annotated[
    FigureFormat | None, Option(help="Save the figures in this format too.", case_sensitive=False)
]
SplitOption = Annotated[
    str | None,
    Option(
        metavar="outages|fault_line|contingency|FILE",
        help="Test on whole groups that training never sees, or on the ids in a file such as a model's split.csv.",
        show_default="at random",
    ),
]
RuleOption = Annotated[
    list[str] | None,
    Option(
        "--rule",
        metavar="KEY=VALUE",
        help="Change the label rule: low_voltage, low_share, final_span, settle_time, longest_low, "
        "tvsi_limit, tvsi_span or deviation_floor. Repeatable.",
    ),
]
SeedOption = Annotated[int, Option(help="Fixes the split, the starting weights and the noise.")]
EpochsOption = Annotated[int | None, Option(help="The most epochs that a network trains for.")]
MissToleranceOption = Annotated[
    float | None,
    Option(help="The share of unstable events that an adaptive model may call stable: 0.005 is 0.5%."),
]
PaperRecipeOption = Annotated[
    bool,
    Option("--paper-recipe", help="Train networks as in the paper: 200 epochs of Adam in batches of 32."),
]
