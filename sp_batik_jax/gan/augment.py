"""DiffAug (Zhao et al., 2020), and the flips and shifts applied to the real images."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from sp_batik_jax.convolution import ZEROS, Edges, pad_edges, translate
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.symmetry import Operation

Images = Float[Array, "n h w 3"]
Offsets = Int[Array, "n 2"]


class AugmentDraws(NamedTuple):
    """DiffAug's random numbers for one batch."""

    brightness: Float[Array, " n"]  # added
    saturation: Float[Array, " n"]  # scales about each pixel's mean
    contrast: Float[Array, " n"]  # scales about the image's mean
    shift: Offsets  # output[y, x] = input[y + shift[0], x + shift[1]]
    cutout: Offsets  # the centre of the hole


def draw(random: Random, name: str, shape: tuple[int, ...]) -> AugmentDraws:
    """For images of this shape."""
    uniform, sides = random.uniform(f"diffaug {name}", (shape[0], 7)), np.array(shape[1:3])
    reach = (sides + 4) // 8
    return AugmentDraws(
        brightness=uniform[:, 0] - 0.5,
        saturation=uniform[:, 1] * 2,
        contrast=uniform[:, 2] + 0.5,
        shift=(uniform[:, 3:5] * (2 * reach + 1)).astype(int) - reach,
        cutout=(uniform[:, 5:7] * (sides + 1)).astype(int),
    )


def color(x: Images, draws: AugmentDraws) -> Images:
    """Changes each image's brightness, saturation and contrast."""
    brightness, saturation, contrast = (each[:, None, None, None] for each in draws[:3])
    # Saturation leaves the image's mean alone, so both means can be taken from the input in one pass.
    grey = x.mean(-1, keepdims=True)
    mean = grey.mean((1, 2), keepdims=True)
    return ((x - grey) * saturation + grey - mean) * contrast + mean + brightness


def cutout(x: Images, centre: Offsets) -> Images:
    """Zeroes a rectangle of half each side."""

    def inside(axis: int) -> Shaped[Array, "n _side"]:
        side = x.shape[1 + axis]
        offset = jnp.arange(side) - centre[:, axis, None] + side // 4
        return (offset >= 0) & (offset < side // 2)

    return jnp.where(inside(0)[:, :, None, None] & inside(1)[:, None, :, None], 0, x)


def diffaug(x: Images, policy: Sequence[str], random: Random, name: str, edges: Edges = ZEROS) -> Images:
    """Applies what the policy names. Batches with different names get independent draws."""
    draws = draw(random, name, x.shape)
    if "color" in policy:
        x = color(x, draws)
    if "translation" in policy:
        x = translate(x, draws.shift)
    if "shift" in policy:  # ours: half as far, and it brings in what really lies beyond the edges
        margin = (max(x.shape[1:3]) + 12) // 16
        x = translate(pad_edges(x, margin, edges), draws.shift // 2)[:, margin:-margin, margin:-margin]
    if "cutout" in policy:
        x = cutout(x, draws.cutout)
    return x


def transform_each(
    tiles: Shaped[Array, "n s s 3"], operations: Sequence[Operation], choice: Int[Array, " n"]
) -> Shaped[Array, "n s s 3"]:
    """Applies `operations[choice[i]]` to tile i."""
    table = np.array(operations)
    for column, field in enumerate(Operation._fields):
        for value in sorted(filter(None, {getattr(operation, field) for operation in operations})):
            wanted = jnp.asarray(table[:, column] == value)[choice, None, None, None]
            tiles = jnp.where(wanted, Operation(**{field: value})(tiles), tiles)
    return tiles
