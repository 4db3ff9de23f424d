"""How far tiles are from being symmetric and seamless, in grey levels out of 255."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax import symmetry
from sp_batik_jax.metrics.extractors import Batch


def _seam(tiles: Float[Array, "n size size 3"]) -> Float[Array, " n"]:
    """By how much the step across the level join exceeds the mean of the steps on either side of it."""
    lines = jnp.concat([tiles[:, -2:], tiles[:, :2]], axis=1)
    steps = jnp.abs(jnp.diff(lines, axis=1)).mean(axis=(2, 3))
    return jnp.maximum(steps[:, 1] - (steps[:, 0] + steps[:, -1]) / 2, 0)


@jax.jit
def errors(batch: Batch) -> Float[Array, "n 5"]:
    """For each tile, its mean absolute change under each flip, then its worse seam."""
    tiles = batch.astype(jnp.float32)
    flips = [jnp.abs(tiles - symmetry.OPERATIONS[flip](tiles)).mean(axis=(1, 2, 3)) for flip in symmetry.FLIPS]
    return jnp.stack([*flips, jnp.maximum(_seam(tiles), _seam(tiles.swapaxes(1, 2)))], axis=1)


def summary(rows: Float[np.ndarray, "_ 5"]) -> dict[str, Any]:
    *flips, seam = rows.mean(axis=0, dtype=np.float64).tolist()
    return {"symmetry_error": dict(zip(symmetry.FLIPS, flips, strict=True)), "seam_error": seam}
