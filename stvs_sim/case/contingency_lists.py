"""Reads lists of contingencies, from a case file's tables or from CSV, and keeps the line of each event."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from stvs_sim.case.contingency import ACTIONS, MAX_EVENTS, Contingency, Event
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.common.validation import validate

MAX_LIST_BYTES = 30_000_000
_REQUIRED = ("name", "at", "action", "element")
# Any other column is refused, since it may be meant to change the event.
_UNREAD = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
_NUMBERS = tuple(key for key in Event.model_fields if key not in (*ACTIONS, "place"))


def checked(given: Any, place: str, event_places: list[str]) -> Contingency:
    """One contingency. An error names it, and the place of the event at fault, where that is known."""
    if not isinstance(given, dict) or not isinstance(events := given.get("events"), list):
        return validate(Contingency, given, f"{place}: contingency")
    title = f"contingency {given.get('name', '')!r}"
    places = event_places if len(event_places) == len(events) else [place] * len(events)
    events = [
        validate(Event, event | {"place": where} if isinstance(event, dict) else event, f"{where}: {title}")
        for event, where in zip(events, places, strict=True)
    ]
    return validate(Contingency, given | {"events": events}, f"{place}: {title}")


def checked_events(given: Any, source: str) -> list[Event]:
    """Events that a program wrote."""
    if not isinstance(given, list | tuple):
        raise StvsError(f"{source}: events must be a list, such as [{{'at': 0, 'open': 'line 7-8'}}].")
    return [
        validate(Event, event, f"{source}: event {number}") for number, event in enumerate(given, start=1)
    ]


def from_tables(tables: Any, source: str, text: str) -> list[Contingency]:
    """The [[contingency]] tables of the TOML `text`. Its parser gives no lines, so they are searched for."""
    if not isinstance(tables, list):
        raise StvsError(f"{source}: contingency: write each as [[contingency]], with double brackets.")
    found: list[tuple[str, list[str]]] = []
    for number, line in enumerate(text.splitlines(), start=1):
        code, place = re.sub(r"""\".*?"|'.*?'|#.*""", "", line), f"{source}, line {number}"
        if re.match(r"\s*\[\[\s*contingency\s*]]", code):
            found.append((place, []))
        elif found:
            found[-1][1].extend(place for _ in re.findall(r"\bat\s*=", code))
    places = found if len(found) == len(tables) else [(source, [])] * len(tables)
    return [checked(table, *place) for table, place in zip(tables, places, strict=True)]


def from_csv(path: Path) -> list[Contingency]:
    """A table with a row for each event. A row with no name goes on with the contingency above it."""
    if not path.is_file():
        raise StvsError(f"contingencies: there is no file {path}. Paths count from the case file's folder.")
    if path.stat().st_size > MAX_LIST_BYTES:
        raise StvsError(f"{path} is over {MAX_LIST_BYTES // 10**6} MB. Split the list.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise StvsError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    events: dict[str, list[tuple[dict[str, Any], str]]] = {}
    name = ""
    for place, cells in _rows(path, text):
        if not (name := cells.pop("name", name)):
            raise StvsError(f"{place}: the first event needs the name of its contingency.")
        events.setdefault(name, []).append((_event(cells, f"{place}: contingency {name!r}"), place))
    if not events:
        raise StvsError(f"{path} lists no event.")
    return [
        checked({"name": name, "events": [row[0] for row in rows]}, rows[0][1], [row[1] for row in rows])
        for name, rows in events.items()
    ]


def _rows(path: Path, text: str) -> list[tuple[str, dict[str, str]]]:
    """The place and the filled cells of each row under the header."""
    header = re.search(r"(?im)^.*\baction\b[\"' ]*([,;\t])|^.*([,;\t])[\"' ]*action\b", text)
    if header is None:
        raise StvsError(f"{path} has no header row with the columns {', '.join(_REQUIRED)}.")
    if text.count("\n") > 2 * MAX_EVENTS:
        raise StvsError(f"{path} has over {MAX_EVENTS:,} events. Split the list.")
    above = text.count("\n", 0, header.start())
    reader = csv.reader(
        io.StringIO(text[header.start() :]),
        delimiter=header[1] or header[2],
        skipinitialspace=True,
        strict=True,
    )
    try:
        columns = [cell.strip().lower() for cell in next(reader)]
        _check_columns(columns, f"{path}, line {above + 1}")
        rows: list[tuple[str, dict[str, str]]] = []
        for row in reader:
            place, cells = f"{path}, line {above + reader.line_num}", [" ".join(cell.split()) for cell in row]
            if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                continue
            if any(
                cell and not column for cell, column in zip(cells, columns + [""] * len(cells), strict=False)
            ):
                raise StvsError(
                    f"{place}: a value stands under no column. Quote text that holds a separator."
                )
            if len(rows) == MAX_EVENTS:
                raise StvsError(f"{path} has over {MAX_EVENTS:,} events. Split the list.")
            rows.append((place, {column: cell for column, cell in zip(columns, cells, strict=False) if cell}))
    except csv.Error as error:
        raise StvsError(f"{path}, line {above + reader.line_num}: {error}. Check its quotes.") from None
    return rows


def _check_columns(columns: list[str], place: str) -> None:
    known = dict.fromkeys((*_REQUIRED, *_NUMBERS, *_UNREAD))
    for column in filter(None, columns):
        if column not in known:
            raise StvsError(f"{place}: unknown column {column!r}. {suggest(column, known)}")
        if columns.count(column) > 1:
            raise StvsError(f"{place}: the column {column!r} stands twice.")
    for column in _REQUIRED:
        if column not in columns:
            raise StvsError(f"{place}: the column {column!r} is missing.")


def _event(cells: dict[str, str], source: str) -> dict[str, Any]:
    for column in _REQUIRED[1:]:
        if column not in cells:
            raise StvsError(f"{source}: the cell under {column!r} is empty.")
    if (action := cells["action"].lower()) not in ACTIONS:
        raise StvsError(f"{source}: unknown action {cells['action']!r}. {suggest(action, ACTIONS)}")
    event: dict[str, Any] = {action: cells["element"]}
    for column in cells.keys() & _NUMBERS:
        # No value here reaches a thousand, so a comma is a decimal one.
        number = cells[column].replace(",", ".")
        try:
            event[column] = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        except ValueError:
            raise StvsError(f"{source}: {column} is {cells[column]!r}, which is not a number.") from None
    return event
