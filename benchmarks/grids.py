"""The cost of a run against the size of the grid, beside ANDES's solver."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from andes.utils.paths import get_case

from benchmarks.simulation import seconds_per_run
from stvs_sim import Simulator, load_case

MODERATE = "\n[load]\nlevel = [0.95, 1.05]\nmotor_share = [0.0, 0.3]\n"
# Public grids in ANDES's package: the RAW file and the DYR file.
PACKAGED = {
    "nordic44": ("nordic44/N44_BC.raw", "nordic44/N44_BC.dyr"),
    "npcc140": ("npcc/npcc.raw", "npcc/npcc_full.dyr"),
    "wecc179": ("wecc/wecc.raw", "wecc/wecc_full.dyr"),
}


def measure(workspace: Path, quick: bool, others: Sequence[Path] = ()) -> Iterator[tuple[str, str]]:
    cases = [load_case(source) for source in ("ieee9", "ne39", *others)]
    for name, (raw, dyr) in () if quick else PACKAGED.items():
        path = workspace / f"{name}.toml"
        path.write_text(f"[grid]\nnetwork = '{get_case(raw)}'\ndynamics = '{get_case(dyr)}'{MODERATE}")
        cases.append(load_case(path))
    for simulator in sorted(map(Simulator, cases), key=lambda simulator: simulator.model.network.size):
        buses, ours = simulator.model.network.size, seconds_per_run(simulator, 256)
        andes = seconds_per_run(simulator.with_engine("andes"), 1 if quick else 2)
        yield (
            f"{simulator.model.case.name}: {buses} buses, step {simulator.step * 1e3:g} ms",
            f"{ours * 1e3:.2f} ms a run, {ours / buses * 1e6:.0f} µs a bus; "
            f"ANDES {andes:.1f} s, {andes / ours:,.0f} times",
        )
