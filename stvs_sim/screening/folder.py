"""A screening's folder: what it was asked, its datasets, and its tables."""

import json
import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from stvs_sim.common.errors import StvsError
from stvs_sim.common.files import replacing

FORMAT_VERSION = 1
REQUEST, RUNS, AGAINST, MARGINS = "screening.json", "runs.nc", "against.nc", "margins.json"
CONTINGENCIES, BUSES, REPORT = "contingencies.csv", "buses.csv", "report.html"
_OWN = (RUNS, AGAINST, f"{RUNS}.parts", f"{AGAINST}.parts", MARGINS, CONTINGENCIES, BUSES, REPORT)
# What each part of a request has made, beside the tables and the report.
_MADE_BY = {"case": (RUNS, MARGINS), "criteria": (MARGINS,), "margin": (MARGINS,), "against": (AGAINST,)}


def open_folder(folder: Path, request: dict[str, Any], overwrite: bool) -> None:
    """Keep what an earlier call made for the same `request`. To replace anything else takes `overwrite`."""
    request = json.loads(json.dumps({"format_version": FORMAT_VERSION, **request}))
    try:
        earlier = dict(json.loads((folder / REQUEST).read_text(encoding="utf-8")))
    except OSError, ValueError, TypeError:
        earlier = {}
    changed = [key for key in _MADE_BY if key not in earlier or earlier[key] != request[key]]
    # Asking for margins or a comparison as well loses nothing.
    lost = [key for key in changed if earlier.get(key, key) is not None]
    if lost and not overwrite and any((folder / name).exists() for name in _OWN):
        what = (
            f"a screening with another {' and '.join(lost)}"
            if earlier
            else "files that a screening would replace"
        )
        raise StvsError(f"{folder} holds {what}. Pass --overwrite, or choose another --out.")
    for name in {made for key in changed for made in (*_MADE_BY[key], CONTINGENCIES, BUSES, REPORT)}:
        (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / f"{name}.parts", ignore_errors=True)
    with replacing(folder / REQUEST) as scratch:
        scratch.write_text(json.dumps(request, indent=1), encoding="utf-8")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """A spreadsheet would run a name that starts like a formula, so that gets an apostrophe."""
    table = table.copy()
    for name in table.columns.intersection(["contingency", "worst_contingency"]):
        table[name] = table[name].str.replace(r"^(?=\s*[=+\-@])", "'", regex=True)
    with replacing(path) as scratch:
        table.round(5).to_csv(scratch, index=False)
