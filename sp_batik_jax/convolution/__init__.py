"""The one convolution that every network calls, and the other operations on maps that they share."""

import contextvars
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from sp_batik_jax.convolution import cpu, plain, winograd
from sp_batik_jax.convolution.plain import Kernel, Maps, Pads, with_gradients

Padding = int | Pads
# How to fill beyond the edges along y and along x, as `numpy.pad` modes.
Edges = tuple[str, str]
ZEROS: Edges = ("constant", "constant")
# A platform other than the default one. Set it before anything is traced.
compiling_for = contextvars.ContextVar("compiling_for", default="")


def _on_cpu() -> bool:
    """Asked while tracing, since `lax.platform_dependent` would trace and differentiate both forms."""
    return (compiling_for.get() or jax.default_backend()) == "cpu"


def _in_eights(x: Maps, kernel: Kernel, stride: int, pads: Pads) -> Maps:
    """Tensor cores take channels in eights. Padding here fuses into the neighbouring kernels; cuDNN's own would not."""
    if plain.is_product(x, kernel, stride, pads):
        return plain.product(x, kernel)
    more_in, more_out = (-count % 8 for count in kernel.shape[2:])
    wide = jnp.pad(kernel, ((0, 0), (0, 0), (0, more_in), (0, more_out)))
    return plain.conv(jnp.pad(x, ((0, 0), (0, 0), (0, 0), (0, more_in))), wide, stride, pads)[..., : kernel.shape[3]]


@functools.partial(jax.jit, static_argnames=("stride", "padding"), inline=True)  # so that each shape is traced once
def conv(
    x: Float[Array, "n h w cin"],
    kernel: Float[Array, "kh kw cin cout"],
    stride: int = 1,
    padding: Padding = 0,
    prepared: Array | None = None,
) -> Float[Array, "n _height _width cout"]:
    """Zero-padded cross-correlation in the dtype of `x`."""
    pads = ((padding, padding), (padding, padding)) if isinstance(padding, int) else padding
    kernel = kernel.astype(x.dtype)
    return cpu.conv(x, kernel, stride, pads, prepared) if _on_cpu() else _in_eights(x, kernel, stride, pads)


def prepare(kernel: Float[Array | np.ndarray, "kh kw cin cout"]) -> Array | None:
    """Work that `conv` need do only once for a frozen kernel."""
    wanted = _on_cpu() and winograd.suits(kernel.shape)
    return jax.device_put(winograd.transform(np.asarray(kernel))) if wanted else None


def upsample(x: Float[Array, "n h w c"]) -> Float[Array, "n 2*h 2*w c"]:
    """Nearest-neighbour ×2."""
    n, h, w, c = x.shape
    return jnp.broadcast_to(x[:, :, None, :, None], (n, h, 2, w, 2, c)).reshape(n, 2 * h, 2 * w, c)


def average_pool(x: Float[Array, "n h w c"], factor: int) -> Float[Array, "n _height _width c"]:
    """Over squares of `factor` pixels a side."""
    n, h, w, c = x.shape
    return x.reshape(n, h // factor, factor, w // factor, factor, c).mean((2, 4))


def pad_edges(x: Float[Array, "n h w c"], width: int, edges: Edges) -> Float[Array, "n _height _width c"]:
    """Adds `width` pixels all round, filled as `edges` say."""
    x = jnp.pad(x, ((0, 0), (width, width), (0, 0), (0, 0)), edges[0])
    return jnp.pad(x, ((0, 0), (0, 0), (width, width), (0, 0)), edges[1])


def edge_conv(
    x: Float[Array, "n h w cin"], kernel: Float[Array, "kh kw cin cout"], stride: int, padding: int, edges: Edges
) -> Float[Array, "n _height _width cout"]:
    """`conv` with the padding filled as `edges` say."""
    if edges == ZEROS:
        return conv(x, kernel, stride, padding)
    return conv(pad_edges(x, padding, edges), kernel, stride)


def _transposed(x: Maps, kernel: Kernel, padding: int) -> Maps:
    """The adjoint of conv 4/2/padding. It and both its gradients are forms that cuDNN and `cpu.conv` know."""
    n, h, w, _ = x.shape
    down = functools.partial(conv, stride=2, padding=padding)
    shape = n, 2 * (h - padding + 1), 2 * (w - padding + 1), kernel.shape[2]
    return with_gradients(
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
translate = with_gradients(_shifted, lambda gradient, x, shift: _shifted(gradient, -shift))
