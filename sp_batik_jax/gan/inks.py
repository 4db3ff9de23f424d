"""Ours: a generator of flat inks, whose tiles are sharp at any size."""

import functools
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax import symmetry
from sp_batik_jax.convolution import average_pool
from sp_batik_jax.gan.exact import ExactGenerator
from sp_batik_jax.gan.generator import Latents, Seed, small_size
from sp_batik_jax.gan.layers import Conv, Features, GatedConv, scaled
from sp_batik_jax.gan.losses import Scalar
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.inks import spline

# By the side of the map that the whole tile would have, so that a layer draws at one scale whatever the group.
CHANNELS = {8: 1024, 16: 512, 32: 384, 64: 192, 128: 128, 256: 64, 512: 32}
REFINED_LEVELS = (16, 64, 256)
STYLE_FEATURES = 128
# How much the fields change from one point to the next. Were that free, G would shade by mixing its inks.
SHARPNESS = 6.0
# It rises from a third over this many steps: soft edges let the first shapes move further.
SOFT_STEPS = 1000
Palettes = Float[Array, "n inks 3"]


def _spline(count: int, mirrored: bool) -> Float[np.ndarray, "count count"]:
    """The renderer's, from a window's `count` points to as many pixels."""
    if not mirrored:
        return spline.matrix(count, count)
    near, beyond = np.split(spline.matrix(2 * count, 2 * count)[:count], 2, axis=1)
    return near + beyond[:, ::-1]


def paint(fields: Features, palettes: Palettes, group: str, sharpness: Scalar | float = SHARPNESS) -> Features:
    """What the discriminators see: the strongest ink at each pixel, with a softmax for the antialiasing."""
    planes = (fields - fields.mean(-1, keepdims=True)).transpose(3, 0, 1, 2)
    slope = jnp.sqrt(jnp.square(jnp.diff(planes, axis=2)).mean((0, 2, 3), keepdims=True) + 1e-8)
    down, across = map(_spline, fields.shape[1:3], symmetry.mirrored_axes(group))
    # Ink by ink, which XLA fuses; on a CPU, reductions along so short an axis are slow.
    smooth = down @ (planes * (sharpness / slope)) @ across.T
    if symmetry.is_hexagonal(symmetry.group(group)):  # the renderer's mean of three splines
        smooth = symmetry.average(smooth[..., None], symmetry.group("p3"))[..., 0]
    strengths = list(smooth)
    strongest = jax.lax.stop_gradient(functools.reduce(jnp.maximum, strengths))
    shares = [jnp.exp(each - strongest)[..., None] for each in strengths]
    return jnp.einsum("nyxk,nkc->nyxc", jnp.concat(shares, axis=-1) / sum(shares), palettes)


class InkGenerator(ExactGenerator):
    """Draws a smooth field for each ink, at as many points as the picture has pixels, and a palette."""

    inks: int = 6

    def __call__(self, z: Latents, noise: Mapping[str, Array]) -> tuple[Features, Features]:
        big = paint(*self.fields(z), self.group, noise.get("sharpness", SHARPNESS))
        return big, average_pool(big, self.size // small_size(self.size))

    @nn.compact
    def fields(self, z: Latents) -> tuple[Features, Palettes]:
        """Of the window."""
        edges, halved = self.edges(), all(symmetry.mirrored_axes(self.group))
        x = Seed(scaled(CHANNELS[8], self.width), self.map_shape(8 >> halved), name="seed")(z)
        colours = Conv(3 * self.inks, 4, name="palette")(x[:, :4, :4]).reshape(-1, self.inks, 3).astype(float)
        # Each ink starts at its own lightness, so that the first edges can be seen.
        palettes = jnp.tanh(colours / 2 + np.linspace(-0.8, 0.8, self.inks)[:, None])
        style = nn.swish(Conv(STYLE_FEATURES, bias=True, spectral=False, std=0.2, name="style")(z[:, None, None]))
        for level in (level for level in CHANNELS if 16 <= level <= (self.size << halved) // 2):
            channels = scaled(CHANNELS[level], self.width)
            x = GatedConv(channels, True, edges, name=f"inks_up_{level}")(x)
            if level in REFINED_LEVELS:
                x = GatedConv(channels, False, edges, name=f"inks_refine_{level}")(x)
            x *= 1 + Conv(channels, bias=True, spectral=False, name=f"style_{level}")(style)
        fields = Conv(self.inks, 3, 1, 1, True, edges, name="to_fields")(x).astype(float)
        return symmetry.symmetrise(fields, self.group), palettes

    @nn.nowrap
    def inputs(self, random: Random, count: int) -> tuple[Latents, dict[str, Array]]:
        """Latents, and in place of noise the sharpness that this step has reached."""
        sharpness = SHARPNESS * jnp.minimum(1, (1 + 2 * random.step / SOFT_STEPS) / 3)
        return random.normal("z", (count, self.latent)), {"sharpness": sharpness}

    @nn.nowrap
    def noise_shapes(self) -> dict[str, tuple[int, int, int]]:
        """None: a tile depends on z alone."""
        return {}
