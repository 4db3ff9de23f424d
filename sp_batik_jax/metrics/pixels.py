"""How far tiles are from being symmetric and seamless, in grey levels out of 255."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax import symmetry
from sp_batik_jax.metrics.extractors import Batch
from sp_batik_jax.symmetry import seams
from sp_batik_jax.symmetry.cell import SQUARE, Cell


def _flips(cell: Cell) -> list[str]:
    """The paper's four, or a hexagonal cell's sixfold and threefold turns and two kinds of mirror."""
    return ["t60", "t120", "m0", "m90"] if cell.is_hexagonal else [*symmetry.FLIPS]


@functools.partial(jax.jit, static_argnames="cell")
def errors(batch: Batch, cell: Cell = SQUARE) -> Float[Array, "n 5"]:
    """For each tile, its mean absolute change under each flip, then its worse seam."""
    flips = [symmetry.difference(batch, symmetry.OPERATIONS[flip](batch)) for flip in _flips(cell)]
    return jnp.stack([*flips, seams.seam(batch, allowance=1.0)], axis=1)


def summary(rows: Float[np.ndarray, "_tiles 5"], cell: Cell = SQUARE) -> dict[str, Any]:
    """The means of `errors`, by name."""
    *flips, seam = rows.mean(axis=0, dtype=np.float64).tolist()
    return {"symmetry_error": dict(zip(_flips(cell), flips, strict=True)), "seam_error": seam}
