"""conv 3/1/1 in a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray (2016). XLA's CPU backend lacks it."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# Polynomials are evaluated at these points and at infinity, multiplied there, and interpolated back.
_POINTS = np.array([0, 1, -1, 2, -2])


def _evaluation(terms: int) -> Float[np.ndarray, "6 _"]:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


# Each acts along both axes at once.
_KERNEL, _INPUT, _OUTPUT = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (_evaluation(3), np.linalg.inv(_evaluation(6)).T, _evaluation(4).T)
)


def transform(kernel: Float[np.ndarray, "3 3 cin cout"]) -> Float[np.ndarray, "36 cin cout"]:
    """Done once for a frozen kernel."""
    return (_KERNEL @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])


def conv(x: Float[Array, "n h w cin"], transformed: Float[Array, "36 cin cout"]) -> Float[Array, "n h w cout"]:
    """For float32 only: the transforms magnify rounding errors about tenfold."""
    n, height, width, channels = x.shape
    down, across = -(-height // 4), -(-width // 4)
    padded = jnp.pad(x, ((0, 0), (1, 4 * down + 3 - height), (1, 4 * across + 3 - width), (0, 0)))
    # Each 6×6 patch is a 4×4 cell and the first two lines of the next. Strided slices would have a slow gradient.
    cells = padded.reshape(n, down + 1, 4, across + 1, 4, channels).transpose(2, 4, 0, 1, 3, 5)
    cells = jnp.concat([cells[:, :, :, :-1], cells[:2, :, :, 1:]], axis=0)
    patches = jnp.concat([cells[:, :, :, :, :-1], cells[:, :2, :, :, 1:]], axis=1)
    products = jnp.matmul(_INPUT, patches.reshape(36, -1)).reshape(36, -1, channels) @ transformed
    outputs = jnp.matmul(_OUTPUT, products.reshape(36, -1)).reshape(4, 4, n, down, across, -1)
    return outputs.transpose(2, 3, 0, 4, 1, 5).reshape(n, 4 * down, 4 * across, -1)[:, :height, :width]
