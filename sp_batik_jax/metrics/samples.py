"""The images being scored, whether a model draws them or a folder holds them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
from jaxtyping import Array

from sp_batik_jax import symmetry
from sp_batik_jax.metrics import features
from sp_batik_jax.metrics.features import Stack
from sp_batik_jax.runs.sampling import Model
from sp_batik_jax.symmetry.cell import SQUARE, Cell

_mirrored = jax.jit(symmetry.copy_exact, static_argnums=1)


class Samples(NamedTuple):
    """`draw` gives the samples at some indices as uint8 batches on the device, so that they are never all in memory."""

    names: Sequence[str]
    draw: Callable[[Sequence[int]], Iterable[Array]]
    seed: int | None = None
    mirror: str = ""
    cell: Cell = SQUARE

    def mirrored(self, group: str) -> "Samples":
        """The same samples with the group's symmetry copied onto them afterwards; "" leaves them as they are."""
        if not group:
            return self
        cell = self.cell.suited(symmetry.group(group))
        return self._replace(
            draw=lambda at: (_mirrored(each, group) for each in self.draw(at)), mirror=group, cell=cell
        )


def of_model(model: Model, count: int, seed: int) -> Samples:
    """Seed 0 takes the model's seeds from 0 to count − 1, seed 1 the next `count`, and so on."""
    seeds = [(seed * count + index) % 2**32 for index in range(count)]
    names = [f"seed {each}" for each in seeds]
    return Samples(names, lambda at: model.batches([seeds[i] for i in at]), seed, cell=model.cell)


def of_images(images: Stack, names: Sequence[str], cell: Cell = SQUARE) -> Samples:
    """A set of images, to be scored as a model's samples are."""
    return Samples(names, lambda at: features.chunks(images, at), cell=cell)
