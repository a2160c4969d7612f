"""Mends the models of ANDES 2.0.0 whose equations differ from their published block diagrams."""

from collections.abc import Callable
from typing import Any


def correct_equations(model: Any) -> None:
    """Edit a newly made model, before it has devices or generated code."""
    for correct in _CORRECTIONS.get(model.class_name, ()):
        correct(model)


def _edit(variable: Any, wrong: str, right: str, strings: tuple[str, ...] = ("e_str",)) -> None:
    for string in strings:
        assert wrong in getattr(variable, string), f"ANDES has changed {variable.name}"
        setattr(variable, string, getattr(variable, string).replace(wrong, right))


def _sense_through_transducer(model: Any) -> None:
    """The error is taken from the voltage itself, so that TR has no effect."""
    wrong, right = ("- v ", "- LG_y ") if "- v " in model.vi.e_str else ("-v ", "-LG_y ")
    _edit(model.vi, wrong, right)


def _trim_shunt_field(model: Any) -> None:
    """In PSS/E, KE = 0 asks for the KE at which the regulator starts at a tenth of VRMAX."""
    saturation = "Se0" if "vp" in model.states else "Se0 / vf0"  # per unit of field voltage
    trimmed = f"(KE + Indicator(abs(KE) < 1e-12) * (VRMAX / 10 / vf0 - {saturation}))"
    for item in (*model.states.values(), *model.algebs.values(), *model.services.values()):
        for string in ("e_str", "v_str"):
            if "KE" in str(getattr(item, string, "")):
                _edit(item, "KE", trimmed, (string,))


def _reconnect_limits(model: Any) -> None:
    """ESDC1A replaces the limits that it inherits from ESDC2A, but its limiter keeps the discarded ones."""
    model.LA_lim.lower, model.LA_lim.upper = model.VRL, model.VRU


def _limit_static_exciter(model: Any) -> None:
    """EXST1 tests its rate feedback against the ceiling, which also fails to fall with the bus voltage."""
    model.HLR.u = model.HLR.input_list[0] = model.LR_y
    model.vout.discrete = model.HLR
    _edit(model.vfmax, "VRMAX", "vbus * VRMAX", ("e_str", "v_str"))
    _edit(model.vfmin, "VRMIN", "vbus * VRMIN", ("e_str", "v_str"))


def _close_alternator_loops(model: Any) -> None:
    """ESAC1A has no rate feedback, and no VRMAX or VRMIN. Its idle limiter gates can hold those two."""
    _edit(model.vi, "+ UEL + OEL", "- WF_y")
    model.UEL0.v_str, model.OEL0.v_str = "VRMIN", "VRMAX"


def _limit_amplifier(model: Any) -> None:
    """EXAC2 gives its amplifier the regulator's limits, and starts with KL where KH belongs."""
    model.LA_lim.lower, model.LA_lim.upper = model.VAMIN, model.VAMAX
    _edit(model.vref, "KL", "KH", ("v_str",))


_CORRECTIONS: dict[str, tuple[Callable[[Any], None], ...]] = {
    "IEEET1": (_trim_shunt_field,),
    "IEEEX1": (_trim_shunt_field,),
    "EXDC2": (_trim_shunt_field,),
    "ESDC1A": (_trim_shunt_field, _sense_through_transducer, _reconnect_limits),
    "ESDC2A": (_trim_shunt_field, _sense_through_transducer),
    "EXAC1": (_sense_through_transducer,),
    "EXAC2": (_sense_through_transducer, _limit_amplifier),
    "ESAC1A": (_close_alternator_loops,),
    "EXST1": (_limit_static_exciter,),
}
