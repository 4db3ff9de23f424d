"""Disk work that training does not wait for."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class Background:
    """Runs jobs in order on one thread. A job's error, such as a full disk, is raised by a later call."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()

    def submit(self, job: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        self.wait(block=False)
        self._pending.append(self._thread.submit(job, *arguments, **keywords))

    def wait(self, block: bool = True) -> None:
        while self._pending and (block or self._pending[0].done()):
            self._pending.popleft().result()
