"""Running measurements in processes of their own, so that each has its own memory, start-up and compiler caches."""

import contextlib
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from sp_batik_jax import worker
from sp_batik_jax.errors import UserError

Result = dict[str, Any]
Measure = Callable[[], Result]
FAILED = "failed"
_DIED = {FAILED: "its process died, perhaps for lack of memory"}


class Job(NamedTuple):
    """`prepare(began)` compiles and warms up, and returns the function that measures. `began` is the launch's time."""

    name: str
    prepare: Callable[[float], Measure]
    environment: Mapping[str, str] = {}


_prepared: list[Measure] = []  # in a worker, between its two calls


def _prepare(job: Job, began: float) -> Result:
    _prepared.append(job.prepare(began))
    return {}


def _measure() -> Result:
    return _prepared.pop()()


def _guarded(call: Callable[..., Result], *arguments: Any) -> Result:
    """A failure crosses to the parent as text, since not every exception can be pickled."""
    try:
        return call(*arguments)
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
            preparing = {job.name: processes[job.name].submit(_guarded, _prepare, job, began) for job in wave}
            for name, future in preparing.items():
                results[name] = _result(future, prepared_by)
                if FAILED in results[name]:
                    stacks[name].close()
            for name in [name for name in processes if FAILED not in results[name]]:
                with stacks[name]:
                    try:
                        results[name] = _result(processes[name].submit(_guarded, _measure), deadline)
                    except futures.BrokenExecutor:  # it died while it stood idle
                        results[name] = _DIED
    return results
