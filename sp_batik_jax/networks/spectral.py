"""Spectral normalisation as functions of a parameter tree, so that it is done once per set of weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

Tree = dict[str, Any]
Kernel = Float[Array, "kh kw cin cout"]


class Singular(NamedTuple):
    """A kernel's estimated top singular vectors and value."""

    u: Float[Array, " cout"]
    v: Float[Array, " fan_in"]
    sigma: Float[Array, ""]


def _unit(x: Float[Array, " n"]) -> Float[Array, " n"]:
    return x / jnp.maximum(jnp.linalg.norm(x), 1e-12)


def _power_step(kernel: Kernel, start: Singular | Float[Array, " cout"]) -> Singular:
    matrix = kernel.reshape(-1, kernel.shape[-1])
    v = _unit(jnp.dot(matrix, start.u if isinstance(start, Singular) else start, precision="highest"))
    image = jnp.dot(v, matrix, precision="highest")
    return Singular(_unit(image), v, jnp.linalg.norm(image))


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
