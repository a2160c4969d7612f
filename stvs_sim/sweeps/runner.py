"""Whole sweeps: into memory, or into a file by way of batches that survive an interruption."""

import json
import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from stvs_sim.common.errors import StvsError
from stvs_sim.common.files import replacing
from stvs_sim.dataset import CHUNK_SCENARIOS, VARIABLES, assemble, in_per_unit
from stvs_sim.sweeps import batch_file, storage
from stvs_sim.sweeps.workers import Finish, Run, Span, run_batches

if TYPE_CHECKING:
    import xarray as xr

logger = logging.getLogger(__name__)

BATCH_BYTES, MAX_BATCH = 96_000_000, 512  # of results and states; scenarios
LEAST_CHUNKS = 2  # in a batch, so that a lane whose run ends early has another to take up
MAX_VALUES_IN_MEMORY = 2_000_000_000


@dataclass(frozen=True)
class Sweep:
    """Scenarios to run, and what their dataset says beside them."""

    run: Run
    coords: dict[str, Any]
    attrs: dict[str, Any]
    values_per_run: int  # recorded
    state_per_run: int | None  # the numbers that a run holds while it goes; None if runs go one at a time

    @property
    def total(self) -> int:
        return len(self.coords["scenario"])

    def batches(self, least: int = CHUNK_SCENARIOS) -> list[Span]:
        size = least
        if self.state_per_run:
            fits = min(BATCH_BYTES // (2 * self.values_per_run + 8 * self.state_per_run), MAX_BATCH)
            size = CHUNK_SCENARIOS * max(LEAST_CHUNKS, fits // CHUNK_SCENARIOS)
        return [(first, min(size, self.total - first)) for first in range(0, self.total, size)]


def collect(sweep: Sweep, jobs: int | None = None) -> xr.Dataset:
    total = sweep.total
    if total * sweep.values_per_run > MAX_VALUES_IN_MEMORY:
        raise StvsError(
            f"{total:,} runs would take about {total * sweep.values_per_run * 4 / 1e9:.0f} GB of memory. "
            "Write them to a file with `python -m stvs_sim.sweep`."
        )
    arrays: dict[str, Any] = {}
    for (first, count), part in run_with_progress(sweep, sweep.batches(least=1), dict, jobs, None):
        for name, values in part.items():
            if name not in arrays:
                kind = {"voltage": np.float32}.get(
                    name, object if VARIABLES[name].dtype is str else VARIABLES[name].dtype
                )
                arrays[name] = np.empty((total, *values.shape[1:]), kind)
            if name == "voltage":
                in_per_unit(values, arrays[name][first : first + count])
            else:
                arrays[name][first : first + count] = values
    return assemble(arrays, sweep.coords, sweep.attrs)


def write_sweep(
    prepare: Callable[[], Sweep],
    path: Path,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> None:
    """Run what `prepare` gives into `path`. Finished batches wait in `path.parts`, so a repeated call resumes."""
    with exclusive(path):
        if path.is_dir() or (path.exists() and not overwrite):
            remedy = (
                "name a file with --out" if path.is_dir() else "pass --overwrite, or choose another --out"
            )
            raise StvsError(f"{path} already exists: {remedy}.")
        sweep = prepare()
        batches, total = sweep.batches(), sweep.total
        folder = _open_parts(path, sweep.attrs | {"batch": batches[0][1]})
        files = {batch: folder / f"{batch[0]}{batch_file.SUFFIX}" for batch in batches}
        waiting = [batch for batch in batches if not batch_file.is_whole(files[batch])]
        if len(waiting) < len(batches):
            logger.info(
                "Resuming: %d of %d batches are already done.", len(batches) - len(waiting), len(batches)
            )

        def finished() -> Iterator[tuple[int, bytes]]:
            yield from (
                (batch[0], files[batch].read_bytes()) for batch in sorted(set(batches) - set(waiting))
            )
            pack, to_come = partial(batch_file.pack, total=total), sum(count for _, count in waiting)
            for number, (batch, packed) in enumerate(
                run_with_progress(sweep, waiting, pack, jobs, scheduler)
            ):
                if number == 0:  # each run is on the disk twice: in its batch, and in the dataset
                    _check_disk(folder, 2 * to_come * len(packed) / batch[1])
                files[batch].write_bytes(packed)  # one cut short fails its checksum, and is run again
                yield batch[0], packed

        try:
            storage.write_dataset(path, folder, finished(), sweep.coords, sweep.attrs)
        except OSError, KeyboardInterrupt:
            logger.warning(
                "The finished batches are kept in %s. Run the same command again to resume.", folder
            )
            raise
        shutil.rmtree(folder)


def _check_disk(folder: Path, needed: float) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise StvsError(
            f"The sweep needs about {needed / 1e9:,.2f} GB more on the disk of {folder.parent}, which has "
            f"{free / 1e9:,.2f} GB free. Make room, choose another --out, or store fewer runs, buses or samples."
        )


def run_with_progress(
    sweep: Sweep,
    batches: list[Span],
    finish: Finish,
    jobs: int | None,
    scheduler: str | None,
    title: str = "Simulating",
) -> Iterator[tuple[Span, Any]]:
    total, console = sweep.total, Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(title, total=total, completed=total - sum(count for _, count in batches))
        for batch, result in run_batches(
            sweep.run, batches, finish, jobs, scheduler, bool(sweep.state_per_run)
        ):
            yield batch, result
            progress.advance(bar, batch[1])


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """The system drops this lock when its process dies, so a killed sweep never blocks the next."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.with_name(f".{path.name}.lock")).acquire(blocking=False)
    except Timeout as error:
        raise StvsError(f"Another sweep is writing {path}. Wait for it, or choose another --out.") from error
    with lock:
        yield


def _open_parts(path: Path, settings: dict[str, Any]) -> Path:
    """The folder for the batches of a sweep with `settings`. It refuses to mix them with another's."""
    folder = path.with_name(f"{path.name}.parts")
    manifest = folder / "sweep.json"
    settings = _flatten(settings)
    if any(file.suffix in (batch_file.SUFFIX, ".npz") for file in folder.glob("*")):
        try:
            earlier = json.loads(manifest.read_text(encoding="utf-8"))
        except OSError, ValueError:
            earlier = {}
        if changed := [key for key in settings | earlier if settings.get(key) != earlier.get(key)]:
            raise StvsError(
                f"{folder} holds an unfinished sweep that differs in {', '.join(changed[:6])}. "
                "Run that sweep's command again to finish it, or delete the folder to start afresh."
            )
    with replacing(manifest) as scratch:
        scratch.write_text(json.dumps(settings, indent=1), encoding="utf-8")
    return folder


def _flatten(settings: dict[str, Any]) -> dict[str, Any]:
    """A dataset's attributes, with the case's keys spelt out as users know them."""
    flat = {key: value for key, value in settings.items() if key not in ("case", "seed")}
    for table, content in json.loads(settings["case"]).items():
        flat |= (
            {f"{table}.{key}": value for key, value in content.items()}
            if isinstance(content, dict)
            else {table: content}
        )
    return flat
