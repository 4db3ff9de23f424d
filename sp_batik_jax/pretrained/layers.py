"""Pieces that the frozen networks share."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax.convolution import Padding, conv, prepare

Maps = Float[Array, "n _height _width _channels"]
# ImageNet's. Not arrays: JAX would keep their float32 forms from one trace, and use them in a float64 one.
_MEAN = (0.485, 0.456, 0.406)
_DEVIATION = (0.229, 0.224, 0.225)


def standardise(images: Float[Array, "n h w 3"]) -> Float[Array, "n h w 3"]:
    """Turns images in [-1, 1] into what ImageNet classifiers expect."""
    return ((images - (2 * np.array(_MEAN) - 1)) / (2 * np.array(_DEVIATION))).astype(images.dtype)


def frozen(kernel: Float[np.ndarray, "_kh _kw _cin cout"], bias: Float[np.ndarray, " cout"]) -> tuple:
    """A layer for `biased_conv`, on the device."""
    return *jax.device_put((kernel, bias)), prepare(kernel)


def biased_conv(x: Maps, layer: tuple, stride: int = 1, padding: Padding = 0) -> Maps:
    """Applies a `frozen` layer."""
    kernel, bias, prepared = layer
    return conv(x, kernel, stride, padding, prepared) + bias.astype(x.dtype)


def neighbours(x: Maps, stride: int, padding: int) -> list[Maps]:
    """The nine shifted views that make up every zero-padded 3×3 window."""
    x = jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    n, height, width, channels = x.shape
    return [
        jax.lax.slice(x, (0, dy, dx, 0), (n, height - 2 + dy, width - 2 + dx, channels), (1, stride, stride, 1))
        for dy in range(3)
        for dx in range(3)
    ]


def max_pool(x: Maps, stride: int, padding: int = 0) -> Maps:
    """3×3 pooling of maps with no negative values. Slices keep select-and-scatter out of the gradient."""
    return functools.reduce(jnp.maximum, neighbours(x, stride, padding))
