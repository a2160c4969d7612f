"""Readers of grid files. `read_grid` is the way in."""

import json
from pathlib import Path

from stvs_sim.case.grid import GridSpec
from stvs_sim.common.errors import StvsError
from stvs_sim.grid.records import Grid
from stvs_sim.readers.andes_file import AndesFile
from stvs_sim.readers.assemble import assemble, prepare
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Equipment
from stvs_sim.readers.matpower import read_matpower
from stvs_sim.readers.pandapower_net import read_pandapower
from stvs_sim.readers.psse.dyr import read_dyr
from stvs_sim.readers.psse.raw import read_raw
from stvs_sim.readers.text import read_text

MAX_FILE_BYTES = 100_000_000


def read_grid(spec: GridSpec) -> Grid:
    """The grid that `spec` names, before any outage.

    Whatever is dropped or replaced needs `spec.ignore` or `spec.approximate`. One error lists all of it.
    """
    for file in spec.files:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise StvsError(f"{file} is over {MAX_FILE_BYTES // 10**6} MB, too large for a grid file.")
    consent = Consent(spec)
    found = _read_network(spec.files[0], consent)
    equipment = found.equipment if isinstance(found, AndesFile) else found
    prepare(equipment, consent)
    if isinstance(found, AndesFile) and found.has_dynamics:
        if spec.dynamics:
            raise StvsError(f"{spec.network} has dynamic data of its own. Remove grid.dynamics.")
        dynamics = found.read_dynamics(consent)
    elif len(spec.files) > 1:
        dynamics = read_dyr(spec.files[-1], equipment, consent)
    else:
        raise StvsError(f"{spec.network} has no dynamic data. Name its PSS/E DYR file in grid.dynamics.")
    return assemble(equipment, dynamics, consent)


def _read_network(path: Path, consent: Consent) -> Equipment | AndesFile:
    match path.suffix.lower():
        case ".raw":
            return read_raw(path, consent)
        case ".m":
            return read_matpower(path)
        case ".xlsx":
            return AndesFile.from_workbook(path, consent)
        case ".json":
            text = read_text(path)
            try:
                content = json.loads(text)
            except json.JSONDecodeError as error:
                raise StvsError(f"{path} is not valid JSON: {error}.") from error
            if isinstance(content, dict) and content.get("_class") == "pandapowerNet":
                return read_pandapower(path, text, consent)
            return AndesFile(path, content, consent)
    raise StvsError(
        f"{path}: grid.network takes a PSS/E .raw (save a .sav or .rawx as one), a MATPOWER .m, "
        "a pandapower .json, or an ANDES .xlsx or .json. A .dyr goes in grid.dynamics."
    )
