"""FastGAN's generator, with optional attention and symmetry by construction."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from sp_batik_jax import symmetry
from sp_batik_jax.convolution import ZEROS, Edges
from sp_batik_jax.networks.layers import (
    BatchNorm,
    Conv,
    Features,
    GatedConv,
    SkipLayerExcitation,
    declare_kernel,
    glu,
    scaled,
)

CHANNELS = {4: 1024, 8: 512, 16: 256, 32: 128, 64: 128, 128: 64, 256: 32, 512: 16, 1024: 8}
NOISY_LEVELS = (8, 32, 128, 512)
Noise = dict[str, Float[Array, "n _ _ 1"]]


def small_size(size: int) -> int:
    """The longer side of the second, smaller image: 128 px at the paper's sizes."""
    return min(128, max(16, size // 2))


def window_shape(level: int, group: str) -> tuple[int, int]:
    """The height and width of a feature map whose longer side is `level`: oblong if just one axis is mirrored."""
    half_y, half_x = symmetry.mirrored_axes(group or "p1")
    return level >> (half_y > half_x), level >> (half_x > half_y)


def group_edges(group: str) -> Edges:
    """Padding with what really lies beyond the window. Mirrors run between pixels, hence "symmetric"."""
    if not group:
        return ZEROS
    along_y, along_x = ("symmetric" if mirrored else "wrap" for mirrored in symmetry.mirrored_axes(group))
    return along_y, along_x


class Seed(nn.Module):
    """From z to the first feature map: a transposed convolution from 1×1, BN, GLU."""

    features: int
    shape: tuple[int, int]

    @nn.compact
    def __call__(self, z: Float[Array, "n latent"]) -> Features:
        kernel = declare_kernel(self, (*self.shape, z.shape[-1], 2 * self.features))
        rows = kernel.transpose(3, 0, 1, 2).reshape(-1, z.shape[-1]).astype(z.dtype)  # as stored, so nothing is copied
        x = jnp.inner(z, rows).reshape(len(z), -1, *self.shape).transpose(0, 2, 3, 1)
        return glu(BatchNorm(name="norm")(x))


class Generator(nn.Module):
    """Draws a full-size and a small image. With a `group`, they are windows for `symmetry.unfold`."""

    size: int = 256
    latent: int = 256
    width: float = 1.0
    group: str = ""
    attention: Callable[..., nn.Module] | None = None  # (channels, name) -> block
    attention_levels: tuple[int, ...] = ()
    attention_feeds_gate: bool = True
    dtype: DTypeLike = jnp.float32

    @nn.nowrap
    def noise_shapes(self) -> dict[str, tuple[int, int, int]]:
        """The noise that one image takes, by layer."""
        levels = [level for level in NOISY_LEVELS if level <= self.size]
        return {f"{kind}_{n}": (*window_shape(n, self.group), 1) for n in levels for kind in ("up", "refine")}

    @nn.nowrap
    def noise_size(self) -> int:
        return sum(map(math.prod, self.noise_shapes().values()))

    @nn.nowrap
    def split_noise(self, normal: Float[Array, "n noise_size"]) -> Noise:
        """Deals one row of normal numbers per image out to the layers."""
        shapes = self.noise_shapes()
        pieces = jnp.split(normal, np.cumsum([*map(math.prod, shapes.values())])[:-1], axis=1)
        return {name: piece.reshape(-1, *shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}

    @nn.compact
    def __call__(self, z: Float[Array, "n latent"], noise: Noise) -> tuple[Features, Features]:
        edges = group_edges(self.group)
        x = Seed(scaled(CHANNELS[4], self.width), window_shape(4, self.group), name="seed")(z.astype(self.dtype))
        outputs, gates = {}, {4: x}
        for level in (level for level in CHANNELS if 8 <= level <= self.size):
            channels = scaled(CHANNELS[level], self.width)
            x = GatedConv(channels, True, edges, name=f"up_{level}")(x, noise.get(f"up_{level}"))
            if level in NOISY_LEVELS:
                x = GatedConv(channels, False, edges, name=f"refine_{level}")(x, noise[f"refine_{level}"])
            if 64 <= level <= 512:
                x = SkipLayerExcitation(name=f"sle_{level}")(gates[level // 16], x)
            outputs[level] = x
            if self.attention and level in self.attention_levels:
                outputs[level] = self.attention(channels, name=f"attention_{level}")(x)
            gates[level] = outputs[level] if self.attention_feeds_gate else x
            x = outputs[level]
        big = Conv(3, 3, 1, 1, edges=edges, name="to_big")(x)
        small = Conv(3, name="to_small")(outputs[small_size(self.size)])
        return self._finish(big), self._finish(small)

    @nn.nowrap
    def _finish(self, image: Features) -> Features:
        image = image.astype(float)
        if self.size == 1024:  # FastGAN bounds its output at this size only
            image = jnp.tanh(image)
        return symmetry.symmetrise(image, self.group) if self.group else image
