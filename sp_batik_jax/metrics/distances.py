"""Distances between two distributions of features: Fréchet (Heusel et al., 2017), kernel (Bińkowski et al., 2018)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax.metrics import pairs
from sp_batik_jax.metrics.pairs import Block, Features


class Gaussian(NamedTuple):
    """The covariance is factorᵀ factor, and the factor has no more rows than there are images or dimensions."""

    mean: np.ndarray
    factor: np.ndarray


@jax.jit
def _scatter(block: Block, mean: Float[Array, " dimensions"]) -> Float[Array, "dimensions dimensions"]:
    centred = block - mean
    return centred.T @ centred


def fit(features: Features) -> Gaussian:
    count, dimensions = features.shape
    mean = features.mean(axis=0, dtype=np.float64)
    if count <= dimensions:
        return Gaussian(mean, (features - mean) / np.sqrt(count - 1))
    with jax.enable_x64():
        scatter = sum(np.asarray(_scatter(block, mean)) for _, block in pairs.blocks(features))
    values, vectors = np.linalg.eigh(scatter / (count - 1))
    return Gaussian(mean, np.sqrt(values.clip(0))[:, None] * vectors.T)


@jax.jit
def _gram(a: Block, b: Block) -> Float[Array, "_ _"]:
    cross = pairs.products(a, b)
    return cross @ cross.T


def frechet(a: Gaussian, b: Gaussian) -> float:
    """‖μa − μb‖² + tr Σa + tr Σb − 2 tr √(Σa Σb).

    The last trace is the sum of the singular values of Fa Fbᵀ. They come from a small symmetric matrix, so they are
    real however singular the covariances are.
    """
    with jax.enable_x64():
        gram = np.asarray(_gram(*sorted((a.factor, b.factor), key=len)))
    shared = np.sqrt(np.linalg.eigvalsh(gram).clip(0)).sum()
    spread = np.vdot(a.factor, a.factor) + np.vdot(b.factor, b.factor)
    return max(0.0, float(np.square(a.mean - b.mean).sum() + spread - 2 * shared))


@jax.jit
def _kernel_sums(a: Block, b: Block) -> Float[Array, " 2"]:
    values = (pairs.products(a, b) / a.shape[1] + 1) ** 3
    return jnp.stack([values.sum(), values.trace()])


def _mean_kernel_within(blocks: list[Block]) -> float:
    total = 0.0
    for index, a in enumerate(blocks):
        whole, diagonal = _kernel_sums(a, a).tolist()
        total += whole - diagonal + 2 * sum(_kernel_sums(a, b).tolist()[0] for b in blocks[:index])
    count = sum(map(len, blocks))
    return total / (count * (count - 1))


def kernel(a: Features, b: Features) -> float:
    """KID: the unbiased squared MMD under the cubic kernel.

    It uses every pair, so it is the value that an average over random subsets tends to, without that noise.
    """
    with jax.enable_x64():
        first, second = ([block for _, block in pairs.blocks(features)] for features in (a, b))
        between = sum(_kernel_sums(x, y).tolist()[0] for x in first for y in second) / (len(a) * len(b))
        return _mean_kernel_within(first) + _mean_kernel_within(second) - 2 * between
