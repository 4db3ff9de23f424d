"""A 3×3 convolution in a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray (2016)."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax.convolution.plain import Maps, Pads, fitted, once

# Polynomials are evaluated at these points and at infinity, multiplied there, and interpolated back.
_POINTS = (0, 1, -1, 0.5, -2)


def _evaluation(terms: int) -> Float[np.ndarray, "6 terms"]:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _along_both_axes(matrix: Float[np.ndarray, "_outputs _inputs"], values: Any) -> Any:
    return np.kron(matrix, matrix).astype(values.dtype) @ values.reshape(matrix.shape[1] ** 2, -1)


def suits(shape: tuple[int, ...]) -> bool:
    """For a kernel with fewer channels, the transforms would cost what they save."""
    return shape[:2] == (3, 3) and min(shape[2:]) >= 64


def transform(kernel: Float[Array | np.ndarray, "3 3 cin cout"]) -> Float[Array | np.ndarray, "36 cin cout"]:
    """The kernel as `conv` takes it."""
    return _along_both_axes(_evaluation(3), kernel).reshape(36, *kernel.shape[2:])


def conv(x: Maps, transformed: Float[Array, "36 _cin _cout"], pads: Pads) -> Maps:
    """Not for bfloat16: the transforms magnify rounding errors several times."""
    n, channels = len(x), x.shape[-1]
    height, width = (side + sum(pad) - 2 for side, pad in zip(x.shape[1:3], pads, strict=True))
    down, across = -(-height // 4), -(-width // 4)
    x = once(fitted(x, (pads[0][0], pads[1][0]), (4 * down + 4, 4 * across + 4)))
    # Each 6×6 patch is a 4×4 cell and the first two lines of the next. Strided slices would have a slow gradient.
    cells = x.reshape(n, down + 1, 4, across + 1, 4, channels).transpose(2, 4, 0, 1, 3, 5)
    cells = once(jnp.concat([once(cells[:, :, :, :-1]), once(cells[:2, :, :, 1:])], axis=0))
    patches = once(jnp.concat([once(cells[:, :, :, :, :-1]), once(cells[:, :2, :, :, 1:])], axis=1))
    products = _along_both_axes(np.linalg.inv(_evaluation(6)).T, patches).reshape(36, -1, channels) @ transformed
    outputs = _along_both_axes(_evaluation(4).T, products).reshape(4, 4, n, down, across, -1)
    return outputs.transpose(2, 3, 0, 4, 1, 5).reshape(n, 4 * down, 4 * across, -1)[:, :height, :width]
