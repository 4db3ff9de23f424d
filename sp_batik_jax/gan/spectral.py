"""Spectral normalisation (Miyato et al., 2018): a kernel W is used as W/σ, where σ = uᵀWv is its top singular value.

`init` puts each kernel's starting u in the "spectral" collection. A network that is applied with that collection
makes one power iteration and divides by σ itself. Training instead does so once for each set of weights, with
`iterate` and `normalise`, and applies the network to the result alone.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

Tree = dict[str, Any]
Kernel = Float[Array | np.ndarray, "cout kh kw cin"]
Vector = Float[Array | np.ndarray, " _channels"]
Value = Float[Array | np.ndarray, ""]


class Singular(NamedTuple):
    """A kernel's largest singular value and its vectors, as far as power iteration has found them."""

    u: Vector  # one entry for each output channel
    v: Vector
    sigma: Value

    def of(self, kernel: Kernel) -> Value:
        """uᵀWv."""
        return jnp.sum(kernel * (self.u[:, None] * self.v).reshape(kernel.shape))


def _lengths(vectors: list[Vector]) -> Vector:
    """Of all the vectors in one reduction, which on a GPU saves a launch for each."""
    xp, longest = vectors[0].__array_namespace__(), max(map(len, vectors))
    rows = xp.stack([xp.pad(vector, (0, longest - len(vector))) for vector in vectors])
    return xp.sqrt((rows * rows).sum(1) + 1e-24)


def iterate(params: Tree, vectors: Tree) -> Tree:
    """One power iteration on each kernel that `vectors` holds a `Singular`, or just a starting u, for."""
    kernels, starts = flatten_dict(params), flatten_dict(vectors)
    if not starts:
        return vectors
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


@jax.custom_jvp
def _known_sigma(kernel: Kernel, singular: Singular) -> Value:
    """`singular.of(kernel)`, which `iterate` has already computed."""
    return singular.sigma


_known_sigma.defjvps(lambda change, _, kernel, singular: singular.of(change), None)


def normalise(params: Tree, singulars: Tree) -> Tree:
    """The parameters with W/σ for W. `singulars` must come from `iterate` on these same parameters."""
    flat = flatten_dict(params)
    divided = {path: flat[path] / _known_sigma(flat[path], each) for path, each in flatten_dict(singulars).items()}
    return unflatten_dict(flat | divided)
