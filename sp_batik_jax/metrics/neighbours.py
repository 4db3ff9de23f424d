"""Nearest neighbours: precision and recall (Kynkäänniemi et al., 2019), density and coverage (Naeem et al., 2020)."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from sp_batik_jax.metrics import pairs
from sp_batik_jax.metrics.pairs import Block, Features


def _distances(a: Block, b: Block) -> Float[Array, "_ _"]:
    """Rounded from float64 to float32, so that copies of one image tie exactly and are zero apart."""
    lengths_a, lengths_b = (jnp.square(x.astype(jnp.float64)).sum(axis=1) for x in (a, b))
    lengths = lengths_a[:, None] + lengths_b
    squared = lengths - 2 * pairs.products(a, b)
    return jnp.sqrt(jnp.where(squared < 1e-13 * lengths, 0, squared).astype(jnp.float32))


@functools.partial(jax.jit, static_argnames="count")
def _closest(a: Block, b: Block, count: int) -> tuple[Float[Array, "_ _"], Int[Array, "_ _"]]:
    negated, indices = jax.lax.top_k(-_distances(a, b), min(count, len(b)))
    return -negated, indices


def nearest(queries: Features, among: Features, rank: int = 0) -> tuple[Float[np.ndarray, " _"], Int[np.ndarray, " _"]]:
    """For each query, the distance to its nearest row of `among` (its second nearest at rank 1…) and that row."""
    distances, rows = np.empty(len(queries), np.float32), np.empty(len(queries), np.int64)
    with jax.enable_x64():
        candidates = pairs.blocks(among)
        for span, a in pairs.blocks(queries):
            found = jax.device_get([_closest(a, b, rank + 1) for _, b in candidates])
            lengths = np.hstack([length for length, _ in found])
            indices = np.hstack([index + held.start for (_, index), (held, _) in zip(found, candidates, strict=True)])
            chosen = np.arange(len(a)), lengths.argsort(axis=1, kind="stable")[:, rank]
            distances[span], rows[span] = lengths[chosen], indices[chosen]
    return distances, rows


@jax.jit
def _memberships(
    reals: Block, fakes: Block, real_radii: Float[Array, " reals"], fake_radii: Float[Array, " fakes"]
) -> tuple[Array, Array, Array]:
    distances = _distances(reals, fakes)
    in_real_ball = distances < real_radii[:, None]
    return in_real_ball.sum(axis=0), in_real_ball.any(axis=1), (distances < fake_radii).any(axis=1)


def prdc(reals: Features, fakes: Features, k: int) -> dict[str, float]:
    """Each image has an open ball reaching its k-th nearest other image of the same set."""
    real_radii, fake_radii = (nearest(features, features, k)[0] for features in (reals, fakes))
    balls_entered = np.zeros(len(fakes), np.int64)
    covered, recalled = np.zeros((2, len(reals)), bool)
    with jax.enable_x64():
        fake_blocks = pairs.blocks(fakes)
        for rows, a in pairs.blocks(reals):
            for columns, b in fake_blocks:
                entered, holds_fake, in_fake_ball = jax.device_get(
                    _memberships(a, b, real_radii[rows], fake_radii[columns])
                )
                balls_entered[columns] += entered
                covered[rows] |= holds_fake
                recalled[rows] |= in_fake_ball
    return {
        "precision": float((balls_entered > 0).mean()),
        "recall": float(recalled.mean()),
        "density": float(balls_entered.mean() / k),
        "coverage": float(covered.mean()),
    }
