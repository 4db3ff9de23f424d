"""Spectral normalisation as functions of a parameter tree, so that it is done once per set of weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

Tree = dict[str, Any]
Kernel = Float[Array | np.ndarray, "cout kh kw cin"]
Vector = Float[Array | np.ndarray, " _"]


class Singular(NamedTuple):
    """A kernel's estimated top singular vectors and value."""

    u: Vector  # one entry for each output channel
    v: Vector
    sigma: Float[Array | np.ndarray, ""]


def _lengths(vectors: list[Vector]) -> Vector:
    """Of all the vectors in one reduction, which on a GPU saves a launch for each."""
    xp, longest = vectors[0].__array_namespace__(), max(map(len, vectors))
    rows = xp.stack([xp.pad(vector, (0, longest - len(vector))) for vector in vectors])
    return xp.sqrt((rows * rows).sum(1) + 1e-24)


def iterate(params: Tree, vectors: Tree) -> Tree:
    """One power iteration on each kernel that `vectors` holds a `Singular`, or just a starting u, for."""
    kernels, starts = flatten_dict(params), flatten_dict(vectors)
    us, vs = [], []
    # Scaling commutes with the products, so they can all run before any length is known.
    with jax.default_matmul_precision("highest"):
        for path, start in starts.items():
            matrix = kernels[path].reshape(len(kernels[path]), -1)
            vs.append((start.u if isinstance(start, Singular) else start) @ matrix)
            us.append(matrix @ vs[-1])
    u_lengths, v_lengths = _lengths(us), _lengths(vs)
    sigmas = u_lengths / v_lengths
    singulars = (Singular(us[i] / u_lengths[i], vs[i] / v_lengths[i], sigmas[i, ...]) for i in range(len(us)))
    return unflatten_dict(dict(zip(starts, singulars, strict=True)))


@jax.custom_vjp
def _divide(kernel: Kernel, singular: Singular) -> Kernel:
    return kernel / singular.sigma


def _divide_backward(saved: tuple[Kernel, Singular], gradient: Kernel) -> tuple[Kernel, None]:
    # σ = uᵀWv is already known, so the forward pass does not recompute it; its gradient is the outer product.
    kernel, (u, v, sigma) = saved
    outer = (u[:, None] * v).reshape(kernel.shape)
    return (gradient - jnp.sum(gradient * kernel) / sigma * outer) / sigma, None


_divide.defvjp(lambda kernel, singular: (_divide(kernel, singular), (kernel, singular)), _divide_backward)


def normalise(params: Tree, singulars: Tree) -> Tree:
    """The parameters that the networks take: W/σ. `singulars` must come from `iterate` on these same parameters."""
    flat = flatten_dict(params)
    return unflatten_dict(flat | {path: _divide(flat[path], each) for path, each in flatten_dict(singulars).items()})
