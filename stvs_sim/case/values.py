"""The kinds of number that a case file holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainSerializer, WrapValidator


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

_Value = TypeVar("_Value")
# One fixed number, or [low, high]. Either way it is read as a pair.
Interval = Annotated[tuple[_Value, _Value], BeforeValidator(_as_pair), AfterValidator(_in_order)]
FractionRange = Interval[Fraction]


@dataclass(frozen=True)
class Range:
    """A device value that is drawn for each scenario. It has no arithmetic, so it never passes for a number."""

    low: float
    high: float
    key: str = ""  # its place in the case, which names its column among the scenarios' values

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2


def ends(value: float | Range) -> tuple[float, float]:
    return (value.low, value.high) if isinstance(value, Range) else (value, value)


def drawn(value: float | Range, values: Mapping[str, Any]) -> Any:
    """A device value in each scenario, given the `values` that were drawn. A fixed one stays a number."""
    return values.get(value.key, value.middle) if isinstance(value, Range) else value


def _number_or_range(given: Any, check: Any) -> float | Range:
    low, high = _in_order(tuple(map(check, ends(given) if isinstance(given, Range) else _as_pair(given))))
    return low if low == high else Range(low, high)


# A device value: a number stays one, and [low, high] becomes a Range. Put it in a device's record as it is.
Ranged = Annotated[
    _Value,
    WrapValidator(_number_or_range),
    PlainSerializer(lambda value: list(ends(value)) if isinstance(value, Range) else value),
]


def map_ranges(part: Any, change: Callable[[str, Range], Any], key: str = "") -> Any:
    """`part` of a case, with each Range in it replaced by `change(its dotted key, it)`."""

    def inner(name: object, value: Any) -> Any:
        return value if name == "contingency" else map_ranges(value, change, f"{key}.{name}".lstrip("."))

    if isinstance(part, Range):
        return change(key, part)
    if isinstance(part, BaseModel):
        return part.model_copy(
            update={name: new for name, value in part if (new := inner(name, value)) != value}
        )
    if isinstance(part, dict):
        return {name: inner(name, value) for name, value in part.items()}
    return tuple(inner(*item) for item in enumerate(part)) if isinstance(part, tuple) else part


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`changes` laid over `base`: tables merge key by key, and anything else is replaced whole."""
    return base | {
        key: merge(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }
