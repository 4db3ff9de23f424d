"""Working through all pairs of two sets of features a block at a time, so that memory does not grow with both."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

Features = Float[np.ndarray, "_images dimensions"]
Row = Float[Array, " dimensions"]
Rows = Float[Array, "others dimensions"]
BLOCK = 512


def for_each_row(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `function(row, others, ...)` take many rows. It runs in float64: its uses subtract nearly equal sums."""

    def mapped(rows: Array, others: Array, *rest: Array, **static: int) -> Any:
        wide = others.astype(float)
        return jax.lax.map(lambda row: function(row.astype(float), wide, *rest, **static), rows, batch_size=BLOCK)

    compiled = jax.enable_x64()(jax.jit(mapped, static_argnames="rank"))
    return lambda *arguments, **static: jax.device_get(compiled(*arguments, **static))
