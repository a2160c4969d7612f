"""Published composite-load data as DYR records, and a small grid to put them on."""

import stvs_sim
from stvs_sim.readers.psse.dyr_composite import ACMT, CMLD2

_MOTOR_D = """0.03 0.3 {} 0.05 1 0.98 0.45 0.1 0.1 0 0 1 6 2 12 3.2 11 2.5 0.86 0.2 0.95 1 -3.3
    0.5 0.4 0.6 0.5 15 0.7 1.9"""
_NEVER = "0 9999 0 1 9999"
_SETS = {
    # NERC's example of 2025
    "N": f"""-1 0 0.04 0.04 0.75 0.08 1 1 1 0.9 1.1 0.00625 1.025 1.04 30 5 0 0
        0.263 0.122 0.069 0.191 0.122 1 0.7 0.5 1 2 0.5 1 0.5 0 2 1 1 0 -1
        3 0.75 0.02 1.8 0.12 0.104 0.08 0.0021 0.1 0 0.5 0.5 0.33 1 9999 0.55 1 0.33 1 9999
        3 0.75 0.02 1.8 0.19 0.14 0.2 0.0026 0.5 2 {_NEVER} {_NEVER}
        3 0.75 0.02 1.8 0.19 0.14 0.2 0.0026 0.1 2 {_NEVER} {_NEVER}
        {_MOTOR_D.format(0.025)} 0.1 0.6 0.02 0 9999 0.8""",
    # The older data of RLGC's cases
    "R": f"""-1.25 0 0.04 0.04 0.75 0.08 1 1 0 0.9 1.1 0.00625 1.025 1.04 30 5 0 0
        0.107 0.166 0.031 0.444 0.088 1 0.7 0.5 -0.997 2 0.481 1 0.519 0 2 -0.50001 1 1.5 -1
        3 0.75 0.04 1.8 0.12 0.104 0.095 0.0021 0.1 0 0.7 0.1 0.2 1 99999 0.5 0.02 0.7 0.7 0.1
        3 0.75 0.03 1.8 0.19 0.14 0.2 0.0026 0.5 2 0.6 0.02 0.2 0.75 0.05 0.5 0.02 0.3 0.65 0.05
        3 0.75 0.03 1.8 0.19 0.14 0.2 0.0026 0.1 2 0.65 0.02 0.2 1 9999 0.5 0.02 0.3 0.65 0.1
        {_MOTOR_D.format(0.02)} 0.1 0.6 0.02 0 9999 1""",
}
SCOPES = {"BL": 1, "OW": 2, "ZN": 3, "AR": 4, "AL": 5}


def constants(name="N", **changes):
    published = dict(zip(CMLD2.split(), map(float, _SETS[name].split()), strict=True))
    assert changes.keys() <= published.keys()
    return published | changes


def _text(values):
    return " ".join(f"{value:g}" for value in values)


def cmld(number, con=None, scope="BL", id="1", version=2):
    values = list((con or constants()).values())
    counts = "2 133 27 146 48 0 0" if version == 2 else "0 132 27 146 48"
    head = f"{number} 'USRLOD' '{id}' 'CMLD{scope}U{version}' 12 {SCOPES[scope]} {counts}"
    return f"{head} {_text(values[: 131 + version])} /\n"


def acmt(number, con=None, scope="BL", id="1"):
    values = [(con or constants())[name] for name in ACMT.split()]
    return f"{number} 'USRLOD' '{id}' 'ACMT{scope}U1' 12 {SCOPES[scope]} 0 35 9 29 16 {_text(values)} /\n"


class Rig:
    """Loads at bus 1, a line to bus 2 for faults, and another to an infinite bus behind bus 3."""

    LINE, GRID = 0.002 + 0.05j, 0.01 + 0.13j  # pu: from bus 1 to 2, and from there to the source

    def __init__(self, folder):
        self.folder = folder

    def case(
        self, dyr, tables="", loads=("1, 50, 15",), voltage=1.05, source="3 'GENCLS' 1 0 0 /", overrides=()
    ):
        """Each load is "id, MW, Mvar", and then perhaps its area, zone and owner."""
        rows = []
        for load in loads:
            name, p, q, area, zone, owner = [*load.split(","), 1, 1, 1][:6]
            rows.append(f"1,'{name}',1,{area},{zone},{p},{q},0,0,0,0,{owner}")
        sections = [
            "1,'LOAD',230,1\n2,'FAULT',230,1\n3,'GRID',230,3",
            "\n".join(rows),
            "",
            f"3,'1',50,0,999,-999,{voltage},0,100,0,0.01",
            "1,2,'1',0.002,0.05\n2,3,'1',0.01,0.12",
            *[""] * 14,
        ]
        raw = "".join(f"{section}\n".lstrip() + "0 /\n" for section in sections)
        (self.folder / "grid.raw").write_text(f"0, 100, 33, 0, 0, 60\n\n\n{raw}Q\n")
        (self.folder / "grid.dyr").write_text(f"{source}\n{dyr}")
        (self.folder / "case.toml").write_text(
            "grid.network = 'grid.raw'\ngrid.dynamics = 'grid.dyr'\n"
            f"load.level = 1\nload.motor_share = 0\n{tables}"
        )
        return stvs_sim.load_case(self.folder / "case.toml", overrides)


def contingency(name, events):
    return f"[[contingency]]\nname = '{name}'\nevents = [{', '.join(events)}]\n"


def sag(*stretches):
    """Events that hold the rig's unloaded bus 1 at each share of its voltage for each length of time."""
    events, time = [], 0.0
    for length, level in stretches:
        if level < 1:
            impedance = Rig.GRID * level / (1 - level)
            events.append(
                f"{{ at = {time}, fault = 'bus 2', resistance = {impedance.real}, reactance = {impedance.imag} }}"
            )
            events += [f"{{ at = {time + length}, clear = 'bus 2' }}"]
        time += length
    return events
