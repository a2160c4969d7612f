"""ANDES workbooks and JSON files. ANDES fills in their defaults."""

import cmath
import logging
import math
from collections import Counter
from contextlib import suppress
from difflib import get_close_matches
from io import BytesIO
from pathlib import Path
from typing import Any

from stvs_sim.common.errors import StvsError
from stvs_sim.devices.device import Site
from stvs_sim.devices.registry import andes_models
from stvs_sim.grid.records import Record
from stvs_sim.readers.consent import Consent
from stvs_sim.readers.equipment import Branch, Bus, Dynamics, Equipment, Generator, Load, Shunt, region_number

logger = logging.getLogger(__name__)

_NETWORK_GROUPS = ("ACNode", "ACLine", "ACShort", "StaticGen", "StaticLoad", "StaticShunt")
_SOURCE_GROUPS = ("SynGen", "RenGen")
_CONTROLLER_GROUPS = (
    "Exciter", "TurbineGov", "PSS", "VoltComp",
    "RenExciter", "RenPlant", "RenGovernor", "RenAerodynamics", "RenPitch", "RenTorque",
)  # fmt: skip
_METER_GROUPS = ("FreqMeasurement", "PLL")  # these matter only where a controller reads them
_INERT_GROUPS = ("Collection", "Information", "OutputSelect", "Calculation", "PhasorMeasurement")
# ANDES would make these up.
_REQUIRED = {"Bus": ("idx", "Vn"), "Line": ("bus1", "bus2", "x"), "Jumper": ("bus1", "bus2")}
# ANDES does not say which group these refer to.
_UNNAMED_LINKS = {
    ("WTARA1", "rego"): "RenGovernor",
    ("WTARV1", "rego"): "RenGovernor",
    ("WTPTA1", "rea"): "RenAerodynamics",
    ("WTTQA1", "rep"): "RenPitch",
}
_UNUSABLE = {"PLBVFU1": "it replays a recording", "WTARV1": "ANDES has no equations for it"}
_REASONS = {
    "TimedEvent": "[fault] says what happens and when",
    "DataSeries": "[fault] says what happens and when",
    "DynLoad": "[load] says how loads behave",
    "Motor": "its demand is left out too. Make it a PQ load, and describe it under [load.motors]",
}


