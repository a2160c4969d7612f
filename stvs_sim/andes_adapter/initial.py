"""A plant's steady state, from its models' `v_str`, as a function of the operating point."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from andes.core import ExtParam, discrete
from andes.core.common import DummyValue

from stvs_sim.andes_adapter.plants import Family, Member, Target
from stvs_sim.andes_adapter.scope import Scope
from stvs_sim.symbolic.algebra import Value, lift, maximum, parse
from stvs_sim.symbolic.graph import Node, Varies, parameter, symbol


class Limit(NamedTuple):
    limiter: Any
    bound: Any  # the parameter, service or variable that gives it
    sign: int  # the limit is this times `bound`
    direction: int  # -1 for a lower limit, 1 for an upper one


def _comes_from_data(bound: Any) -> bool:
    return not isinstance(bound, DummyValue) and any(
        map(str.isalpha, str(getattr(bound, "v_str", "a parameter")))
    )


class InitialPlant:
    """The starting value of every name in a family's models.

    The operating point enters as the symbols "v PORT", "a PORT", and "p", "q" and "online" of each MEMBER.
    What is drawn from a range of the case is "value KEY".
    """

    def __init__(self, family: Family, relaxed: Collection[str] = ()) -> None:
        self.family = family
        self.inputs: dict[str, Node] = {}
        # The same plant with its limiters open shows what each limit would have to allow.
        self.unlimited = [InitialScope(self, member, None) for member in family.members]
        self._initialise(self.unlimited)
        self.scopes = [
            InitialScope(self, member, unlimited, member.model.class_name in relaxed)
            for member, unlimited in zip(family.members, self.unlimited, strict=True)
        ]
        self._initialise(self.scopes)

    def input(self, name: str, index: int | str) -> Value:
        key = f"{name} {index}"
        return lift(self.inputs.setdefault(key, symbol(key, Varies.BY_SCENARIO)))

    @staticmethod
    def _initialise(scopes: list[InitialScope]) -> None:
        for scope in scopes:
            scope.siblings = scopes
        for scope in scopes:
            scope.initialise()


class InitialScope(Scope):
    def __init__(
        self, plant: InitialPlant, member: Member, unlimited: InitialScope | None, relaxed: bool = False
    ) -> None:
        super().__init__(member)
        self.plant, self.unlimited, self.relaxed = plant, unlimited, relaxed
        self.index = next(index for index, other in enumerate(plant.family.members) if other is member)
        self.siblings: list[InitialScope] = []
        self._added: dict[str, Value] = {}  # what earlier members add to this one's variables
        if "unit" in self.model.params:
            self.known |= {
                f"{part}0": plant.input(part, self.index) for part in "pq" if f"{part}0" in self.model.params
            }

    def initialise(self) -> None:
        """Work out this member's values, then pass on those that it sets for other members."""
        for name in (*self.model.services_ext, *self.model.services, *self.model.cache.all_vars):
            if name not in self.model.services_post:
                self[name]
        for name, variable in self.model.cache.vars_ext.items():
            target = self.member.targets[name]
            if variable.v_str is not None and target.kind == "member":
                other = self.siblings[target.number]
                (other.known if variable.v_setter else other._added)[target.name] = self[name]

    def resolve(self, name: str, item: Any) -> Value:
        if name in self.member.targets and getattr(item, "v_str", None) is None:
            return self._external(item, self.member.targets[name])
        if name in self.model.services_post:
            for other in self.model.cache.vars_ext.keys() & self.known.keys():
                if getattr(self.model, other).v_str is None:
                    del self.known[other]  # later members may have changed it since
        return self.widen(name, parse(item.v_str or 0, self) + self._added.get(name, 0))

    def constant(self, name: str, item: Any) -> Value:
        return self.widen(name, self._drawn(name, item) or super().constant(name, item))

    def _drawn(self, name: str, item: Any) -> Value | None:
        """A parameter that follows from a range of the case, in some plant, as a function of what is drawn."""
        if not self.model.system.ranges:
            return None
        if isinstance(item, ExtParam):
            owners = (
                other for other in self.siblings if item.model in (other.model.class_name, other.model.group)
            )
            owner = next(
                (other for other in owners if other is not self and item.src in other.model.params), None
            )
            return owner._drawn(item.src, owner.model.params[item.src]) if owner is not None else None
        positions = self.member.positions
        ranges = self.model.system.ranges.get((self.model.class_name, name), {})
        keys = np.array([ranges.get(position, "") for position in positions.tolist()])
        value = None
        if any(keys):
            value = lift(parameter(name, np.where(keys == "", item.v[positions], 0)))
            for key in sorted(set(keys) - {""}):
                value += parameter("", item.pu_coeff[positions] * (keys == key)) * self.plant.input(
                    "value", key
                )
        # ANDES has put a power on the system base with the middle of the rating's range.
        is_power = name != "Sn" and name in self.model.params and item.get_property("power")
        if is_power and "Sn" in self.model.params and (rating := self._drawn("Sn", self.model.Sn)):
            value = (value or super().constant(name, item)) * rating / super().constant("Sn", self.model.Sn)
        return value

    def widen(self, name: str, bound: Value) -> Value:
        """`bound`, moved out to the starting value of what it limits, if the case allows that."""
        for limit in self.limits if self.relaxed else ():
            if limit.bound.name == name and self.unlimited is not None:
                excess = limit.direction * (
                    self.unlimited.of(limit.limiter.u) - limit.sign * self.unlimited[name]
                )
                bound = bound + limit.direction * limit.sign * maximum(excess, 0)
        return bound

    @cached_property
    def limits(self) -> list[Limit]:
        """The limits that come from the device's data and cut a signal, rather than only compare one."""
        items = (*self.model.cache.all_vars.values(), *self.model.observables.values())
        equations = " ".join(str(item.e_str) for item in items)
        return [
            Limit(limiter, getattr(limiter, side), getattr(limiter, f"sign_{side}").v, direction)
            for name, limiter in self.model.discrete.items()
            if isinstance(limiter, discrete.Limiter) and limiter.allow_adjust
            for side, direction in (("lower", -1), ("upper", 1))
            if isinstance(limiter, discrete.AntiWindup) or f"{name}_z{side[0]}" in equations
            if not getattr(limiter, f"no_{side}") and _comes_from_data(getattr(limiter, side))
        ]

    def violations(self, limiter: Any, signal: Value) -> tuple[Value, Value]:
        under, over = super().violations(limiter, signal)
        opened = {
            limit.direction for limit in self.limits if limit.limiter is limiter and self.unlimited is None
        }
        return lift(0) if -1 in opened else under, lift(0) if 1 in opened else over

    def _external(self, item: Any, target: Target) -> Value:
        if target.kind == "port":
            if target.name in ("v", "a"):
                return self.plant.input(target.name, target.number)
        elif target.kind == "unit":
            if target.name in ("p", "q"):
                return self.plant.input(target.name, self.index)
        elif target.kind == "nothing":
            return lift(getattr(item, "default", 0) or 0)
        else:
            return self.siblings[target.number][target.name]
        item.link_external(getattr(self.model.system, item.model))
        return lift(
            parameter(f"{self.model.class_name}.{item.name}", np.asarray(item.v)[self.member.positions])
        )
