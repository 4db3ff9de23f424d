"""Convolution in the forms that XLA's CPU backend runs well."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from sp_batik_jax.convolution import plain, winograd
from sp_batik_jax.convolution.plain import Kernel, Maps, Pads, fitted, once

_CACHED = 2**21  # numbers


def _blocks(x: Maps, side: int, before: tuple[int, int]) -> Maps:
    """Zero-pads to whole squares, and moves each square into the channels."""
    rows, columns = (-(-(lead + count) // side) for lead, count in zip(before, x.shape[1:3], strict=True))
    x = fitted(x, before, (side * rows, side * columns))
    return x.reshape(len(x), rows, side, columns, -1).swapaxes(2, 3).reshape(len(x), rows, columns, -1)


def _adjoint(linear: Callable[[Array], Array], like: Array, gradient: Array) -> Array:
    return jax.linear_transpose(linear, like)(gradient)[0]


class _Gradients(NamedTuple):
    """XLA's own gradients are dilated or huge-kernel convolutions, which its CPU backend runs up to 100× slower.

    Over blocks of stride × stride pixels, any convolution has stride 1, and both gradients have fast forms.
    """

    stride: int
    pads: Pads

    def _kernel_blocks(self, kernel: Kernel) -> Kernel:
        return _blocks(kernel.transpose(3, 0, 1, 2), self.stride, (0, 0)).transpose(1, 2, 3, 0)

    def _input_blocks(self, x: Maps) -> Maps:
        """Without those that are all padding, which would be multiplied for nothing."""
        return _blocks(x, self.stride, (self.pads[0][0] % self.stride, self.pads[1][0] % self.stride))

    def _block_pads(self, gradient: Maps, x: Maps, kernel: Kernel) -> Pads:
        leads = [lead // self.stride for lead, _ in self.pads]
        rows, columns = (
            (lead, gradient.shape[1 + i] + kernel.shape[i] - 1 - lead - x.shape[1 + i]) for i, lead in enumerate(leads)
        )
        return rows, columns

    def by_input(self, gradient: Maps, x: Maps, kernel: Kernel) -> Maps:
        kernel = self._kernel_blocks(kernel)
        pads = self._block_pads(gradient, self._input_blocks(x), kernel)
        return _adjoint(lambda x: plain.conv(self._input_blocks(x), kernel, 1, pads), x, gradient)

    def by_kernel(self, gradient: Maps, x: Maps, kernel: Kernel) -> Kernel:
        """One matrix product, with the columns of taps taken from x and the rows from the gradient."""
        x, (rows, columns, *_) = self._input_blocks(x), self._kernel_blocks(kernel).shape
        (top, _), (left, _) = self._block_pads(gradient, x, self._kernel_blocks(kernel))
        x, shape = once(x), (x.shape[1], gradient.shape[2])
        first = jnp.concat([once(fitted(x, (0, left - j), shape)) for j in range(columns)], axis=-1)
        second = jnp.concat([once(fitted(gradient, (i - top, 0), shape)) for i in range(rows)], axis=-1)
        first, second = (once(each).reshape(-1, each.shape[-1]) for each in (first, second))
        # With the narrower matrix first, it runs up to twice as fast.
        product = first.T @ second if first.shape[1] <= second.shape[1] else once(second.T @ first).T
        product = product.reshape(columns, -1, rows, gradient.shape[-1]).transpose(2, 0, 1, 3)
        return _adjoint(self._kernel_blocks, kernel, product)


def _direct(x: Maps, kernel: Kernel, stride: int, pads: Pads) -> Maps:
    forward, gradients = functools.partial(plain.conv, stride=stride, pads=pads), _Gradients(stride, pads)
    return plain.with_gradients(forward, gradients.by_input, gradients.by_kernel)(x, kernel)


def _by_patches(x: Maps, kernel: Kernel, stride: int, pads: Pads) -> Maps:
    """One matrix product. On maps smaller than the kernel, XLA would fall back to a scalar loop."""
    x = jnp.pad(x, ((0, 0), *pads, (0, 0)))
    for axis, taps in ((2, kernel.shape[1]), (1, kernel.shape[0])):
        span = x.shape[axis] - taps + 1
        x = jnp.concat([lax.slice_in_dim(x, tap, tap + span, stride, axis) for tap in range(taps)], axis=-1)
    return x @ kernel.reshape(-1, kernel.shape[-1])


def _fastest(x: Maps, kernel: Kernel, stride: int, pads: Pads, transformed: Array | None) -> Maps:
    (n, height, width, _), (_, _, cin, cout) = x.shape, kernel.shape
    if plain.is_product(x, kernel, stride, pads):
        return plain.product(x, kernel)
    # Winograd's form makes several passes over the maps, which only many channels repay once those overflow the cache.
    repaid = min(cin, cout) >= 256 or n * height * width * max(cin, cout) <= _CACHED
    if winograd.suits(kernel.shape) and stride == 1 and x.dtype.itemsize >= 4 and repaid:
        # On few pixels, making or even reading the four times larger kernel costs more than it saves.
        if transformed is not None and transformed.dtype == x.dtype and n * height * width >= 128:
            return winograd.conv(x, transformed, pads)
        if n * height * width >= 512:
            return winograd.conv(x, jnp.asarray(winograd.transform(kernel)), pads)
    if height * width <= 16:
        return _by_patches(x, kernel, stride, pads)
    return _direct(x, kernel, stride, pads)


# A kernel's gradient is put in its stored order once, and not for each of Adam's three arrays.
_gradient_as_stored = plain.with_gradients(once, lambda g, _: once(once(g).transpose(3, 0, 1, 2)).transpose(1, 2, 3, 0))


def conv(x: Maps, kernel: Kernel, stride: int, pads: Pads, transformed: Array | None) -> Maps:
    """In whichever form is fastest for these shapes."""
    return once(_fastest(once(x), _gradient_as_stored(kernel), stride, pads, transformed))