class AndesFile:
    def __init__(self, path: Path, tables: Any, consent: Consent) -> None:
        import andes

        logging.getLogger("andes").addHandler(logging.NullHandler())
        if not isinstance(tables, dict) or "Bus" not in tables:
            raise StvsError(
                f"{path} is neither an ANDES case, which has a Bus table, nor a pandapower network."
            )
        self.path = path
        self.system = andes.System(default_config=True, no_undill=True, no_output=True)
        for (name, link), group in _UNNAMED_LINKS.items():
            self.system.models[name].params[link].model = group
        self.settings: dict[tuple[Any, Any], Any] = {}
        self.records: dict[str, list[Record]] = {}  # by model: those switched on, with every parameter
        self.units: dict[tuple[str, Any], Generator] = {}  # by the group and idx of the machine or converter
        for name, rows in tables.items():
            self._load(name.strip(), rows, consent)
        self.has_dynamics = bool(self._in_groups(_SOURCE_GROUPS))
        self.equipment = self._read_network()
        self._account_for_the_rest(consent)

    @classmethod
    def from_workbook(cls, path: Path, consent: Consent) -> AndesFile:
        try:
            sheets = _cells(path)
        except Exception as error:
            raise StvsError(f"{path} cannot be read as an Excel workbook: {error}") from error
        return cls(path, {name: _records(rows, f"{path}: {name}") for name, rows in sheets.items()}, consent)

    def _load(self, name: str, rows: Any, consent: Consent) -> None:
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise StvsError(f"{self.path}: {name} must be a list of records.")
        if name == "_config":
            for row in rows:
                cells = {key.strip().casefold(): _plain(value) for key, value in row.items()}
                self.settings[cells.get("section"), cells.get("key")] = cells.get("value")
        if name == "_config" or not rows:
            return
        if (model := (self.system.models | self.system.model_aliases).get(name)) is None:
            nearest = "".join(
                f", but it has {other}" for other in get_close_matches(name, self.system.models, 1)
            )
            consent.drop(name, "a table", f"ANDES has no such model{nearest}")
            return
        simulated = model.group in _NETWORK_GROUPS + _SOURCE_GROUPS + _CONTROLLER_GROUPS + _METER_GROUPS
        if simulated:
            self._warn_of_unread_columns(model, rows)
        for position, row in enumerate(rows):
            given = {str(key).strip(): _plain(value) for key, value in row.items() if _is_given(value)}
            where = f"{self.path}: {name}, record {position + 1}"
            if all(key.casefold() == "uid" for key in given):
                continue  # a row that was cleared, but for its number
            if simulated:
                given = self._complete(model, given, where)
            if given.pop("u", 1):
                self.records.setdefault(model.class_name, []).append({"idx": position + 1} | given)

    def _warn_of_unread_columns(self, model: Any, rows: list[Record]) -> None:
        """A misspelt name leaves its parameter at the default. A column of text is taken for notes."""
        known = {"uid", *map(str.casefold, model.params)}
        numeric = {
            key for row in rows for key, value in row.items() if isinstance(_plain(value), int | float)
        }
        if unread := sorted(key for key in numeric if key.strip().casefold() not in known):
            logger.warning(
                "%s: %s has no parameter %s, so those numbers are not read.",
                self.path, model.class_name, " or ".join(map(repr, unread)),
            )  # fmt: skip

    def _complete(self, model: Any, given: Record, where: str) -> Record:
        """The record with ANDES's defaults and its corrections of impossible values."""
        by_case = {name.casefold(): name for name in model.params}
        named = {
            key if key in model.params else by_case.get(key.casefold()): value for key, value in given.items()
        }
        known = {key: value for key, value in named.items() if key}
        if missing := [key for key in _REQUIRED.get(model.class_name, ()) if key not in known]:
            raise StvsError(f"{where} has no {' or '.join(missing)}. Check the names of its columns.")
        for key in known.keys() & model.num_params.keys() - {"gs", "bs", "ns"}:
            known[key] = _number(known[key], f"{where}: {key}")
        if known.get("idx") in self.system.groups[model.group].uid:
            raise StvsError(f"{where}: the idx {known['idx']!r} is used twice.")
        try:
            self.system.add(model.class_name, known)
        except (ValueError, IndexError, TypeError) as error:
            raise StvsError(f"{where}: {error}") from error
        own = {
            key: param.v[-1]
            for key, param in model.params.items()
            if param.export and len(param.v) == model.n
        }
        if model.class_name in andes_models():  # where ANDES replaces a 0, our models take it as PSS/E does
            own |= {key: value for key, value in known.items() if key in model.num_params}
        return {key: value for key, value in own.items() if _is_given(value)}

    def _in_groups(self, groups: tuple[str, ...]) -> list[tuple[Any, Record]]:
        models = [model for group in groups for model in self.system.models.values() if model.group == group]
        return [(model, record) for model in models for record in self.records.get(model.class_name, [])]

    def _setting(self, section: str, key: str, default: float) -> float:
        return _number(self.settings.get((section, key), default), f"{self.path}: _config: {key}")

    def _read_network(self) -> Equipment:
        base = self._setting("System", "mva", 100)
        frequencies = [record["fn"] for _, record in self._in_groups(("SynGen",))]
        frequency = frequencies[0] if frequencies else self._setting("System", "freq", 60)
        if min(base, frequency) <= 0:
            raise StvsError(f"{self.path}: the system's mva and the frequency must be above 0.")
        equipment = Equipment(str(self.path), base, frequency)
        buses = self.system.Bus
        for idx, kilovolts, magnitude, angle, on, area, zone in zip(
            buses.idx.v,
            buses.Vn.v,
            buses.v0.v,
            buses.a0.v,
            buses.u.v,
            buses.area.v,
            buses.zone.v,
            strict=True,
        ):
            if not isinstance(idx, int):
                raise StvsError(
                    f"{self.path}: the Bus idx {idx!r} must be a whole number, as datasets number buses."
                )
            if not 0 < kilovolts < math.inf:
                raise StvsError(f"{self.path}: Bus {idx} has Vn = {kilovolts}, which is no voltage.")
            equipment.buses[idx] = Bus(
                kilovolts,
                cmath.rect(magnitude, angle),
                bool(on),
                area=region_number(area),
                zone=region_number(zone),
            )

        def to_system_base(record: Record, bus: str, rated: str) -> float:
            """The factor on an impedance."""
            kilovolts = equipment.buses[record[bus]].kilovolts if record[bus] in equipment.buses else 1.0
            return (record[rated] / kilovolts) ** 2 * base / record["Sn"]

        for model, record in self._in_groups(("ACLine", "ACShort")):
            branch = Branch(record["bus1"], record["bus2"], 0j, id=record["idx"])
            if model.group == "ACLine":
                scale = to_system_base(record, "bus1", "Vn1")
                branch.impedance = complex(record["r"], record["x"]) * scale
                branch.charging, near, far = (
                    complex(record["g" + end], record["b" + end]) / scale for end in ("", "1", "2")
                )
                branch.tap, branch.shift, branch.is_line = (
                    record["tap"] or 1.0,
                    record["phi"],
                    not record["trans"],
                )
                branch.end_shunts = near / branch.tap**2, far
            equipment.branches.append(branch)
        for _, record in self._in_groups(("StaticShunt",)):
            admittance = complex(record["g"], record["b"]) / to_system_base(record, "bus", "Vn")
            equipment.shunts.append(Shunt(record["bus"], admittance))
        counts: Counter[int] = Counter()
        for record in self.records.get("PQ", []):
            counts[record["bus"]] += 1
            load = Load(record["bus"], str(counts[record["bus"]]), complex(record["p0"], record["q0"]))
            if bus := equipment.buses.get(load.bus):
                load.area, load.zone, load.owner = bus.area, bus.zone, region_number(record.get("owner"))
            equipment.add(load, True)
        self._add_generators(equipment)
        return equipment

    def _add_generators(self, equipment: Equipment) -> None:
        """One for each machine or converter, since several may share a static generator."""
        for model in (self.system.PV, self.system.Slack):
            equipment.idle |= {
                (bus, str(id or 1).upper()) for bus, id in zip(model.bus.v, model.subidx.v, strict=True)
            }
        for model, static in self._in_groups(("StaticGen",)):
            sources = [
                (kind, each) for kind, each in self._in_groups(_SOURCE_GROUPS) if each["gen"] == static["idx"]
            ]
            for kind, source in sources or [(None, static)]:
                share, reactive_share = source.get("gammap", 1.0), source.get("gammaq", 1.0)
                generator = Generator(
                    bus=static["bus"],
                    id=str(static.get("subidx", 1)).upper(),
                    power=complex(static["p0"] * share, static["q0"] * reactive_share),
                    set_point=static["v0"],
                    mva=source["Sn"],
                    pmin=static["pmin"] * share,
                    pmax=static["pmax"] * share,
                    qmin=static["qmin"] * reactive_share,
                    qmax=static["qmax"] * reactive_share,
                    regulates_remotely=static.get("busr", static["bus"]) != static["bus"],
                    is_slack=model.class_name == "Slack",
                    impedance=complex(static["ra"], static["xs"]),
                )
                equipment.add(generator, True)
                if kind is not None:
                    self.units[kind.group, source["idx"]] = generator

    def _account_for_the_rest(self, consent: Consent) -> None:
        handled = _NETWORK_GROUPS + _SOURCE_GROUPS + _CONTROLLER_GROUPS + _METER_GROUPS + _INERT_GROUPS
        for model, record in self._in_groups(
            tuple(group for group in self.system.groups if group not in handled)
        ):
            consent.drop(
                model.class_name, f"idx {record['idx']}", _REASONS.get(model.group, "it has no model here")
            )
        if any(self._setting("PQ", key, 0) for key in ("p2p", "p2i", "q2q", "q2i")):
            consent.drop("load settings", "_config", _REASONS["DynLoad"])

    def read_dynamics(self, consent: Consent) -> Dynamics:
        """The records of the generators that `equipment` still has, once those have their names."""
        dynamics = Dynamics()
        kept: dict[tuple[str, Any], dict[str, Any]] = {}  # its generator, and the idx of each role above it
        ignored: set[tuple[str, Any]] = set()
        for model, record in self._in_groups(_SOURCE_GROUPS + _CONTROLLER_GROUPS):
            name, key = model.class_name, (model.group, record["idx"])
            record = {field: value for field, value in record.items() if field not in ("coi", "coi2")}
            parents = {
                (param.model, record[field])
                for field, param in model.idx_params.items()
                if field in record and param.model in _SOURCE_GROUPS + _CONTROLLER_GROUPS + ("StaticGen",)
            }
            for group, idx in parents:
                if idx not in self.system.groups[group].uid:
                    raise StvsError(
                        f"{self.path}: {name} {record['idx']} refers to {group} {idx}, which is absent."
                    )
            generator = self.units.get(key)
            if parents & ignored:
                consent.drop(name, f"idx {record['idx']}", "what it acts on is ignored", implied=True)
                ignored.add(key)
            elif not (generator and generator.name) and not parents <= kept.keys():
                continue  # its unit is switched off
            elif consent.ignores(name) or name in _UNUSABLE:
                consent.drop(name, f"idx {record['idx']}", _UNUSABLE.get(name, ""))
                ignored.add(key)
            else:
                if generator:
                    record |= {"gen": generator.name, "bus": generator.bus, "gammap": 1.0, "gammaq": 1.0}
                above = {"generator": generator} if generator else kept[min(parents, key=str)]
                kept[key] = above | {model.group: record["idx"]}
                record = self._relink(model, record, dynamics)
                name = self._restate(name, record, above, consent)
                dynamics.devices.setdefault(name, []).append(record)
        return dynamics

    def _restate(self, name: str, record: Record, above: dict[str, Any], consent: Consent) -> str:
        """If we have the model, make the record what the same data in a DYR file give. Returns our name."""
        if (model := andes_models().get(name)) is None:
            return name
        place = f"idx {record['idx']}"
        site = Site(
            above["generator"],
            self.equipment,
            lambda need: StvsError(f"{self.path}: {name}, {place}, needs {need}."),
        )
        for link, role in model.links.items():
            record.setdefault(link, above[role])
        model.from_andes(record, site)
        for each in model.layout:
            record.setdefault(each.name, each.default)
        model.read(record, site)
        if site.losses:
            consent.replace(name, place, site.approximation(model.__name__))
        return model.__name__

    def _relink(self, model: Any, record: Record, dynamics: Dynamics) -> Record:
        """Refer to lines by name, and bring along the meters that the record reads."""
        if "line" in record:
            lines = [branch.name for branch in self.equipment.branches if branch.id == record["line"]]
            if not lines:
                raise StvsError(f"{self.path}: {model.class_name} {record['idx']} needs its line in service.")
            record["line"] = lines[0]
        read = {record[field] for field in record.keys() & {"busf", "busf2", "busroc", "pll"}}
        for kind, meter in self._in_groups(_METER_GROUPS):
            if meter["idx"] in read and meter not in dynamics.devices.setdefault(kind.class_name, []):
                dynamics.devices[kind.class_name].append(meter)
        return record


