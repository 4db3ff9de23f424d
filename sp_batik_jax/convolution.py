"""The one convolution that every network calls."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int

Maps = Float[Array, "_ _ _ _"]
Kernel = Float[Array, "_ _ _ _"]
Pads = tuple[tuple[int, int], tuple[int, int]]
Padding = int | Pads
NO_PADS: Pads = ((0, 0), (0, 0))
# How to fill beyond the edges along y and along x, as `numpy.pad` modes.
Edges = tuple[str, str]
ZEROS: Edges = ("constant", "constant")


def _plain(x: Maps, kernel: Kernel, stride: int, pads: Pads) -> Maps:
    return lax.conv_general_dilated(x, kernel, (stride, stride), pads, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _blocks(x: Maps, stride: int, before: tuple[int, int], shape: tuple[int, int]) -> Maps:
    """Zero-pads or crops to `shape` squares of side `stride`, and moves each square into the channels."""
    pads = [
        (lead, stride * count - lead - side, 0) for lead, count, side in zip(before, shape, x.shape[1:3], strict=True)
    ]
    x = lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *pads, (0, 0, 0)])
    return x.reshape(len(x), shape[0], stride, shape[1], -1).swapaxes(2, 3).reshape(len(x), *shape, -1)


def _kernel_gradient(x: Maps, gradient: Maps) -> Kernel:
    """For an unpadded stride-1 convolution, as one matrix product: columns of taps from x, rows from the gradient."""
    _, height, width, cout = gradient.shape
    rows, columns = x.shape[1] - height + 1, x.shape[2] - width + 1
    left = jnp.concat([x[:, :, j : j + width] for j in range(columns)], axis=-1)
    right = jnp.concat([jnp.pad(gradient, ((0, 0), (i, rows - 1 - i), (0, 0), (0, 0))) for i in range(rows)], axis=-1)
    product = left.reshape(-1, left.shape[-1]).T @ right.reshape(-1, right.shape[-1])
    return product.reshape(columns, -1, rows, cout).transpose(2, 0, 1, 3)


def _with_gradients(function: Callable[..., Array], *gradients: Callable[..., Array]) -> Callable[..., Array]:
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


def _adjoint(linear: Callable[[Array], Array], like: Array, gradient: Array) -> Array:
    return jax.linear_transpose(linear, like)(gradient)[0]


class _CpuGradients(NamedTuple):
    """XLA's own gradients are dilated or huge-kernel convolutions, which its CPU backend runs up to 100× slower.

    Over blocks of stride × stride pixels, any convolution has stride 1, and both gradients have fast forms.
    """

    stride: int
    pads: Pads

    def _kernel_blocks(self, kernel: Kernel) -> Kernel:
        taps = -(-kernel.shape[0] // self.stride), -(-kernel.shape[1] // self.stride)
        return _blocks(kernel.transpose(3, 0, 1, 2), self.stride, (0, 0), taps).transpose(1, 2, 3, 0)

    def _input_blocks(self, gradient: Maps, kernel: Kernel, x: Maps) -> Maps:
        height, width = (gradient.shape[1 + i] + (kernel.shape[i] - 1) // self.stride for i in (0, 1))
        return _blocks(x, self.stride, (self.pads[0][0], self.pads[1][0]), (height, width))

    def by_input(self, gradient: Maps, x: Maps, kernel: Kernel) -> Maps:
        if self.stride == 1:
            return _adjoint(lambda x: _plain(x, kernel, 1, self.pads), x, gradient)
        blocks = self._kernel_blocks(kernel)
        return _adjoint(lambda x: _plain(self._input_blocks(gradient, kernel, x), blocks, 1, NO_PADS), x, gradient)

    def by_kernel(self, gradient: Maps, x: Maps, kernel: Kernel) -> Kernel:
        product = _kernel_gradient(self._input_blocks(gradient, kernel, x), gradient)
        return _adjoint(self._kernel_blocks, kernel, product)


def _by_patches(x: Maps, kernel: Kernel, stride: int, pads: Pads) -> Maps:
    """One matrix product. On maps smaller than the kernel, XLA's CPU backend would fall back to a scalar loop."""
    x = jnp.pad(x, ((0, 0), *pads, (0, 0)))
    for axis, taps in ((2, kernel.shape[1]), (1, kernel.shape[0])):
        span = x.shape[axis] - taps + 1
        x = jnp.concat([lax.slice_in_dim(x, tap, tap + span, stride, axis) for tap in range(taps)], axis=-1)
    return x @ kernel.reshape(-1, kernel.shape[-1])


def _on_cpu(x: Maps, kernel: Kernel, stride: int, pads: Pads) -> Maps:
    if x.shape[1] * x.shape[2] <= 16:
        return _by_patches(x, kernel, stride, pads)
    plain, gradients = functools.partial(_plain, stride=stride, pads=pads), _CpuGradients(stride, pads)
    return _with_gradients(plain, gradients.by_input, gradients.by_kernel)(x, kernel)


