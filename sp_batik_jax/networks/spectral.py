"""Spectral normalisation as functions of a parameter tree, so that it is done once per set of weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

Tree = dict[str, Any]
Kernel = Float[Array | np.ndarray, "kh kw cin cout"]
Vector = Float[Array | np.ndarray, " _"]


class Singular(NamedTuple):
    """A kernel's estimated top singular vectors and value."""

    u: Vector  # one entry for each output channel
    v: Vector
    sigma: Float[Array | np.ndarray, ""]


def _power_step(kernel: Kernel, start: Singular | Vector) -> Singular:
    matrix = kernel.reshape(-1, kernel.shape[-1])
    # Scaling commutes with the products, so both can run before either length is known.
    with jax.default_matmul_precision("highest"):
        v = matrix @ (start.u if isinstance(start, Singular) else start)
        u = v @ matrix
    v_length, u_length = (((each * each).sum() + 1e-24) ** 0.5 for each in (v, u))
    return Singular(u / u_length, v / v_length, (u_length / v_length)[...])


def iterate(params: Tree, vectors: Tree) -> Tree:
    """One power iteration on each kernel that `vectors` holds a `Singular`, or just a starting u, for."""
    kernels = flatten_dict(params)
    return unflatten_dict({path: _power_step(kernels[path], start) for path, start in flatten_dict(vectors).items()})


@jax.custom_vjp
def _divide(kernel: Kernel, singular: Singular) -> Kernel:
    return kernel / singular.sigma


def _divide_backward(saved: tuple[Kernel, Singular], gradient: Kernel) -> tuple[Kernel, None]:
    # σ = uᵀWv is already known, so the forward pass does not recompute it; its gradient is the outer product.
    kernel, (u, v, sigma) = saved
    outer = (v[:, None] * u).reshape(kernel.shape)
    return (gradient - jnp.sum(gradient * kernel) / sigma * outer) / sigma, None


_divide.defvjp(lambda kernel, singular: (_divide(kernel, singular), (kernel, singular)), _divide_backward)


def normalise(params: Tree, singulars: Tree) -> Tree:
    """The parameters that the networks take: W/σ. `singulars` must come from `iterate` on these same parameters."""
    flat = flatten_dict(params)
    return unflatten_dict(flat | {path: _divide(flat[path], each) for path, each in flatten_dict(singulars).items()})
