"""The one convolution that every network calls."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Padding = int | tuple[tuple[int, int], tuple[int, int]]
# How to fill beyond the edges along y and along x, as `numpy.pad` modes.
Edges = tuple[str, str]
ZEROS: Edges = ("constant", "constant")


def conv(
    x: Float[Array, "n h w cin"], kernel: Float[Array, "kh kw cin cout"], stride: int = 1, padding: Padding = 0
) -> Float[Array, "n _ _ cout"]:
    """Zero-padded cross-correlation in the dtype of `x`."""
    pads = ((padding, padding),) * 2 if isinstance(padding, int) else padding
    return lax.conv_general_dilated(
        x, kernel.astype(x.dtype), (stride, stride), pads, dimension_numbers=("NHWC", "HWIO", "NHWC")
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


def up_conv(
    x: Float[Array, "n h w cin"], kernel: Float[Array, "3 3 cin cout"], edges: Edges = ZEROS
) -> Float[Array, "n 2*h 2*w cout"]:
    """Nearest-neighbour ×2, then conv 3/1/1, at 4/9 of the arithmetic: taps that meet the same pixel are summed."""
    n, h, w, cin = x.shape
    if n * h * w < cin:  # on so few pixels, rewriting the kernel costs more than it saves
        return edge_conv(upsample(x), kernel, 1, 1, edges)
    taps = jnp.stack([kernel[0], kernel[0] + kernel[1], kernel[1] + kernel[2], kernel[2]])
    taps = jnp.stack([taps[:, 0], taps[:, 0] + taps[:, 1], taps[:, 1] + taps[:, 2], taps[:, 2]], axis=1)
    # The four output pixels round each corner between input pixels are one 2×2 convolution to 4× the channels.
    phases = taps.reshape(2, 2, 2, 2, cin, -1)[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, cin, -1)
    corners = edge_conv(x, phases, 1, 1, edges).reshape(n, h + 1, w + 1, 2, 2, -1)
    return corners.swapaxes(2, 3).reshape(n, 2 * h + 2, 2 * w + 2, -1)[:, 1:-1, 1:-1]
