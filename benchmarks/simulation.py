"""The New England sweep: beside ANDES and a peer, on one and two workers, small and large, cold and warm."""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.arithmetic import kernel_rate, peak_rate
from benchmarks.meter import Cost, cost
from stvs_sim import Simulator, load_case, simulate

COMMANDS = ["stvs_sim.sweep", "stvs_sim.verify", "stvs_sim.screen"]
COMMANDS += [f"stvs_learn.{name}" for name in ("label", "fit", "study", "assess", "replay")]


WITHOUT_AVX512 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+avx2,+fma"}


def _peer_time(command: str) -> float:
    printed = subprocess.run(shlex.split(command), capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"^[\d.]+$", printed, re.MULTILINE)[-1])


def seconds_per_run(simulator: Simulator, count: int) -> float:
    """CPU time for the power flow and the simulation."""
    started = time.process_time()
    simulator.sweep().run(0, count)
    return (time.process_time() - started) / count


def measure(
    workspace: Path, quick: bool, peer: str | None = None, large: tuple[Path, str] | None = None
) -> Iterator[tuple[str, str]]:
    def sweep(
        n: int, jobs: int, *arguments: object, env: dict[str, str] | None = None, case: object = "ne39"
    ) -> Cost:
        out = workspace / "simulation.nc"
        out.unlink(missing_ok=True)
        return cost("stvs_sim.sweep", case, "--n", n, "--jobs", jobs, "--out", out, *arguments, env=env)

    yield "`--help`, the slowest command", f"{max(cost(module, '--help').wall for module in COMMANDS):.2f} s"
    fresh = os.environ | {"STVS_CACHE": str(workspace / f"cache_{time.time_ns()}")}
    yield "sweep of 100, empty cache", str(sweep(100, 1, env=fresh))
    for what, change in (
        ("load levels", "load.level=[0.8,1.19]"),
        ("motor data", "load.motors.fan.inertia=0.6"),
    ):
        yield f"sweep of 100, with other {what}", str(sweep(100, 1, "--set", change, env=fresh))
    yield "sweep of 100, warm", str(sweep(100, 1, env=fresh))
    sweep(1, 1)
    yield "sweep of 1, warm", str(sweep(1, 1))

    usual = 2050 if quick else 20_500
    one, two = sweep(usual, 1), sweep(usual, 2)
    per_run = one.cpu / usual
    yield f"sweep of {usual:,}, one worker", f"{one}: {per_run * 1e3:.2f} ms a run, with start-up and writing"
    yield f"sweep of {usual:,}, two workers", f"{two}: {one.wall / two.wall:.2f} times one worker"
    if not quick:
        yield f"sweep of {10 * usual:,}, two workers", str(sweep(10 * usual, 2))

    case = load_case("ne39")
    simulate(case, n=1)
    for n in (1, 500, usual):
        started = time.perf_counter()
        simulate(case, n=n, jobs=1)
        yield f"`simulate(case, n={n}, jobs=1)`", f"{time.perf_counter() - started:.2f} s"

    reference = Simulator(case, "andes")
    andes = seconds_per_run(reference, 2 if quick else 12)
    yield "ANDES's solver, a run", f"{andes:.1f} s: {andes / per_run:,.0f} times the sweep's"
    milliseconds = _peer_time(peer) if peer else float("nan")
    yield "the peer, a run", f"{milliseconds:.0f} ms: {milliseconds / 1e3 / per_run:.0f} times the sweep's"
    others = [("ne39_summer", usual // 5, milliseconds, None)]
    others += [
        ("ne39", usual, milliseconds, os.environ | {"STVS_CACHE": str(workspace / "avx2"), **WITHOUT_AVX512})
    ]
    others += [(str(large[0]), usual // 10, _peer_time(large[1]), None)] if large else []
    for name, count, theirs, env in others:
        sweep(1, 1, case=name, env=env)
        each = sweep(count, 1, case=name, env=env).cpu / count * 1e3
        title = f"sweep of {count:,} of {Path(name).stem}{', with AVX2 alone' * bool(env)}"
        yield title, f"{each:.2f} ms a run; the peer takes {theirs:.0f} ms, {theirs / each:.0f} times as long"
    ours, peak = kernel_rate(), peak_rate()
    yield (
        "arithmetic in the time loop",
        f"{ours / 1e9:.0f} GFLOP/s: {ours / peak:.0%} of a core's {peak / 1e9:.0f}",
    )