def _in_eights(x: Maps, kernel: Kernel, stride: int, pads: Pads) -> Maps:
    """Tensor cores take channels in eights. Padding here fuses into the neighbouring kernels; cuDNN's own would not."""
    more_in, more_out = (-count % 8 for count in kernel.shape[2:])
    wide = jnp.pad(kernel, ((0, 0), (0, 0), (0, more_in), (0, more_out)))
    return _plain(jnp.pad(x, ((0, 0), (0, 0), (0, 0), (0, more_in))), wide, stride, pads)[..., : kernel.shape[3]]


@functools.partial(jax.jit, static_argnames=("stride", "padding"), inline=True)  # so that each shape is traced once
def conv(
    x: Float[Array, "n h w cin"], kernel: Float[Array, "kh kw cin cout"], stride: int = 1, padding: Padding = 0
) -> Float[Array, "n _ _ cout"]:
    """Zero-padded cross-correlation in the dtype of `x`."""
    pads = ((padding, padding), (padding, padding)) if isinstance(padding, int) else padding
    kernel = kernel.astype(x.dtype)
    if pads == NO_PADS and kernel.shape[:2] == x.shape[1:3]:
        return x.reshape(len(x), 1, 1, -1) @ kernel.reshape(-1, kernel.shape[-1])
    if pads == NO_PADS and kernel.shape[:2] == (1, 1) and stride == 1:
        return x @ kernel[0, 0]
    return lax.platform_dependent(
        x,
        kernel,
        cpu=functools.partial(_on_cpu, stride=stride, pads=pads),
        default=functools.partial(_in_eights, stride=stride, pads=pads),
    )


def upsample(x: Float[Array, "n h w c"]) -> Float[Array, "n 2*h 2*w c"]:
    """Nearest-neighbour ×2."""
    n, h, w, c = x.shape
    return jnp.broadcast_to(x[:, :, None, :, None], (n, h, 2, w, 2, c)).reshape(n, 2 * h, 2 * w, c)


def pad_edges(x: Float[Array, "n h w c"], width: int, edges: Edges) -> Float[Array, "n _ _ c"]:
    x = jnp.pad(x, ((0, 0), (width, width), (0, 0), (0, 0)), edges[0])
    return jnp.pad(x, ((0, 0), (0, 0), (width, width), (0, 0)), edges[1])


def edge_conv(
    x: Float[Array, "n h w cin"], kernel: Float[Array, "kh kw cin cout"], stride: int, padding: int, edges: Edges
) -> Float[Array, "n _ _ cout"]:
    """`conv` with the padding filled as `edges` say."""
    if edges == ZEROS:
        return conv(x, kernel, stride, padding)
    return conv(pad_edges(x, padding, edges), kernel, stride)


def _transposed(x: Maps, kernel: Kernel, padding: int) -> Maps:
    """The adjoint of conv 4/2/padding. It and both its gradients are forms that cuDNN and `_on_cpu` know."""
    n, h, w, _ = x.shape
    down = functools.partial(conv, stride=2, padding=padding)
    shape = n, 2 * (h - padding + 1), 2 * (w - padding + 1), kernel.shape[2]
    return _with_gradients(
        lambda x, kernel: jax.vjp(lambda y: down(y, kernel), jnp.zeros(shape, x.dtype))[1](x)[0],
        lambda gradient, x, kernel: down(gradient, kernel),
        lambda gradient, x, kernel: jax.vjp(lambda kernel: down(gradient, kernel), kernel)[1](x)[0],
    )(x, kernel)


@functools.partial(jax.jit, static_argnames="edges", inline=True)
def up_conv(
    x: Float[Array, "n h w cin"], kernel: Float[Array, "3 3 cin cout"], edges: Edges = ZEROS
) -> Float[Array, "n 2*h 2*w cout"]:
    """Nearest-neighbour ×2, then conv 3/1/1, at 4/9 of the arithmetic: taps that meet the same pixel are summed."""
    n, h, w, cin = x.shape
    if n * h * w <= cin:  # on so few pixels, rewriting the kernel costs more than it saves
        return edge_conv(upsample(x), kernel, 1, 1, edges)
    taps = sum(jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i in (0, 1) for j in (0, 1))
    taps = jnp.flip(taps, (0, 1)).swapaxes(2, 3)
    return _transposed(x, taps, 1) if edges == ZEROS else _transposed(pad_edges(x, 1, edges), taps, 3)


def _shifted(x: Float[Array, "n h w c"], shift: Int[Array, "n 2"]) -> Float[Array, "n h w c"]:
    margin = (max(x.shape[1:3]) + 4) // 8
    padded = jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
    starts = jnp.pad(shift + margin, ((0, 0), (0, 1)))
    return jax.vmap(lambda image, start: lax.dynamic_slice(image, start, x.shape[1:]))(padded, starts)


# Shifts each image by at most an eighth of its side, filling with zeros. JAX's own gradient would be a scatter.
translate = _with_gradients(_shifted, lambda gradient, x, shift: _shifted(gradient, -shift))
