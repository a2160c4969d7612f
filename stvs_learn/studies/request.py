"""What a study is asked to do."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import Field

from stvs_learn.data.spec import Recipe
from stvs_learn.labelling.rule import LabelRule
from stvs_learn.models.own import import_model
from stvs_learn.models.registry import MODELS, OWN_MODELS, check_model_name
from stvs_learn.studies import CASES
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.common.validation import Settings


class StudyRequest(Settings):
    cases: tuple[str, ...] = tuple(CASES)
    models: tuple[str, ...] = tuple(MODELS)
    noise: float = Field(default=0.01, gt=0, le=0.2)  # pu
    labelled_runs: int | None = None  # for the transfer case; None takes the paper's number
    split: Any = None  # a grouping or the ids, as `fit_model` takes them; None splits at random
    rule: LabelRule | None = None  # None takes that of the dataset's labels, or the default
    recipe: Recipe = Recipe()


def choose_cases(text: str, has_contingency: bool) -> tuple[str, ...]:
    """The cases that `text` lists, by name or by number, in the paper's order."""
    known = {
        alias: name
        for number, (name, roman) in enumerate(CASES.items(), 1)
        for alias in (name, roman.lower(), str(number))
    }
    if (words := _words(text)) == ["all"]:
        return tuple(name for name in CASES if has_contingency or name != "transfer")
    for word in words:
        if word not in known:
            raise StvsError(f"--cases: there is no case named {word!r}. {suggest(word, CASES)}")
    return tuple(name for name in CASES if name in map(known.get, words))


def choose_models(wanted: str | Iterable[str]) -> tuple[str, ...]:
    """The models that `wanted` lists, built-in ones first. One that is named as `file.py:Name` is imported."""
    names: list[str] = []
    for item in re.split("[,;]", wanted) if isinstance(wanted, str) else wanted:
        names += [import_model(item.strip())] if ":" in item else item.lower().split()
    for name in names or [""]:
        if name != "all":
            check_model_name(name)
    return tuple(name for name in (*MODELS, *OWN_MODELS) if name in names or "all" in names)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text.lower()) or [text]
