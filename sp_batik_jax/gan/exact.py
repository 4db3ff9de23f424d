"""Ours: a generator that is symmetric and seamless by construction."""

import flax.linen as nn

from sp_batik_jax import symmetry
from sp_batik_jax.convolution import Edges
from sp_batik_jax.gan.generator import Generator, Latents, Noise, Pixels
from sp_batik_jax.gan.layers import Features


class ExactGenerator(Generator):
    """Draws only the window that a wallpaper group's upright and level mirrors bound."""

    group: str = "p4m"

    def __call__(self, z: Latents, noise: Noise) -> tuple[Features, Features]:
        big, small = super().__call__(z, noise)
        return symmetry.symmetrise(big, self.group), symmetry.symmetrise(small, self.group)

    @nn.nowrap
    def map_shape(self, level: int) -> tuple[int, int]:
        """Oblong if just one axis is mirrored."""
        half_y, half_x = symmetry.mirrored_axes(self.group)
        return level >> (half_y > half_x), level >> (half_x > half_y)

    @nn.nowrap
    def edges(self) -> Edges:
        """What really lies beyond the window. Mirrors run between pixels, hence "symmetric"."""
        along_y, along_x = ("symmetric" if mirrored else "wrap" for mirrored in symmetry.mirrored_axes(self.group))
        return along_y, along_x

    @nn.nowrap
    def window(self, tiles: Pixels) -> Pixels:
        """The part that the mirrors bound."""
        return symmetry.window(tiles, self.group)

    @nn.nowrap
    def unfold(self, windows: Pixels) -> Pixels:
        """Mirrors windows out to whole tiles."""
        return symmetry.unfold(windows, self.group)
