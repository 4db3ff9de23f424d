"""Nearest neighbours: precision and recall (Kynkäänniemi et al., 2019), density and coverage (Naeem et al., 2020)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sp_batik_jax.metrics.pairs import Features, Row, Rows, for_each_row


def _distances(row: Row, others: Rows) -> Float[Array, " others"]:
    """Rounded from float64 to float32, so that copies of one image tie exactly and are zero apart."""
    lengths = row @ row + jnp.square(others).sum(axis=1)
    squared = lengths - 2 * jnp.inner(row, others)
    return jnp.sqrt(jnp.where(squared < 1e-13 * lengths, 0, squared).astype(jnp.float32))


@for_each_row
def nearest(query: Row, among: Rows, rank: int = 0) -> tuple[Float[Array, ""], Int[Array, ""]]:
    """For each query, the distance to its nearest row of `among` (its second nearest at rank 1…) and that row."""
    negated, indices = jax.lax.top_k(-_distances(query, among), rank + 1)
    return -negated.min(), indices[rank]


@for_each_row
def _balls(row: Row, centres: Rows, radii: Float[Array, " others"]) -> tuple[Int[Array, ""], Float[Array, ""]]:
    """How many balls each row is in, and how far the nearest centre is."""
    distances = _distances(row, centres)
    return (distances < radii).sum(), distances.min()


def prdc(reals: Features, fakes: Features, k: int) -> dict[str, float]:
    """Each image has an open ball reaching its k-th nearest other image of the same set."""
    real_radii, fake_radii = (nearest(features, features, rank=k)[0] for features in (reals, fakes))
    real_balls_entered, _ = _balls(fakes, reals, real_radii)
    fake_balls_entered, to_nearest_fake = _balls(reals, fakes, fake_radii)
    return {
        "precision": float((real_balls_entered > 0).mean()),
        "recall": float((fake_balls_entered > 0).mean()),
        "density": float(real_balls_entered.mean() / k),
        "coverage": float((to_nearest_fake < real_radii).mean()),
    }
