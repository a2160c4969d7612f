"""What each name in an ANDES model's equations means: parameters, services and the flags of its limiters."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from andes.core import discrete, service
from andes.core.common import DummyValue
from andes.core.param import BaseParam

from stvs_sim.andes_adapter.plants import Member
from stvs_sim.symbolic.algebra import Value, at_limit, lift, parse
from stvs_sim.symbolic.graph import Node, Varies, parameter

_LIMITERS = (discrete.Limiter, discrete.HardLimiter, discrete.DeadBand)


class Unsupported(Exception):
    """The model uses something that has no kernel form."""


class Mixed(Exception):
    """The plants of a family need different kernels. `group` marks those that go together."""

    def __init__(self, group: np.ndarray) -> None:
        self.group = group


def is_zero(node: Node) -> bool:
    """Whether parameters make `node` zero, which must then hold for every plant of the family or for none."""
    if node.varies > Varies.BY_PLANT:
        return False
    zero = np.ravel(node.value == 0)
    if zero.any() != zero.all():
        raise Mixed(zero)
    return bool(zero.all())


def require_kernel_form(model: Any) -> None:
    """Refuse the parts of ANDES that keep a memory of their own, iterate, or run NumPy code."""
    flags = model.flags
    if flags.f_num or flags.g_num or flags.s_num or flags.sv_num or flags.pflow:
        raise Unsupported("NumPy code or a part in the power flow")
    for name, component in model.discrete.items():
        if type(component) not in (*_LIMITERS, discrete.AntiWindup, discrete.LessThan):
            raise Unsupported(f"the {type(component).__name__} {name}")
    for name, item in model.services.items():
        if isinstance(item, service.VarService) or item.v_numeric is not None:
            raise Unsupported(f"the service {name}")
    for name in model.cache.iter_vars:
        raise Unsupported(f"an iteration for the start of {name}")


class Scope(Mapping[str, Value]):
    """The names of one member of a plant. Subclasses say what its variables and services are."""

    def __init__(self, member: Member) -> None:
        require_kernel_form(member.model)
        self.member, self.model = member, member.model
        self.known: dict[str, Value] = {}
        self._flags = {
            f"{name}_{flag}": (component, flag)
            for name, component in self.model.discrete.items()
            for flag in component.export_flags
        }

    def __getitem__(self, name: str) -> Value:
        if name in self.known:
            return self.known[name]
        item = vars(self.model).get(name)
        if name in self._flags:
            value = self.flag(*self._flags[name])
        elif name in self.model.observables:
            value = parse(self.model.observables[name].e_str, self)
        elif name in self.model.cache.all_vars or name in self.model.cache.services_and_ext:
            value = self.resolve(name, item)
        elif isinstance(item, BaseParam | service.BaseService):
            value = self.constant(name, item)
        elif name in vars(self.model.config):
            value = lift(getattr(self.model.config, name))
        else:
            raise KeyError(name)  # a function, which `parse` looks up next
        return self.known.setdefault(name, value)

    def __iter__(self) -> Iterator[str]:
        return iter(self.known)

    def __len__(self) -> int:
        return len(self.known)

    def resolve(self, name: str, item: Any) -> Value:
        """The value of a variable or a service."""
        raise NotImplementedError

    def constant(self, name: str, item: Any) -> Value:
        """The value of a parameter, or of a service that ANDES works out from parameters alone."""
        if name in ("u", "ue"):
            return lift(1)
        return lift(parameter(f"{self.model.class_name}.{name}", np.asarray(item.v)[self.member.positions]))

    def of(self, item: Any) -> Value:
        """The value of an object that a block or a limiter was given."""
        if isinstance(item, DummyValue):
            return parse(item.v, self)
        return lift(item) if isinstance(item, int | float) else self[item.name]

    def bounds(self, limiter: Any) -> tuple[Value | None, Value | None]:
        lower = None if limiter.no_lower else self.of(limiter.lower) * limiter.sign_lower.v
        return lower, None if limiter.no_upper else self.of(limiter.upper) * limiter.sign_upper.v

    def flag(self, component: Any, flag: str) -> Value:
        if not getattr(component, "enable", True):
            return lift(np.ravel(getattr(component, flag))[0])
        signal = self.of(component.u)
        if isinstance(component, discrete.LessThan):
            bound = self.of(component.bound)
            below = signal <= bound if component.equal else signal < bound
            return below if flag == "z1" else 1 - below
        if type(component) in _LIMITERS:
            under, over = self.violations(component, signal)
            return {"zl": under, "zu": over, "zi": 1 - (under | over)}[flag]
        raise Unsupported(f"the flag {flag} of {type(component).__name__}")

    def violations(self, limiter: Any, signal: Value) -> tuple[Value, Value]:
        lower, upper = self.bounds(limiter)
        under = 0 if lower is None else signal <= lower if limiter.equal else signal < lower
        over = 0 if upper is None else signal >= upper if limiter.equal else signal > upper
        return at_limit(under), at_limit(over)
