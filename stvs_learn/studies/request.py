"""What a study is asked to do."""

import re

from pydantic import Field

from stvs_learn.data.spec import Recipe
from stvs_learn.labelling.rule import DEFAULT_RULE, LabelRule
from stvs_learn.models import MODELS, check_model_name
from stvs_learn.studies import CASES
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.common.validation import Settings


class StudyRequest(Settings):
    cases: tuple[str, ...] = tuple(CASES)
    models: tuple[str, ...] = tuple(MODELS)
    noise: float = Field(default=0.01, gt=0, le=0.2)  # pu
    labelled_runs: int | None = None  # for the transfer case; None takes the paper's number
    split_by: str | None = None  # a grouping or a file of ids; None splits at random
    rule: LabelRule = DEFAULT_RULE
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


def choose_models(text: str) -> tuple[str, ...]:
    if (words := _words(text)) == ["all"]:
        return tuple(MODELS)
    for word in words:
        check_model_name(word)
    return tuple(name for name in MODELS if name in words)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text.lower()) or [text]
