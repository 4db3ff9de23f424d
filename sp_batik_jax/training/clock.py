"""The one way that everything is timed."""

import math
import statistics
import time
from collections.abc import Callable

from sp_batik_jax.errors import UserError

ROUNDS = 3


def seconds_per_call(call: Callable[[], object], wait: Callable[[], object], seconds: float) -> float:
    """The median of three rounds that last about `seconds` in all. Only a round's end waits for the device."""

    def one_round(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return (time.perf_counter() - began) / calls

    wait()
    trial = one_round(1)
    calls = max(1, math.ceil(seconds / ROUNDS / trial))
    # A slow call is a round by itself, and the trial counts as one.
    times = [trial] if calls == 1 else []
    return statistics.median(times + [one_round(calls) for _ in range(ROUNDS - len(times))])


def require_finite(loss: float) -> None:
    """Arithmetic on NaN can take a different time, and a step that makes one is not the step."""
    if not math.isfinite(loss):
        raise UserError("The losses became non-finite, so the time is not reported; check the config with `verify`.")
