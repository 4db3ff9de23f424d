"""How far tiles are from being symmetric and seamless, in grey levels out of 255."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax import symmetry
from sp_batik_jax.metrics.extractors import Batch
from sp_batik_jax.symmetry import seams


@jax.jit
def errors(batch: Batch) -> Float[Array, "n 5"]:
    """For each tile, its mean absolute change under each flip, then its worse seam."""
    flips = [symmetry.difference(batch, symmetry.OPERATIONS[flip](batch)) for flip in symmetry.FLIPS]
    return jnp.stack([*flips, seams.seam(batch, allowance=1.0)], axis=1)


def summary(rows: Float[np.ndarray, "_ 5"]) -> dict[str, Any]:
    *flips, seam = rows.mean(axis=0, dtype=np.float64).tolist()
    return {"symmetry_error": dict(zip(symmetry.FLIPS, flips, strict=True)), "seam_error": seam}
