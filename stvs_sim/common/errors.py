"""The one error that users can put right themselves."""

from collections.abc import Iterable
from difflib import get_close_matches


class StvsError(Exception):
    """A mistake in the user's input. The message names the file, the key or line, and the remedy."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or lists them when none is near."""
    choices = list(choices)
    if nearest := get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from {', '.join(choices[:12])}{', ...' if len(choices) > 12 else '.'}"
