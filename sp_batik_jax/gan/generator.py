"""FastGAN's generator (Liu et al., 2021), with the paper's attention blocks."""

import math
from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.core import FrozenDict
from jaxtyping import Array, Float, Shaped

from sp_batik_jax.convolution import ZEROS, Edges
from sp_batik_jax.gan import layers
from sp_batik_jax.gan.layers import BatchNorm, Conv, Features, GatedConv, SkipLayerExcitation, scaled
from sp_batik_jax.gan.randomness import Random

CHANNELS = {4: 1024, 8: 512, 16: 256, 32: 128, 64: 128, 128: 64, 256: 32, 512: 16, 1024: 8}
NOISY_LEVELS = (8, 32, 128, 512)
Latents = Float[Array, "n latent"]
Noise = dict[str, Float[Array, "n _height _width 1"]]
Pixels = Shaped[Array, "n _height _width 3"]


def small_size(size: int) -> int:
    """The longer side of the second, smaller image: 128 px at the paper's sizes."""
    return min(128, max(16, size // 2))


class Seed(nn.Module):
    """From z to the first feature map: a transposed convolution from 1×1, BN, GLU."""

    features: int
    shape: tuple[int, int]

    @nn.compact
    def __call__(self, z: Latents) -> Features:
        kernel = layers.declare_kernel(self, (*self.shape, z.shape[-1], 2 * self.features))
        rows = kernel.transpose(3, 0, 1, 2).reshape(-1, z.shape[-1]).astype(z.dtype)  # as stored, so nothing is copied
        x = jnp.inner(z, rows).reshape(len(z), -1, *self.shape).transpose(0, 2, 3, 1)
        return layers.glu(BatchNorm(name="norm")(x))


class Generator(nn.Module):
    """Draws a full-size and a small image, computing in the dtype of z."""

    size: int = 256
    latent: int = 256
    width: float = 1.0
    attention: Mapping[int, nn.Module] = FrozenDict()  # by the side of the feature map that each block follows
    attention_feeds_gate: bool = True

    @nn.compact
    def __call__(self, z: Latents, noise: Noise) -> tuple[Features, Features]:
        edges = self.edges()
        x = Seed(scaled(CHANNELS[4], self.width), self.map_shape(4), name="seed")(z)
        outputs, gates = {}, {4: x}
        for level in (level for level in CHANNELS if 8 <= level <= self.size):
            channels = scaled(CHANNELS[level], self.width)
            x = GatedConv(channels, True, edges, name=f"up_{level}")(x, noise.get(f"up_{level}"))
            if level in NOISY_LEVELS:
                x = GatedConv(channels, False, edges, name=f"refine_{level}")(x, noise[f"refine_{level}"])
            if 64 <= level <= 512:
                x = SkipLayerExcitation(name=f"sle_{level}")(gates[level // 16], x)
            outputs[level] = self.attention[level](x) if level in self.attention else x
            gates[level] = outputs[level] if self.attention_feeds_gate else x
            x = outputs[level]
        big = Conv(3, 3, 1, 1, edges=edges, name="to_big")(x).astype(float)
        small = Conv(3, name="to_small")(outputs[small_size(self.size)]).astype(float)
        # FastGAN bounds its output at this size only.
        return (jnp.tanh(big), jnp.tanh(small)) if self.size == 1024 else (big, small)

    @nn.nowrap
    def inputs(self, random: Random, count: int) -> tuple[Latents, Noise]:
        """Latents and noise for a batch."""
        noise = self.split_noise(random.normal("noise", (count, self.noise_size())))
        return random.normal("z", (count, self.latent)), noise

    @nn.nowrap
    def noise_shapes(self) -> dict[str, tuple[int, int, int]]:
        """The noise that one image takes, by layer."""
        levels = [level for level in NOISY_LEVELS if level <= self.size]
        return {f"{kind}_{level}": (*self.map_shape(level), 1) for level in levels for kind in ("up", "refine")}

    @nn.nowrap
    def noise_size(self) -> int:
        """How many normal numbers one image takes."""
        return sum(map(math.prod, self.noise_shapes().values()))

    @nn.nowrap
    def split_noise(self, normal: Float[Array, "n noise_size"]) -> Noise:
        """Deals one row of normal numbers per image out to the layers."""
        shapes = self.noise_shapes()
        *pieces, _ = jnp.split(normal, np.cumsum([*map(math.prod, shapes.values())], dtype=int), axis=1)
        return {name: piece.reshape(-1, *shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}

    # The paper's generator draws whole, square, zero-padded tiles. One that draws only a window overrides these.

    @nn.nowrap
    def map_shape(self, level: int) -> tuple[int, int]:
        """The height and width of the map whose longer side is `level`."""
        return level, level

    @nn.nowrap
    def edges(self) -> Edges:
        """How convolutions fill what lies beyond a map."""
        return ZEROS

    @nn.nowrap
    def window(self, tiles: Pixels) -> Pixels:
        """The part of each tile that the networks draw and see."""
        return tiles

    @nn.nowrap
    def unfold(self, windows: Pixels) -> Pixels:
        """Whole tiles from their windows."""
        return windows
