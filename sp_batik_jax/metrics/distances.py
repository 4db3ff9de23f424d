"""Distances between two distributions of features: Fréchet (Heusel et al., 2017), kernel (Bińkowski et al., 2018)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax.metrics.pairs import Features, Row, Rows, for_each_row


class Gaussian(NamedTuple):
    """The covariance is factorᵀ factor, and the factor has no more rows than there are images or dimensions."""

    mean: np.ndarray
    factor: np.ndarray


def fit(features: Features) -> Gaussian:
    """The features' mean, and a root of their covariance with as few rows as will do."""
    count, dimensions = features.shape
    mean = features.mean(axis=0, dtype=np.float64)
    if count <= dimensions:
        return Gaussian(mean, (features - mean) / np.sqrt(count - 1))
    values, vectors = np.linalg.eigh(np.cov(features, rowvar=False))
    return Gaussian(mean, np.sqrt(values.clip(0))[:, None] * vectors.T)


def frechet(a: Gaussian, b: Gaussian) -> float:
    """‖μa − μb‖² + tr Σa + tr Σb − 2 tr √(Σa Σb).

    The last trace is the sum of the singular values of Fa Fbᵀ. They come from a small symmetric matrix, so they are
    real however singular the covariances are.
    """
    cross = np.inner(*sorted((a.factor, b.factor), key=len))
    shared = np.sqrt(np.linalg.eigvalsh(cross @ cross.T).clip(0)).sum()
    spread = np.vdot(a.factor, a.factor) + np.vdot(b.factor, b.factor)
    return max(0.0, float(np.square(a.mean - b.mean).sum() + spread - 2 * shared))


@for_each_row
def _kernel_sums(row: Row, others: Rows) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The row's kernel with all the others, and with itself."""
    return ((jnp.inner(row, others) / len(row) + 1) ** 3).sum(), (row @ row / len(row) + 1) ** 3


def kernel(a: Features, b: Features) -> float:
    """KID: the unbiased squared MMD under the cubic kernel.

    It uses every pair, so it is the value that an average over random subsets tends to, without that noise.
    """
    within = sum(np.subtract(*_kernel_sums(each, each)).mean() / (len(each) - 1) for each in (a, b))
    return float(within - 2 * _kernel_sums(a, b)[0].mean() / len(b))
