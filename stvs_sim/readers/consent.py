"""Keeps the account of what reading a grid drops or replaces, and of the user's consent to it."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from stvs_sim.case.grid import GridSpec
from stvs_sim.grid.records import ConsentNeeded, Grid

logger = logging.getLogger(__name__)

EXAMPLES = 4  # places named for each change


class _Change(NamedTuple):
    key: str  # of [grid]: "approximate" or "ignore"
    name: str
    outcome: str
    implied: bool = False


class Consent:
    """Readers carry on as if consent were given, so that `settle` can ask for all of it at once."""

    def __init__(self, spec: GridSpec) -> None:
        self.spec = spec
        self._places: dict[_Change, list[str]] = defaultdict(list)

    def ignores(self, name: str) -> bool:
        return _among(name, self.spec.ignore)

    def drop(self, name: str, place: str, reason: str = "", *, implied: bool = False) -> None:
        """Note a device that is left out. An `implied` one goes with another, and needs no consent."""
        self._places[_Change("ignore", name, f"ignored: {reason}" if reason else "ignored", implied)].append(
            place
        )

    def replace(self, name: str, place: str, by: str) -> bool:
        """Note a device that is replaced. False if the user would rather ignore it."""
        if self.ignores(name):
            self.drop(name, place)
            return False
        self._places[_Change("approximate", name, f"approximated by {by}")].append(place)
        return True

    def lacking(self) -> list[str]:
        """A line of text for each change that has no consent."""
        return [f"\n  {self._count(change)} can only be {change.outcome}." for change in self._unconsented()]

    def settle(self, grid: Grid) -> Grid:
        """`grid`, with one sentence for each change. Raises if any lacks consent."""
        unconsented, lines = self._unconsented(), []
        for key in ("approximate", "ignore"):
            given = getattr(self.spec, key)
            if needed := dict.fromkeys(change.name for change in unconsented if change.key == key):
                lines.append(f"{key} = {json.dumps([*given, *needed], ensure_ascii=False)}")
            for name in given:
                if not _among(name, (change.name for change in self._places if change.key == key)):
                    logger.warning("grid.%s: %r changes nothing in this grid.", key, name)
        grid.consents = [f"{self._count(change)} {change.outcome}." for change in sorted(self._places)]
        if unconsented:
            heading = (
                f"{' and '.join(map(str, self.spec.files))}: not all of this can be simulated as written."
            )
            raise ConsentNeeded(heading + "".join(self.lacking()), lines, grid)
        return grid

    def _unconsented(self) -> list[_Change]:
        return [
            change
            for change in sorted(self._places)
            if not change.implied and not _among(change.name, getattr(self.spec, change.key))
        ]

    def _count(self, change: _Change) -> str:
        places = self._places[change]
        examples = ", ".join(places[:EXAMPLES]) + ", ..." * (len(places) > EXAMPLES)
        return f"{change.name} x {len(places)} ({examples})"


def _among(name: str, names: Iterable[str]) -> bool:
    return name.casefold() in (other.strip().casefold() for other in names)
