"""The parameters that mean the same in every exciter, under the names of IEEE 421.5."""

from stvs_sim.devices.device import Parameter

SATURATION = "E1 SE1 E2 SE2"

_USUAL = {
    each.name: each
    for each in (
        Parameter("TR", "s", "voltage transducer"),
        Parameter("VIMAX", "pu", "greatest error"),
        Parameter("VIMIN", "pu", "least error"),
        Parameter("TC", "s", "regulator's lead"),
        Parameter("TB", "s", "regulator's lag"),
        Parameter("KPR", "pu", "regulator's proportional gain"),
        Parameter("KIR", "1/s", "regulator's integral gain"),
        Parameter("KDR", "pu s", "regulator's derivative gain"),
        Parameter("TDR", "s", "derivative's filter"),
        Parameter("KA", "pu", "amplifier's gain", positive=True),
        Parameter("TA", "s", "amplifier's lag"),
        Parameter("VAMAX", "pu", "amplifier's greatest output"),
        Parameter("VAMIN", "pu", "amplifier's least output"),
        Parameter("KB", "pu", "second stage's gain", positive=True),
        Parameter("KH", "pu", "feedback of the exciter's field current"),
        Parameter("VRMAX", "pu", "regulator's greatest output"),
        Parameter("VRMIN", "pu", "regulator's least output"),
        Parameter("KF", "pu s", "rate feedback's gain"),
        Parameter("TF", "s", "rate feedback's lag"),
        Parameter("TF2", "s", "rate feedback's second lag"),
        Parameter("KE", "pu", "exciter's field resistance"),
        Parameter("TE", "s", "exciter's field"),
        Parameter("E1", "pu", "exciter voltage of one saturation point"),
        Parameter("SE1", "", "saturation at E1"),
        Parameter("E2", "pu", "exciter voltage of the other saturation point"),
        Parameter("SE2", "", "saturation at E2"),
        Parameter("VEMIN", "pu", "exciter's least voltage"),
        Parameter("VFEMAX", "pu", "exciter's greatest field current"),
        Parameter("KC", "pu", "rectifier's loading"),
        Parameter("KD", "pu", "demagnetisation by the machine's field current"),
        Parameter("KP", "pu", "supply per unit of terminal voltage"),
        Parameter("KI", "pu", "supply per unit of stator current"),
        Parameter("XL", "pu", "reactance of the potential source"),
        Parameter("THETAP", "degree", "phase of the potential source"),
        Parameter("VBMAX", "pu", "greatest supply"),
        Parameter("KG", "pu", "inner loop's feedback of the field voltage"),
        Parameter("VMMAX", "pu", "inner loop's greatest output"),
        Parameter("VMMIN", "pu", "inner loop's least output"),
        Parameter("_switch", "", "unused by PSS/E"),
        Parameter("_UEL", "", "where an under-excitation limiter would enter"),
        Parameter(
            "_OEL", "", "where an over-excitation limiter enters: MAXEX1 and MAXEX2 move the reference"
        ),
    )
}


def record(*parts: str | Parameter) -> tuple[Parameter, ...]:
    """A layout, from strings of the usual names and from the parameters that are the model's own."""
    groups = ([_USUAL[name] for name in part.split()] if isinstance(part, str) else [part] for part in parts)
    return tuple(each for group in groups for each in group)
