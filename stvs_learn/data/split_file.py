"""A split that the caller gives: the ids of the runs for training, validation and test."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from stvs_sim.common.errors import StvsError, suggest

PARTS = ("training", "validation", "test")
MAX_BYTES = 100_000_000
type ListedSplit = str | PathLike[str] | Mapping[str, Iterable[int]] | pd.DataFrame

_PART_OF = {name: name for name in PARTS} | {"train": "training", "val": "validation", "valid": "validation"}
# A spreadsheet writes 12 as 12.0 and NumPy as 1.2e+01. Since 12.000 may mean twelve thousand, it is refused.
_NUMBER = re.compile(r"(?!\d{1,3}[.,]\d{3}$)\d{1,18}([.,]\d*)?([eE]\+?\d{1,2})?", re.ASCII)
# Excel's line for the separator, or a comment. A spreadsheet's error, such as #N/A or #DIV/0!, is neither.
_ASIDE = re.compile(r"sep=|#(?!N/A|[A-Z/0]+[!?])")
_Row = tuple[str, Mapping[str, Any]]  # where it stands, and its cells


def read_split(given: ListedSplit, source: str) -> pd.DataFrame:
    """The columns `scenario` and `part`, and `dataset` if that is given. `source` goes in the messages."""
    rows: Iterable[_Row]
    if isinstance(given, pd.DataFrame):
        rows = ((source, cells) for cells in given.to_dict("records"))
    else:
        rows = _mapping_rows(given, source) if isinstance(given, Mapping) else _file_rows(Path(given))
    listed = pd.DataFrame([_checked(where, cells) for where, cells in rows])
    if listed.empty:
        raise StvsError(f"{source} names no runs.")
    return listed


def _checked(where: str, cells: Mapping[str, Any]) -> dict[str, Any]:
    if "scenario" not in cells:
        raise StvsError(f"{where}: there is no column `scenario`. A split has the columns scenario and part.")
    if (part := str(cells.get("part", "test")).strip().lower()) not in _PART_OF:
        raise StvsError(f"{where}: there is no part named {part!r:.40}. {suggest(part, PARTS)}")
    row: dict[str, Any] = {"part": _PART_OF[part]}
    for column in {"dataset", "scenario"} & set(cells):
        text = str(cells[column]).strip()
        number = Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
        if number is None or number >= 2**63 or number != int(number):
            raise StvsError(
                f"{where}: {column} must be a whole number with no separators, not {cells[column]!r:.40}."
            )
        row[column] = int(number)
    return row


def _mapping_rows(ids: Mapping[str, Any], source: str) -> Iterator[_Row]:
    for part, scenarios in ids.items():
        if isinstance(scenarios, str | Mapping) or not isinstance(scenarios, Iterable):
            raise StvsError(f"{source}: {part!r:.40} must be a list of scenario ids.")
        plain = scenarios.values if isinstance(scenarios, xr.DataArray) else scenarios
        yield from ((source, {"part": part, "scenario": scenario}) for scenario in plain)


def _file_rows(path: Path) -> Iterator[_Row]:
    if path.stat().st_size > MAX_BYTES:
        raise StvsError(f"{path} is over {MAX_BYTES:,} bytes, too large for a split.")
    raw = path.read_bytes()
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = raw.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    try:
        if text.lstrip().startswith("{"):
            yield from _mapping_rows(json.loads(text), str(path))
        else:
            yield from _table_rows(text.splitlines(), path)
    except (ValueError, RecursionError, csv.Error) as error:
        raise StvsError(f"{path} cannot be read as a split ({error}). Save it as CSV or JSON.") from error


def _table_rows(lines: list[str], path: Path) -> Iterator[_Row]:
    first = next((line for line in lines if line.strip() and not _ASIDE.match(line)), "")
    reader = csv.reader(lines, delimiter=max(",;\t", key=first.count), skipinitialspace=True)
    header = None
    for cells in reader:
        where, cells = f"{path}, line {reader.line_num}", [cell.strip() for cell in cells]
        if not any(cells) or _ASIDE.match(cells[0]):
            continue
        if header is None and _NUMBER.fullmatch(cells[0]):  # no header: ids, each perhaps with its part
            header = ["scenario", "part"][: len(cells)]
        if header is None:
            header = [{"id": "scenario", "split": "part"}.get(name, name) for name in map(str.lower, cells)]
            if "part" not in header and set(header) - {"dataset", "scenario", ""}:
                raise StvsError(f"{where}: a split has the columns scenario and part, not {first!r:.60}.")
            if twice := [name for name in ("dataset", "scenario", "part") if header.count(name) > 1]:
                raise StvsError(f"{where}: two columns give the {twice[0]}. Remove one.")
        elif any(cells[len(header) :]):
            raise StvsError(f"{where} has {len(cells)} cells, and the split has {len(header)} columns.")
        else:
            yield where, dict(zip(header, cells + [""] * len(header), strict=False))