def _cells(path: Path) -> dict[str, list[dict[int, Any]]]:
    """Each sheet's filled rows. pandas would blank a cell such as #DIV/0!, which then takes ANDES's default."""
    from openpyxl import load_workbook

    books = (
        load_workbook(BytesIO(path.read_bytes()), read_only=True, data_only=only) for only in (True, False)
    )
    sheets = {}
    for results, formulas in zip(*(book.worksheets for book in books), strict=True):
        results.reset_dimensions()  # some writers state them wrongly
        formulas.reset_dimensions()
        # A formula has no result until a spreadsheet program saves it. Its text is then refused as no number.
        rows = (
            {
                at: value
                for at, (cell, typed) in enumerate(zip(*pair, strict=True))
                if _is_given(
                    value := typed.value if (cell.value, cell.data_type) == (None, "n") else cell.value
                )
            }
            for pair in zip(results.rows, formulas.rows, strict=True)
        )
        sheets[results.title] = list(filter(None, rows))
    return sheets


def _records(rows: list[dict[int, Any]], where: str) -> list[Record]:
    """The rows under the header, which is the row with `idx` in it, or else the first."""
    names = ([str(cell).strip().lower() for cell in row.values()] for row in rows)
    top = next((at for at, row in enumerate(names) if "idx" in row), 0)
    columns = {at: str(cell).strip() for at, cell in rows[top].items()} if rows else {}
    if twice := [name for name, count in Counter(columns.values()).items() if count > 1]:
        raise StvsError(f"{where} has the column {twice[0]!r} twice.")
    if len(columns) == 1 and rows[top + 1 :] and not any(row.keys() & columns for row in rows[top + 1 :]):
        raise StvsError(f"{where} has nothing under its first row. Remove the title, or add the column idx.")
    return [{name: row.get(at) for at, name in columns.items()} for row in rows[top + 1 :]]


def _number(value: Any, what: str) -> float:
    with suppress(TypeError, ValueError):
        if not math.isnan(number := float(value)):
            return number
    raise StvsError(f"{what} must be a number, but is {value!r}.")


def _is_given(value: Any) -> bool:
    return not (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or (isinstance(value, str) and not value.strip())
    )


def _plain(value: Any) -> Any:
    """A whole number as an int, as which spreadsheets lose an idx."""
    if isinstance(value, str):
        digits = value.strip().removesuffix(".0")
        return int(digits) if digits.isdecimal() else value.strip()
    return int(value) if isinstance(value, float) and value.is_integer() else value
