"""The case file: what a sweep varies, and over which ranges."""

import hashlib
import tomllib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    field_validator,
    model_validator,
)

from stvs_sim.dataset import SIGNALS
from stvs_sim.errors import StvsError, suggest

_PACKAGE = Path(__file__).parent
# A wheel carries the cases inside the package; a checkout has them beside it.
BUNDLED_FOLDER = _PACKAGE / "cases" if (_PACKAGE / "cases").is_dir() else _PACKAGE.parent / "cases"
BUNDLED_NETWORKS = ("ieee9", "ne39")
MAX_CASE_BYTES = 1_000_000


def _as_pair(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise ValueError("give one number, or [low, high]")
    return value


def _in_order(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"the low end is above the high end: write [{pair[1]}, {pair[0]}]")
    return pair


Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[int, Field(strict=True, ge=0)]
_Level = Annotated[Positive, Field(le=10)]
_Clearing = Annotated[Positive, Field(le=5)]
_OutageCount = Annotated[Count, Field(le=4)]
# A range is one fixed number, or [low, high] to be sampled uniformly.
_PAIR, _ORDERED = BeforeValidator(_as_pair), AfterValidator(_in_order)
FractionRange = Annotated[tuple[Fraction, Fraction], _PAIR, _ORDERED]
ImpedanceRange = Annotated[tuple[NonNegative, NonNegative], _PAIR, _ORDERED]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return given


class GridSpec(Table):
    network: str = "ne39"  # a bundled name, or a path (absolute, once the case is loaded)
    dynamics: str | None = None
    outages: tuple[str, ...] = ()
    random_outages: Annotated[tuple[_OutageCount, _OutageCount], _PAIR, _ORDERED] = (0, 0)
    outage_candidates: Literal["all", "lines", "generators"] | tuple[str, ...] = "all"
    ignore: tuple[str, ...] = ()
    approximate: tuple[str, ...] = ()
    relax_limits: tuple[str, ...] = ()

    @property
    def network_name(self) -> str:
        return Path(self.network).name

    @property
    def files(self) -> list[Path]:
        """The files that the grid is read from: the user's, or a bundled grid's dynamic data."""
        if self.network in BUNDLED_NETWORKS:
            return [Path(self.dynamics or BUNDLED_FOLDER / f"{self.network}.dyr")]
        return [Path(name) for name in (self.network, self.dynamics) if name]


class Sweep(Table):
    scenarios: Annotated[Count, Field(ge=1, le=20_000_000)] = 20500
    seed: Annotated[Count, Field(lt=2**63)] = 0
    duration: Annotated[Positive, Field(le=300)] = 5.0  # s after clearing
    sample_rate: Annotated[Number, Field(ge=1, le=2000)] = 100.0  # 1/s
    step: Annotated[Number, Field(ge=1e-4, le=0.02)] | None = None  # s; a pilot finds it when omitted
    record: tuple[str, ...] = ()

    @field_validator("record")
    @classmethod
    def _known_signals(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in SIGNALS:
                raise ValueError(f"unknown signal {name!r}. {suggest(name, SIGNALS)}")
        return tuple(dict.fromkeys(names))


class Trip(Table):
    """A stage of under-voltage protection: `share` of the motors drop out for good."""

    voltage: Fraction  # pu
    delay: Positive  # s
    share: Fraction


class Motor(Table):
    """A kind of three-phase induction motor. Impedances are in pu on its own rating."""

    share: NonNegative = 1.0  # weight among the motor kinds
    rs: NonNegative = 0.031
    xs: Positive = 0.10
    xm: Positive = 3.2
    rr: Positive = 0.018
    xr: Positive = 0.18
    inertia: Positive = 0.1  # s
    torque_exponent: Literal[0, 1, 2] = 2  # the load's torque goes with this power of speed
    load_factor: Annotated[Positive, Field(le=1.5)] = 0.9  # power drawn over rating
    trips: Annotated[tuple[Trip, ...], Field(max_length=2)] = ()

    @model_validator(mode="after")
    def _trips_fit(self) -> Self:
        if sum(trip.share for trip in self.trips) > 1:
            raise ValueError("the shares of the trips add up to more than 1")
        return self


class AirConditioner(Table):
    """Single-phase air conditioners (WECC motor D). Voltages are in pu, times in seconds."""

    share: NonNegative = 0.0  # weight among the motor kinds
    load_factor: Annotated[Positive, Field(le=1.5)] = 1.0
    power_factor: Annotated[Positive, Field(le=1)] = 0.98
    stall_voltage: Fraction = 0.45
    stall_delay: Positive = 0.03
    stall_resistance: Positive = 0.1  # pu on the rating
    stall_reactance: Positive = 0.1
    feeder_resistance: NonNegative = 0.04  # pu on the rating
    feeder_reactance: NonNegative = 0.12  # the substation transformer and the feeder
    restart_share: Fraction = 0.2
    restart_voltage: Positive = 0.95
    restart_delay: Positive = 0.3
    thermal_constant: Positive = 15.0
    thermal_trip: Annotated[tuple[Positive, Positive], _PAIR, _ORDERED] = (0.7, 1.9)  # pu of temperature
    contactors_open: FractionRange = (0.4, 0.5)
    contactors_close: FractionRange = (0.5, 0.6)

    @field_validator("thermal_trip", "contactors_open", "contactors_close")
    @classmethod
    def _has_width(cls, band: tuple[float, float]) -> tuple[float, float]:
        if band[0] == band[1]:
            raise ValueError("give [low, high] with two different ends")
        return band


_PUMP_TRIPS = (Trip(voltage=0.6, delay=0.5, share=0.2), Trip(voltage=0.7, delay=1.0, share=0.3))
DEFAULT_MOTORS = {
    "compressor": Motor(
        share=0.2,
        torque_exponent=0,
        trips=(Trip(voltage=0.6, delay=0.2, share=0.2), Trip(voltage=0.7, delay=2.0, share=0.3)),
    ),
    "pump": Motor(share=0.5, trips=_PUMP_TRIPS),
    "fan": Motor(share=0.3, inertia=0.5, trips=_PUMP_TRIPS),
}


class Load(Table):
    level: Annotated[tuple[_Level, _Level], _PAIR, _ORDERED] = (0.8, 1.2)
    motor_share: FractionRange = (0.0, 0.8)
    motors: Annotated[dict[str, Motor], Field(max_length=8)] = DEFAULT_MOTORS
    air_conditioner: AirConditioner = AirConditioner()

    @field_validator("motors", mode="before")
    @classmethod
    def _change_the_default_kinds(cls, given: Any) -> Any:
        defaults = {name: motor.model_dump() for name, motor in DEFAULT_MOTORS.items()}
        return _merge(defaults, given) if isinstance(given, dict) else given

    @property
    def has_motors(self) -> bool:
        return self.motor_share[1] > 0

    @property
    def total_weight(self) -> float:
        return sum(motor.share for motor in self.motors.values()) + self.air_conditioner.share

    @model_validator(mode="after")
    def _motors_have_a_share(self) -> Self:
        if self.has_motors and self.total_weight == 0:
            raise ValueError("motor_share is above 0, but no kind of motor has a share")
        return self


class Fault(Table):
    lines: Literal["all"] | tuple[str, ...] = "all"
    buses: Literal["all"] | tuple[Count, ...] = ()
    location: FractionRange = (0.0, 0.8)
    duration: Annotated[tuple[_Clearing, _Clearing], _PAIR, _ORDERED] = (0.1, 0.1)  # s
    resistance: ImpedanceRange = (0.0, 0.0)  # pu on the system base
    reactance: ImpedanceRange = (1e-4, 1e-4)
    trip_line: StrictBool = False

    @model_validator(mode="before")
    @classmethod
    def _buses_replace_lines(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("buses") and given.get("lines", "all") == "all":
            return given | {"lines": ()}
        return given

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.lines and not self.buses:
            raise ValueError("there is nothing to fault: list lines or buses")
        if self.trip_line and self.buses:
            raise ValueError("trip_line needs line faults: for one at a bus, list lines with location = 0")
        if max(self.resistance[0], self.reactance[0]) < 1e-6:
            raise ValueError("the fault's impedance must be at least 1e-6 pu: reactance = 1e-4 is bolted")
        return self


class Renewable(Table):
    kind: Literal["pv", "wind"]
    bus: Count
    mva: Positive
    output: FractionRange | None = None  # share of the rating; drawn from the weather when omitted


class Case(Table):
    name: Annotated[str, Field(pattern=r"^[^/\\:]+$")] = (
        "case"  # names the dataset; the file's stem when omitted
    )
    grid: GridSpec = GridSpec()
    sweep: Sweep = Sweep()
    load: Load = Load()
    fault: Fault = Fault()
    renewables: tuple[Renewable, ...] = ()

    def with_sweep(self, **changes: Any) -> "Case":
        """This case with keys of [sweep] changed. A None changes nothing."""
        given = self.model_dump()
        given["sweep"] |= {key: value for key, value in changes.items() if value is not None}
        return _validate(given, self.name)

    def portable_json(self) -> str:
        """The whole case, with files by name alone, so that a shared dataset does not reveal folders."""
        names = {
            "network": self.grid.network_name,
            "dynamics": self.grid.dynamics and Path(self.grid.dynamics).name,
        }
        return self.model_copy(update={"grid": self.grid.model_copy(update=names)}).model_dump_json()

    def input_hashes(self) -> dict[str, str]:
        """The SHA-256 of each file that the grid is read from."""
        return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in self.grid.files}


def load_case(source: str | PathLike[str], overrides: Iterable[str] = ()) -> Case:
    """Read a TOML case file or a bundled case's name. Each override is `dotted.key=TOML value`."""
    path = _find(source)
    given = _read(path)
    for override in overrides:
        given = _merge(given, _anchor_paths(_parse_override(override), path.parent))
    case = _validate(given, str(path))
    for file in case.grid.files:
        if not file.is_file():
            raise StvsError(
                f"{path}: grid: there is no file {file}. Paths count from the case file's folder; "
                f"the bundled networks are {' and '.join(BUNDLED_NETWORKS)}."
            )
    return case


def _read(path: Path, extending: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A case file's keys, laid over those of the case that it extends."""
    if path.resolve() in extending:
        raise StvsError(f"{path}: extends: the case extends itself.")
    if path.stat().st_size > MAX_CASE_BYTES:
        raise StvsError(f"{path} is over {MAX_CASE_BYTES:,} bytes, too large for a TOML case file.")
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise StvsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StvsError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, numbers a decimal point, "
            "and Windows paths 'single quotes'."
        ) from error
    if not given:
        raise StvsError(f'{path} sets no key. For the paper\'s study, write: extends = "ne39"')
    base = (
        _read(_find(str(given.pop("extends")), path.parent), (*extending, path.resolve()))
        if "extends" in given
        else {}
    )
    return _merge(base, _anchor_paths({"name": path.stem} | given, path.parent))


def _find(source: str | PathLike[str], folder: Path = Path()) -> Path:
    bundled = {file.stem: file for file in sorted(BUNDLED_FOLDER.glob("*.toml"))}
    if (folder / source).is_file():
        return folder / source
    if str(source) in bundled:
        return bundled[str(source)]
    raise StvsError(f"{source} is neither a file nor a bundled case. {suggest(Path(source).stem, bundled)}")


def _parse_override(override: str) -> dict[str, Any]:
    try:
        return tomllib.loads(override)
    except tomllib.TOMLDecodeError as error:
        raise StvsError(
            f"--set {override}: expected KEY=VALUE with a TOML value ({error}). Text needs quotes: "
            "--set 'grid.network=\"ieee9\"'."
        ) from error


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merge(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _anchor_paths(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    grid = given.get("grid")
    for key in ("network", "dynamics") if isinstance(grid, dict) else ():
        name = given["grid"].get(key)
        if isinstance(name, str) and name not in BUNDLED_NETWORKS:
            given["grid"][key] = str((folder / Path(name.replace("\\", "/")).expanduser()).resolve())
    return given


def _validate(given: dict[str, Any], source: str) -> Case:
    try:
        return Case.model_validate(given)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            # Drop the parts of the location that name a union's branch or a range's end.
            parts = [part for part in problem["loc"] if isinstance(part, str) and "[" not in part]
            text = problem["msg"].removeprefix("Value error, ").replace("tuple", "list")
            if not isinstance(problem["input"], dict):
                text += f" (got {problem['input']!r})"
            problems.setdefault(".".join(parts), text)
        lines = (": ".join(filter(None, (source, key, text))) for key, text in problems.items())
        raise StvsError("\n".join(lines)) from None
