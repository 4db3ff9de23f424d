"""A process of its own to make calls in, for work that needs its own device, memory or start-up."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tqdm import tqdm

from sp_batik_jax import devices


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)  # training saves a checkpoint on it
        threading.main_thread().join(60)
        os._exit(1)


def _start(environment: Mapping[str, str], log: Path | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "setpgrp"):  # Ctrl-C then arrives once, by way of the parent, and does not cut a save short
        os.setpgrp()
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which an ended worker would leak
    if log:
        with log.open("a") as file:
            os.dup2(file.fileno(), 2)
    os.dup2(2, 1)  # whatever a library prints must stay out of the command's results
    os.environ.update(environment)
    devices.set_up()


@contextlib.contextmanager
def started(environment: Mapping[str, str], log: Path | None = None) -> Iterator[ProcessPoolExecutor]:
    """Leaving the block ends the process, busy or not. If it dies, its calls raise `BrokenExecutor`."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (environment, log)) as executor:
        executor.submit(int)  # launches it; before Python 3.14 an executor can't end a busy process itself
        processes = set(multiprocessing.active_children()) - others
        try:
            yield executor
        finally:
            for process in processes:
                process.terminate()
