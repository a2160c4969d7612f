"""The sample plants of every DYR model.

Each file in samples/ has a table for each model of one family:

plants  DYR records without bus and id, parted by "/", for the default `Rig` of bench.py, whose fault takes the
        plant to about 0.4 pu. A table such as { plant = "...", power = -0.8 } changes the rig. An exciter,
        a governor or a stabiliser gets a typical machine and exciter, if the plant has none. Between them,
        the plants use every value and reach every limit.
inert   The values that change no trajectory, each with the reason.
twins   Pairs of plants that the sources make one and the same, of which one has the model.
check   The test that checks the model's equations, if neither twins nor pinned.toml does.
"""

import tomllib
from pathlib import Path

from stvs_sim.devices.registry import dyr_models
from tests.devices.bench import Rig

TYPICAL = {
    "SynGen": "GENROU 6.5 0.04 0.7 0.06 4 0 1.8 1.7 0.3 0.5 0.22 0.15 0.1 0.4",
    "Exciter": "SEXS 0.2 10 100 0.05 0 5",
}
SAMPLES = {
    model: sample
    for file in sorted(Path(__file__).with_name("samples").glob("*.toml"))
    for model, sample in tomllib.loads(file.read_text(encoding="utf-8")).items()
}
PINNED = tomllib.loads(Path(__file__).with_name("pinned.toml").read_text(encoding="utf-8"))


def rig(given):
    """A plant of a samples file, with what it lacks."""
    fields = {"plant": given} if isinstance(given, str) else dict(given)
    fields |= {name: complex(*value) for name, value in fields.items() if isinstance(value, list)}
    while True:
        models = [dyr_models()[name] for name, *_ in Rig(fields["plant"]).records]
        roles = {model.role for model in models}
        if not (lacking := {role for model in models for role in model.links.values()} - roles):
            # A converter holds up its voltage less than a machine does.
            return Rig(**{"fault": 0.02 if "SynGen" in roles else 0.1} | fields)
        fields["plant"] = f"{TYPICAL[min(lacking)]} / {fields['plant']}"


def rigs(model):
    return [rig(given) for given in SAMPLES.get(model, {}).get("plants", ())]
