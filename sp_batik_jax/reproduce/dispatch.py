"""Running tasks one after another on a single device, or spread over several, each in a process of its own."""

import collections
import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from pathlib import Path
from typing import Any

import jax

from sp_batik_jax.errors import UserError
from sp_batik_jax.reproduce import worker

Tasks = Mapping[str, Callable[[], Any]]  # picklable, by label
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


def count() -> int:
    """A process can't be given one of several TPU cores, so there each run uses them all."""
    return jax.local_device_count() if jax.default_backend() in ("cpu", "gpu") else 1


def _on_one_device(index: int, work: Callable[[], Any]) -> Any:
    for vendor in ("cuda", "rocm"):  # these two are not read from the environment
        jax.config.update(f"jax_{vendor}_visible_devices", str(index))
    return work()


def _spread(tasks: Tasks, logs: Path) -> Iterator[tuple[str, Any]]:
    logs.mkdir(exist_ok=True)
    # Each process has a card to itself, so it may claim the memory at once as training does.
    environment = {"JAX_NUM_CPU_DEVICES": "1", _PREALLOCATE: os.environ.get(_PREALLOCATE, "true")}
    waiting, free = collections.deque(tasks), collections.deque(jax.local_devices())
    running: dict[futures.Future, tuple[str, Any, contextlib.ExitStack]] = {}
    with contextlib.ExitStack() as everything:
        while waiting or running:
            while waiting and free:
                label, device, own = waiting.popleft(), free.popleft(), everything.enter_context(contextlib.ExitStack())
                process = own.enter_context(worker.started(environment, logs / f"{label.replace(' ', '-')}.txt"))
                running[process.submit(_on_one_device, device.local_hardware_id, tasks[label])] = label, device, own
                print(f"{label}: started on {device}", file=sys.stderr)
            done = next(futures.as_completed(running))
            label, device, own = running.pop(done)
            own.close()
            free.append(device)
            if isinstance(done.exception(), futures.BrokenExecutor | SystemExit):
                raise UserError(f"{label} ended unexpectedly; see its file in {logs}, then run the command again.")
            yield label, done.result()


def run(tasks: Tasks, logs: Path) -> Iterator[tuple[str, Any]]:
    """Each label with its result, as it finishes. The first refusal stops them all. Workers print to `logs`."""
    if count() > 1:
        yield from _spread(tasks, logs)
        return
    for label, work in tasks.items():
        print(f"{label}: started", file=sys.stderr)
        yield label, work()
