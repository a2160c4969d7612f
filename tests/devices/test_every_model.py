"""What must hold for every DYR model. A new one needs only its table in samples/."""

import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stvs_sim.common.errors import StvsError
from stvs_sim.devices.registry import dyr_models
from tests.devices import bench
from tests.devices.sample_plants import PINNED, SAMPLES, rig, rigs

OUTSIDE = ["1", "2", "P", "Q"]  # what the grid sees of a plant


@pytest.fixture(params=sorted(dyr_models()))
def model(request):
    assert rigs(request.param), "it needs plants in samples/"
    return request.param


@pytest.fixture(scope="module")
def models(request):
    """Those that this session tests, so that `-k` spares the others' runs."""
    calls = (
        getattr(item, "callspec", None) for item in request.session.items if item.module is request.module
    )
    return sorted({call.params["model"] for call in calls if call})


def resized(sample):
    """At another rating, which is also the same rating on another system base."""
    factor = random.Random(sample.plant).choice([0.013, 0.37, 4.1, 29.0])
    records = sample.records
    for record in records:
        for at, each in enumerate(dyr_models()[record[0]].layout, start=1):
            if each.unit in ("MW", "Mvar", "MVA"):
                record[at] = str(float(record[at]) * factor)
    return replace(sample.scaled(factor), plant=" / ".join(map(" ".join, records)))


def changes(model, factors, names=None):
    """By value of the record: pairs of a sample and the same with that value changed."""
    found = {}
    for at, each in enumerate(dyr_models()[model].layout, start=1):
        if each.unit == "id" or each.name.startswith("_") or each.name not in (names or [each.name]):
            continue
        found[each.name] = []
        for sample in rigs(model):
            records = sample.records
            (record,) = (record for record in records if record[0] == model)
            value = float(record[at])
            scaled = [factor * (value or 0.1) for factor in factors]
            others = each.choices or ((1, 2, 3) if each.unit == "bus" else scaled)
            for other in set(others) - {value}:
                record[at] = str(other)
                changed = replace(sample, plant=" / ".join(map(" ".join, records)))
                try:
                    needs_consent = bench.read(changed)[1] != bench.read(sample)[1]
                except StvsError:
                    continue
                found[each.name].append((sample, None if needs_consent else changed))
    return found


def twins(model):
    return [tuple(map(rig, pair)) for pair in SAMPLES.get(model, {}).get("twins", ())]


@pytest.fixture(scope="module")
def changed(models):
    return {model: changes(model, [0.7]) for model in models}


@pytest.fixture(scope="module")
def faults(models, changed):
    samples = [sample for model in models for sample in rigs(model)]
    others = [other for found in changed.values() for pairs in found.values() for _, other in pairs if other]
    others += [twin for model in models for pair in twins(model) for twin in pair]
    return bench.simulate([*samples, *map(resized, samples), *others], 3)


def mild(sample):
    return replace(sample, fault=8 * sample.fault + 0.3, duration=0.06)


@pytest.fixture(scope="module")
def mild_faults(models):
    return bench.simulate([mild(sample) for model in models for sample in rigs(model)], 30)


def difference(first, second):
    return np.abs(first[OUTSIDE].to_numpy() - second[OUTSIDE].to_numpy()).max()


def test_samples_need_no_consent_and_start_in_steady_state(model, faults):
    for sample in rigs(model):
        assert not bench.read(sample)[1]
        before, start = faults[sample].loc[: -sample.duration - 0.005], bench.network(sample)
        assert before["1"].to_numpy() == pytest.approx(sample.voltage, abs=1e-6)
        assert before["Q"].to_numpy() == pytest.approx(start[1].imag * 100 / sample.rating, abs=1e-6)
        assert before["P"].to_numpy() == pytest.approx(sample.power * 100 / sample.rating, abs=1e-6)


def test_the_rating_and_the_system_base_change_nothing(model, faults):
    for sample in rigs(model):
        assert difference(faults[sample], faults[resized(sample)]) < 1e-5


def test_each_value_changes_a_trajectory_or_needs_consent(model, faults, changed):
    def idle(found, runs):
        return [
            name
            for name, pairs in found.items()
            if all(other and difference(faults[sample], runs[other]) < 2e-6 for sample, other in pairs)
        ]

    if names := idle(changed[model], faults):
        bolder = changes(model, [-1, 0.2, 1.4, 4], names)
        names = idle(
            bolder, bench.simulate([other for pairs in bolder.values() for _, other in pairs if other], 3)
        )
    assert sorted(names) == sorted(SAMPLES[model].get("inert", {}))
    assert all(each.info for each in dyr_models()[model].layout if each.name.startswith("_")), (
        "why is it not read?"
    )


def test_no_limit_is_passed_and_no_integrator_winds_up(model, faults):
    for sample in rigs(model):
        assert np.isfinite(faults[sample].to_numpy()).all()
        assert faults[sample].past_limit.max() < 1e-9
        assert faults[sample].windup.max() < 1e-6


def test_a_plant_returns_to_its_start_after_a_mild_fault(model, mild_faults):
    for sample in rigs(model):
        run = mild_faults[mild(sample)][OUTSIDE]
        assert (run - run.iloc[0]).abs().to_numpy().max() > 0.02
        assert (run.iloc[-200:] - run.iloc[0]).abs().to_numpy().max() < 0.002


def test_its_equations_are_checked(model, faults):
    for first, second in twins(model):
        assert model in (name for name, *_ in first.records + second.records)
        assert difference(faults[first], faults[second]) < 1e-5
    pinned = {name for case in PINNED.values() for name, *_ in rig(case["rig"]).records}
    tests = "".join(file.read_text(encoding="utf-8") for file in Path(__file__).parents[1].rglob("test_*.py"))
    assert model in pinned or twins(model) or re.search(rf"def {SAMPLES[model].get('check')}\(", tests)
