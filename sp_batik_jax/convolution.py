"""The one convolution that every network calls."""

from jax import lax
from jaxtyping import Array, Float

Padding = int | tuple[tuple[int, int], tuple[int, int]]


def conv(
    x: Float[Array, "n h w cin"], kernel: Float[Array, "kh kw cin cout"], stride: int = 1, padding: Padding = 0
) -> Float[Array, "n _ _ cout"]:
    """Zero-padded cross-correlation in the dtype of `x`."""
    pads = ((padding, padding),) * 2 if isinstance(padding, int) else padding
    return lax.conv_general_dilated(
        x, kernel.astype(x.dtype), (stride, stride), pads, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
