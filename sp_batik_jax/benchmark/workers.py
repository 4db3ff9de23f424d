"""Running measurements in processes of their own, so that each has its own memory, start-up and compiler caches."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from tqdm import tqdm

from sp_batik_jax.errors import UserError

Result = dict[str, Any]
Measure = Callable[[], Result]
FAILED = "failed"


class Job(NamedTuple):
    """`prepare(began)` compiles and warms up, and returns the function that measures. `began` is the launch's time."""

    name: str
    prepare: Callable[[float], Measure]
    environment: Mapping[str, str] = {}


def _work(job: Job, began: float, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which an ended worker would leak
    os.dup2(2, 1)  # whatever a library prints must stay out of the JSON
    try:
        measure = job.prepare(began)
        pipe.send({})
        pipe.recv()
        pipe.send(measure())
    except Exception as error:
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        with contextlib.suppress(OSError):
            pipe.send({FAILED: kind + " ".join(str(error).split())[:500]})


@contextlib.contextmanager
def _started(job: Job) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_work, args=(job, time.time(), theirs))
    before = dict(os.environ)
    # JAX would otherwise claim three quarters of the card in every process.
    os.environ.update({"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **job.environment})
    try:
        process.start()
    finally:
        os.environ.clear()
        os.environ.update(before)
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()
        ours.close()


def _receive(pipe: Connection, deadline: float | None, request: bool = False) -> Result:
    try:
        if request:
            pipe.send(None)
        if pipe.poll(None if deadline is None else max(0, deadline - time.monotonic())):
            return pipe.recv()
    except (EOFError, OSError):
        return {FAILED: "its process died, perhaps for lack of memory"}
    return {FAILED: "out of time"}


def run(waves: Sequence[Sequence[Job]], deadline: float | None = None, reserve: float = 0.0) -> dict[str, Result]:
    """The jobs of a wave prepare together, then measure one at a time while the others stand idle.

    Everything stops at the `deadline`, on `time.monotonic`. Preparing stops earlier by `reserve` seconds a job, so that
    one slow job does not cost the others their measurements. A job that fails has the reason under `FAILED`.
    """
    results: dict[str, Result] = {}
    for wave in waves:
        prepared_by = None if deadline is None else deadline - reserve * len(wave)
        if prepared_by is not None and time.monotonic() >= prepared_by:
            results |= {job.name: {FAILED: "out of time"} for job in wave}
            continue
        print(f"Measuring {', '.join(job.name for job in wave)}", file=sys.stderr)
        with contextlib.ExitStack() as everything:
            stacks = {job.name: everything.enter_context(contextlib.ExitStack()) for job in wave}
            pipes = {job.name: stacks[job.name].enter_context(_started(job)) for job in wave}
            for name, pipe in pipes.items():
                results[name] = _receive(pipe, prepared_by)
                if FAILED in results[name]:
                    stacks[name].close()
            for name, pipe in pipes.items():
                if FAILED not in results[name]:
                    results[name] = _receive(pipe, deadline, request=True)
                    stacks[name].close()
    return results
