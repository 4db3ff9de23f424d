"""Running tasks one after another on a single device, or spread over several, each in a process of its own."""

import collections
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

import jax

from sp_batik_jax import devices
from sp_batik_jax.errors import UserError


class Task(NamedTuple):
    """`work` must be picklable. Beside other tasks, what it prints goes to `log`."""

    label: str
    work: Callable[[], Any]
    log: Path


def _settings_for(device: Any) -> dict[str, Any]:
    """JAX options under which a new process sees this device alone."""
    if device.platform == "gpu":
        return {f"jax_{vendor}_visible_devices": str(device.local_hardware_id) for vendor in ("cuda", "rocm")}
    return {"jax_num_cpu_devices": 1}


def count() -> int:
    """A process can't be given one of several TPU cores, so there each run uses them all."""
    return jax.local_device_count() if jax.default_backend() in ("cpu", "gpu") else 1


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)


def _serve(task: Task, settings: dict[str, Any], replies: Connection) -> None:
    if hasattr(os, "setpgrp"):  # Ctrl-C then arrives once, by way of the parent, and does not cut a save short
        os.setpgrp()
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    task.log.parent.mkdir(parents=True, exist_ok=True)
    with task.log.open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    for name, value in settings.items():
        jax.config.update(name, value)
    devices.set_up()
    try:
        replies.send(task.work())
    except (UserError, OSError) as error:
        replies.send(error if isinstance(error, OSError) else UserError(str(error)))


def _spread(tasks: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
    context = multiprocessing.get_context("spawn")
    waiting, free = collections.deque(tasks), collections.deque(jax.local_devices())
    running: dict[Any, tuple[Task, Any, Any]] = {}
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        while waiting or running:
            while waiting and free:
                task, device = waiting.popleft(), free.popleft()
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(target=_serve, args=(task, _settings_for(device), sender))
                process.start()
                sender.close()
                running[receiver] = task, device, process
                print(f"{task.label}: started on {device}", file=sys.stderr)
            ready: Any = wait(list(running))[0]
            task, device, process = running[ready]
            try:
                reply = ready.recv()
            except EOFError:
                reply = UserError(f"{task.label} ended unexpectedly; see {task.log}, then run the command again.")
            process.join()
            del running[ready]
            free.append(device)
            if isinstance(reply, Exception):
                raise reply
            yield task, reply
    finally:
        for _, _, process in running.values():
            process.terminate()  # training saves a checkpoint on SIGTERM
        for _, _, process in running.values():
            process.join()
        signal.signal(signal.SIGTERM, previous)


def run(tasks: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
    """Each task with its result, as it finishes. The first refusal stops them all."""
    if count() > 1:
        yield from _spread(tasks)
        return
    for task in tasks:
        print(f"{task.label}: started", file=sys.stderr)
        yield task, task.work()
