"""The options that several commands share."""

from typing import Annotated

from typer import Option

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
