"""Mends the models of ANDES 2.0.0 whose equations differ from their published block diagrams."""

from collections.abc import Callable
from typing import Any

from andes.core import ExtAlgeb
from andes.core.service import PostInitService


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


def _regulate_voltage(model: Any) -> None:
    """With QFLAG = 1, REECA1 and REECB1 must compare a voltage reference with the measured voltage.

    The reference comes from the reactive power regulator if VFLAG = 1, and otherwise from outside.
    """
    bias, direct = "Vref1" if "Vref1" in model.params else "0", "SWQ_s1 * SWV_s0"
    model.qref0.v_str = f"-{direct} * (v - {bias}) - (1 - {direct}) * q0"
    model.PIQ_xi.e_str = f"SWQ_s1 * SWV_s1 * {model.PIQ_xi.e_str}"
    model.PIQ_xi.v_str = model.PIQ_ys.v_str = "v"
    model.Vsel_x.v_str = f"SWV_s0 * ({bias} + Qref) + SWV_s1 * PIQ_y"
    model.Vsel_x.e_str = f"{model.Vsel_x.v_str} - Vsel_x"
    wrong = "(Vsel_y - s0_y * SWV_s0)" if "Vref1" in model.params else "Vsel_y"
    _edit(model.PIV_xi, wrong, "(Vsel_y - s0_y)")
    _edit(model.PIV_ys, wrong, "(Vsel_y - s0_y)", ("e_str", "v_str"))


def _limit_injection(model: Any) -> None:
    """REECA1 ignores Iqh1 and Iql1."""
    wanted = "(dbV_y * Kqv)"
    limited = f"Piecewise((Iql1, {wanted} < Iql1), (Iqh1, {wanted} > Iqh1), ({wanted}, True), evaluate=False)"
    _edit(model.Iqinj, wanted, limited, ("e_str", "v_str"))


def _pass_speed_reference(model: Any) -> None:
    """WTTQA1 never gives its speed reference to the pitch controller, which keeps one of 1 pu."""
    model.wref0 = PostInitService(v_str="s2_y")
    model.wref = ExtAlgeb(
        model="RenPitch", src="wref", indexer=model.rep, v_str="fPe_y", v_setter=True, e_str="s2_y - wref0"
    )
    model.cache.refresh()


def _hold_only_after_a_dip(model: Any) -> None:
    """From the second dip on, REECA1 holds its active current limit during the dip as well as after it."""
    extended = model.fThld2.v_numeric
    model.fThld2.v_numeric = lambda **inputs: extended(**inputs) * (1 - model.Volt_dip.v)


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
    "REECA1": (_regulate_voltage, _limit_injection, _hold_only_after_a_dip),
    "REECB1": (_regulate_voltage,),
    "WTTQA1": (_pass_speed_reference,),
}
