"""Working through all pairs of two sets of features a block at a time, so that memory does not grow with both."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Features = Float[np.ndarray, "_ dimensions"]
Block = Float[Array, "_ dimensions"]
BLOCK = 2048


def blocks(features: Features) -> list[tuple[slice, Block]]:
    """The features on the device, in blocks, each with the rows that it holds."""
    spans = [slice(start, start + BLOCK) for start in range(0, len(features), BLOCK)]
    return [(span, jax.device_put(features[span])) for span in spans]


def products(a: Block, b: Block) -> Float[Array, "_ _"]:
    """All dot products in float64, since every use of them subtracts nearly equal sums. Needs `jax.enable_x64`."""
    return a.astype(jnp.float64) @ b.astype(jnp.float64).T
