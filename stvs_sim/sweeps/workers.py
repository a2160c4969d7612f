"""Runs batches of scenarios on threads, on worker processes or on a Dask cluster."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from cloudpickle import dumps, loads
from joblib import Parallel, cpu_count, delayed, parallel_config

from stvs_sim.common.errors import StvsError

logger = logging.getLogger(__name__)

Span = tuple[int, int]  # first scenario, count
Run = Callable[..., dict]  # (first, count, crashed=False) -> the arrays of those scenarios
Finish = Callable[[dict], Any]  # what a worker makes of a batch's arrays
# The kernels release the interpreter's lock. So a sweep of some seconds runs on threads, and spares the second
# that processes take to start. A longer one gets processes, which scale further and can die alone.
MOST_ON_THREADS = 100  # batches
ROUND = 40  # batches a worker at a time: joblib runs ahead of a slow disk, and holds the results in memory
CONNECT_TIMEOUT = 15  # s
RESTARTS = 2  # with no batch finishing in between, before suspecting the batches themselves


def run_batches(
    run: Run,
    batches: list[Span],
    finish: Finish,
    jobs: int | None,
    scheduler: str | None = None,
    on_threads: bool = True,
) -> Iterator[tuple[Span, Any]]:
    """Yield each batch with its result, in any order. `jobs` is by default one for each core."""
    if jobs is not None and jobs < 1:
        raise StvsError(f"--jobs is {jobs}, and must be at least 1.")
    if scheduler is not None:
        return _on_cluster(run, batches, finish, scheduler)
    jobs = min(jobs or cpu_count(), len(batches))
    if jobs <= 1:
        return (_work_on(run, batch, finish) for batch in batches)
    if on_threads and len(batches) <= MOST_ON_THREADS:
        threads = Parallel(jobs, backend="threading", return_as="generator_unordered")
        return threads(delayed(_work_on)(run, batch, finish) for batch in batches)
    return _on_workers(run, batches, finish, jobs)


def _halves(batch: Span) -> list[Span]:
    first, count = batch
    return [(first, count // 2), (first + count // 2, count - count // 2)]


def _join(parts: list[dict]) -> dict:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@lru_cache(maxsize=2)
def _unpickled(run: bytes) -> Run:
    return loads(run)


def _work(run: bytes, batch: Span, finish: Finish) -> tuple[Span, Any]:
    return _work_on(_unpickled(run), batch, finish)


def _work_on(run: Run, batch: Span, finish: Finish) -> tuple[Span, Any]:
    return batch, finish(run(*batch))


def _exit_with(parent: int) -> None:
    """Make this worker stop if the sweep is killed, which gives it no chance to say so."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_workers(run: Run, batches: list[Span], finish: Finish, jobs: int) -> Iterator[tuple[Span, Any]]:
    pickled = dumps(run)

    def attempt(some: list[Span], then: Finish) -> Iterator[tuple[Span, Any]]:
        # loky starts fresh interpreters, so a parent that has loaded TensorFlow cannot hang them.
        with parallel_config(
            "loky", inner_max_num_threads=1, initializer=_exit_with, initargs=(os.getpid(),)
        ):
            workers = Parallel(jobs, return_as="generator_unordered", batch_size=1)
        return workers(delayed(_work)(pickled, batch, then) for batch in some)

    waiting, deaths = dict.fromkeys(batches), 0
    while waiting:
        try:
            for batch, result in attempt(list(islice(waiting, ROUND * jobs)), finish):
                del waiting[batch]
                deaths = 0
                yield batch, result
        except BrokenExecutor:
            logger.warning("warning: a worker died. Its scenarios are run again.")
            if (deaths := deaths + 1) > RESTARTS:
                suspect = next(iter(waiting))
                del waiting[suspect]
                yield (
                    suspect,
                    finish(
                        _isolate(run, suspect, lambda part: dict(attempt([part], dict))[part], BrokenExecutor)
                    ),
                )


def _isolate(run: Run, batch: Span, elsewhere: Callable[[Span], dict], death: type[Exception]) -> dict:
    """Halve a batch that kills its worker until the scenario that does so stands alone."""
    try:
        return elsewhere(batch)
    except death:
        if batch[1] == 1:
            logger.warning("warning: scenario %d kills its worker, and gets the status 'crashed'.", batch[0])
            return run(*batch, crashed=True)
    return _join([_isolate(run, half, elsewhere, death) for half in _halves(batch)])


def _on_cluster(run: Run, batches: list[Span], finish: Finish, address: str) -> Iterator[tuple[Span, Any]]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise StvsError(
            '--scheduler needs Dask: install the package with its extra, ".[cluster]".'
        ) from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StvsError(f"--scheduler {address}: no Dask scheduler answers there ({error}).") from error

    with client:
        if not client.nthreads():
            logger.warning("The scheduler at %s has no worker yet. Waiting for one to join.", address)
        # Computed and not scattered, so that the scheduler can make it again if its worker dies.
        pickled = client.submit(bytes, dumps(run))

        def submit(batch: Span, then: Finish) -> Any:
            return client.submit(_work, pickled, batch, then, pure=False)

        waiting, done = batches[::-1], as_completed(loop=client.loop)
        running: dict[Any, Span] = {}
        while waiting or running:
            # Keep few batches in flight: their results wait in the workers' memory.
            threads = sum(client.nthreads().values())
            while waiting and len(running) < 2 * threads + 2:
                future = submit(waiting[-1], finish)
                running[future] = waiting.pop()
                done.add(future)
            future = next(done)
            batch = running.pop(future)
            try:
                result = future.result()[1]
            except KilledWorker:
                result = finish(
                    _isolate(run, batch, lambda part: submit(part, dict).result()[1], KilledWorker)
                )
            yield batch, result
