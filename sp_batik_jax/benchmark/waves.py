"""Running measurements in processes of their own, so that each has its own memory, start-up and compiler caches."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from sp_batik_jax.errors import UserError
from sp_batik_jax.reproduce import worker

Result = dict[str, Any]
Work = Iterator[Result]
FAILED = "failed"
_DIED = {FAILED: "its process died, perhaps for lack of memory"}


class Job(NamedTuple):
    """`work` is a generator. It compiles and warms up, yields, measures, and yields again. Its results are merged."""

    name: str
    work: Callable[[], Work]
    environment: Mapping[str, str] = {}


_under_way: dict[str, Work] = {}  # in a worker, between its two calls


def _advance(job: Job, launched: float) -> Result:
    """A failure crosses to the parent as text, since not every exception can be pickled."""
    try:
        return next(_under_way.setdefault(job.name, job.work()), {}) | {"start_s": time.time() - launched}
    except Exception as error:
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        return {FAILED: kind + " ".join(str(error).split())[:500]}


def _result(future: futures.Future, deadline: float | None) -> Result:
    try:
        return future.result(None if deadline is None else deadline - time.monotonic())
    except futures.BrokenExecutor:
        return _DIED
    except TimeoutError:
        return {FAILED: "out of time"}


def in_waves(waves: Sequence[Sequence[Job]], deadline: float | None = None, reserve: float = 0.0) -> dict[str, Result]:
    """The jobs of a wave prepare together, then measure one at a time while the others stand idle.

    Everything stops at the `deadline`, on `time.monotonic`. Preparing stops earlier by `reserve` seconds a job, so that
    one slow job does not cost the others their measurements. A job that fails has the reason under `FAILED`.
    The others have the seconds from launch to the first yield under "start_s".
    """
    results: dict[str, Result] = {}
    for wave in waves:
        prepared_by = None if deadline is None else deadline - reserve * len(wave)
        if prepared_by is not None and time.monotonic() >= prepared_by:
            results |= {job.name: {FAILED: "out of time"} for job in wave}
            continue
        print(f"Measuring {', '.join(job.name for job in wave)}", file=sys.stderr)
        with contextlib.ExitStack() as everything:
            began, stacks = time.time(), {job.name: everything.enter_context(contextlib.ExitStack()) for job in wave}
            processes = {job.name: stacks[job.name].enter_context(worker.started(job.environment)) for job in wave}
            for name, future in {job.name: processes[job.name].submit(_advance, job, began) for job in wave}.items():
                results[name] = _result(future, prepared_by)
                if FAILED in results[name]:
                    stacks[name].close()
            for job in [job for job in wave if FAILED not in results[job.name]]:
                with stacks[job.name]:
                    try:
                        measured = _result(processes[job.name].submit(_advance, job, began), deadline)
                    except futures.BrokenExecutor:  # it died while it stood idle
                        measured = _DIED
                results[job.name] = measured if FAILED in measured else measured | results[job.name]
    return results
