"""Finding a table's separator, column names and first data row under whatever stands above them."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from stvs_learn.online.channels.names import comparable
from stvs_sim.common.errors import StvsError

MAX_HEADER_LINES = 200
MAX_COLUMNS = 20_000

_TIME_UNIT = r"s|secs?|seconds?|ms|msec|milliseconds?|μs|us|microseconds?|ns|nanoseconds?"
_TIME_WORD = r"time|t|ts|timestamp|stamp|datetime|date|epoch|unix|utc|local|iso|elapsed|zeit|seconds"
_TIME_NAME = re.compile(
    rf"\W*(?:(?:{_TIME_WORD})(?:\W*(?:{_TIME_WORD}|in|{_TIME_UNIT})){{0,4}}\W*|.*b:tnow.*)"
)
_UNIT_CELL = re.compile(r"\W*(?:p\.?u|k?v|vrms)\W*")
_STARTS_AS_TIME = re.compile(
    r"[-+]?[.,]?\d|(?:[A-Za-z]{3,9}[-/., ]+){1,2}\d.*\d:\d\d"
)  # or "Thu, March 7 ..."


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    time_columns: list[int]  # one, or a date and a time of day
    lines: int  # above the first data row
    decimal: str


def find_header(path: Path, lines: list[str], time_name: str | None) -> Header:
    """The header among the first `lines` of the table at `path`. `time_name` overrides the time column."""
    separator = _separator(path, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts, consumed = [], [], 0
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows.append(cells)
                starts.append(consumed)
            consumed = reader.line_num
    except csv.Error as error:
        raise StvsError(f"{path}, line {consumed + 1}: {error}. Is a quote left open?") from None
    names_at, data_at, time_columns = _locate(path, rows, time_name)
    names = _names(rows, names_at, data_at, time_columns[-1])
    if len(names) > MAX_COLUMNS:
        raise StvsError(f"{path} has over {MAX_COLUMNS:,} columns. Export only the time and the voltages.")
    if any(rows[data_at][len(names) :]):
        raise StvsError(
            f"{path}, line {starts[data_at] + 1}: {len(rows[data_at])} values under {len(names)} names. "
            "If its decimals are commas, save it with semicolons between the columns."
        )
    names += [""] * (len(rows[data_at]) - len(names))
    commas = separator != "," and any(re.fullmatch(r"-?\d+,\d+", c) for row in rows[data_at:] for c in row)
    return Header(separator, names, time_columns, starts[data_at], "," if commas else ".")


def _separator(path: Path, lines: list[str]) -> str:
    # Commas come last, since they may be decimal ones. Titles stand at the top, so the later lines decide.
    filled = [line for line in lines if line.strip()]
    later = filled[len(filled) // 2 :]
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in later) > len(later):
            return separator
    if not filled:
        raise StvsError(f"{path} is empty.")
    raise StvsError(f"{path} is not a table with commas, semicolons or tabs between its columns.")


def _locate(path: Path, rows: list[list[str]], time_name: str | None) -> tuple[int, int, list[int]]:
    """The row of names, the first row of data, and the time columns."""
    found: tuple[int, list[int]] | None = None
    for index, row in enumerate(rows):
        if columns := _time_columns(row, time_name):
            found = index, columns  # a later one wins: PSS/E writes channel numbers above the names
        elif found and _is_data(row, found[1][-1]) and 2 * len(row) > len(rows[found[0]]) >= len(row) / 3:
            return found[0], index, found[1]
    if not found and not time_name:  # pandas leaves the name of its index blank
        for index, row in enumerate(rows[:-1]):
            if not row[0] and _is_data(rows[index + 1], 0):
                return index, index + 1, [0]
    if found:
        raise StvsError(f"{path} has no rows of times and numbers under {rows[found[0]][found[1][-1]]!r}.")
    if time_name:
        raise StvsError(f"{path} has no column {time_name!r}, which the map names as its time.")
    raise StvsError(
        f"{path}: no header row with a time column is in its first {MAX_HEADER_LINES} lines. Head the column "
        "'time', or give its name as `time` in a channel map (--map)."
    )


def _time_columns(row: list[str], time_name: str | None) -> list[int]:
    cells = [comparable(cell) for cell in row]
    if time_name:
        return [column for column, cell in enumerate(cells) if cell == comparable(time_name)][:1]
    if sum(map(bool, cells)) < 2 or any(_UNIT_CELL.fullmatch(cell) for cell in cells if cell != "v"):
        return []
    named = [
        c for c, cell in enumerate(cells) if len(cell) < 60 and _TIME_NAME.fullmatch(cell.replace("_", " "))
    ]
    dates = [column for column in named if cells[column] == "date"]
    return dates[:1] + [column for column in named if column not in dates][:1]


def _is_data(row: list[str], time_column: int) -> bool:
    return len(row) > max(time_column, 1) and bool(_STARTS_AS_TIME.match(row[time_column]))


def _names(rows: list[list[str]], names_at: int, data_at: int, time_column: int) -> list[str]:
    names = rows[names_at]
    above, below = rows[names_at - 1] if names_at else [], rows[names_at + 1]
    if names[time_column].endswith(" in s") and len(above) == len(names):  # PowerFactory: object, variable
        owners = [owner.rpartition("\\")[2] for owner in above]
        return [f"{owner} {name}".strip() for owner, name in zip(owners, names, strict=True)]
    if data_at > names_at + 1 and any(_UNIT_CELL.fullmatch(comparable(cell)) for cell in below):
        units = below + [""] * len(names)
        return [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=False)]
    return list(names)


def seconds_per_unit(time_name: str) -> float | None:
    """The length of the unit that a time column's name states, if it states one."""
    stated = re.search(rf"(?<![a-z])({_TIME_UNIT})\W*$", comparable(time_name))
    prefixes = {"mic": 1e-6, "m": 1e-3, "μ": 1e-6, "u": 1e-6, "n": 1e-9, "s": 1.0}
    return next(size for start, size in prefixes.items() if stated[1].startswith(start)) if stated else None
