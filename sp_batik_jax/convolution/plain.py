"""XLA's own convolution, and the means to give it other gradients."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

Maps = Float[Array, "_n _height _width _channels"]
Kernel = Float[Array, "_kh _kw _cin _cout"]
Pads = tuple[tuple[int, int], tuple[int, int]]
NO_PADS: Pads = ((0, 0), (0, 0))
# Stores an array. Otherwise XLA's CPU backend works it out again, a number at a time, in each copy that reads it.
once = lax.optimization_barrier


def conv(x: Maps, kernel: Kernel, stride: int, pads: Pads) -> Maps:
    """Channels last, as XLA runs it with no help."""
    return lax.conv_general_dilated(x, kernel, (stride, stride), pads, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def fitted(x: Maps, before: tuple[int, int], shape: tuple[int, int]) -> Maps:
    """Zero-pads or crops to `shape`."""
    pads = [(lead, count - lead - side, 0) for lead, count, side in zip(before, shape, x.shape[1:3], strict=True)]
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *pads, (0, 0, 0)])


def is_product(x: Maps, kernel: Kernel, stride: int, pads: Pads) -> bool:
    """Whether the convolution is just a matrix product."""
    return pads == NO_PADS and (kernel.shape[:2] == x.shape[1:3] or (*kernel.shape[:2], stride) == (1, 1, 1))


def product(x: Maps, kernel: Kernel) -> Maps:
    """For a kernel as large as the map, or of one tap."""
    rows = x if kernel.shape[:2] == (1, 1) else x.reshape(len(x), 1, 1, -1)
    return rows @ kernel.reshape(-1, kernel.shape[-1])


def with_gradients(function: Callable[..., Array], *gradients: Callable[..., Array]) -> Callable[..., Array]:
    """Gives a function faster gradients: `gradients[i](g, *arguments)` for argument i, and none for the rest.

    They are installed as the transpose of a forward-mode rule, so that unlike with `jax.custom_vjp`, derivatives of
    every order work in both modes. Reverse mode transposes them back.
    """

    def rule(arguments: tuple[Array, ...], changes: tuple[Any, ...]) -> tuple[Array, Array]:
        y, live = wrapped(*arguments), [i for i, each in enumerate(changes) if not isinstance(each, SymbolicZero)]
        push = jax.linear_transpose(lambda g: [gradients[i](g, *arguments) for i in live], y)
        return y, push([changes[i] for i in live])[0]

    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(rule, symbolic_zeros=True)
    return wrapped
