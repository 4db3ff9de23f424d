"""FastGAN's self-supervised discriminator."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sp_batik_jax.convolution import average_pool
from sp_batik_jax.gan.layers import Conv, Features, GatedConv, LeakyConv, SkipLayerExcitation, leaky_relu, scaled

# By the resolution of a layer's output.
CHANNELS = {512: 8, 256: 16, 128: 32, 64: 64, 32: 128, 16: 256, 8: 512}
SMALL_CHANNELS = {64: 32, 32: 64, 16: 128, 8: 256}
DECODER_CHANNELS = {16: 128, 32: 64, 64: 64, 128: 32}


class Reconstructions(NamedTuple):
    """The real images as decoded from the full-size branch, from the small one, and from a quarter of a map."""

    big: Features
    small: Features
    part: Features


def quarter_of(x: Features, quarter: Int[Array, ""]) -> Features:
    """0 is top-left, 1 top-right, 2 bottom-left, 3 bottom-right."""
    n, h, w, channels = x.shape
    row, column = quarter // 2 * (h // 2), quarter % 2 * (w // 2)
    zero = jnp.zeros_like(row)
    return jax.lax.dynamic_slice(x, (zero, row, column, zero), (n, h // 2, w // 2, channels))


class DownBlock(nn.Module):
    """Halves a map, as the mean of a strided path and a pooled one."""

    features: int
    batches: int

    @nn.compact
    def __call__(self, x: Features) -> Features:
        main = LeakyConv(self.features, 4, 2, 1, self.batches, name="reduce")(x)
        main = LeakyConv(self.features, 3, 1, 1, self.batches, name="refine")(main)
        direct = LeakyConv(self.features, 1, 1, 0, self.batches, name="direct")(average_pool(x, 2))
        return (main + direct) / 2


class Decoder(nn.Module):
    """From a feature map back to an image of `size`."""

    size: int
    width: float

    @nn.compact
    def __call__(self, x: Features) -> Features:
        for level, channels in DECODER_CHANNELS.items():
            if level <= self.size:
                x = GatedConv(scaled(channels, self.width), up=True, name=f"up_{level}")(x)
        return jnp.tanh(Conv(3, 3, 1, 1, name="to_image")(x))


class Discriminator(nn.Module):
    """Gives each image 50 logits, 25 from each size (fewer for an oblong window).

    The images may be several interleaved `batches`, each with its own BN statistics. Given a `quarter`, the first
    of those batches is also reconstructed.
    """

    width: float = 1.0

    @nn.compact
    def __call__(
        self, big: Features, small: Features, quarter: Int[Array, ""] | None = None, batches: int = 1
    ) -> tuple[Float[Array, "n logits"], Reconstructions | None]:
        levels = self._down_from_big(big, batches)
        coarse = self._down_from_small(small, batches)
        head = LeakyConv(scaled(1024, self.width), 1, 1, 0, batches, name="head_big")(levels[8])
        maps = Conv(1, 4, name="logits_big")(head), Conv(1, 4, name="logits_small")(coarse)
        logits = jnp.concat([each.reshape(len(big), -1) for each in maps], axis=1).astype(float)
        if quarter is None:
            return logits, None
        codes = levels[8][::batches], coarse[::batches], quarter_of(levels[16][::batches], quarter)
        decoded = (
            Decoder(max(small.shape[1:3]), self.width, name=f"decoder_{name}")(code)
            for name, code in zip(Reconstructions._fields, codes, strict=True)
        )
        return logits, Reconstructions(*decoded)

    def _down_from_big(self, x: Features, batches: int) -> dict[int, Features]:
        size = max(x.shape[1:3])
        channels = {level: scaled(count, self.width) for level, count in CHANNELS.items()}
        if size <= 256:
            x = leaky_relu(Conv(channels[size], 3, 1, 1, name="stem")(x))
        else:
            x = leaky_relu(Conv(channels[size // 2], 4, 2, 1, name="stem")(x))
        if size == 1024:
            x = LeakyConv(channels[256], 4, 2, 1, batches, name="stem_256")(x)
        levels = {min(size, 256): x}
        for level in (level for level in CHANNELS if level < min(size, 256)):
            x = DownBlock(channels[level], batches, name=f"down_{level}")(x)
            if 8 * level in levels:
                x = SkipLayerExcitation(name=f"sle_{level}")(levels[8 * level], x)
            levels[level] = x
        return levels

    def _down_from_small(self, x: Features, batches: int) -> Features:
        first, *rest = (level for level in SMALL_CHANNELS if level < max(x.shape[1:3]))
        x = leaky_relu(Conv(scaled(SMALL_CHANNELS[first], self.width), 4, 2, 1, name="small_stem")(x))
        for level in rest:
            x = LeakyConv(scaled(SMALL_CHANNELS[level], self.width), 4, 2, 1, batches, name=f"small_{level}")(x)
        return x
