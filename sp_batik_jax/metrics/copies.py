"""Whether samples copy the training images: a picture to look at, and a comparison with held-out designs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from sp_batik_jax import images
from sp_batik_jax.metrics.features import Stack
from sp_batik_jax.metrics.samples import Samples
from sp_batik_jax.symmetry.cell import SQUARE, Cell

_PAIRS_ACROSS = 4
_LARGEST_TILE = 256


class Nearest(NamedTuple):
    """For each sample, the distance to its nearest training image, and which that is."""

    distances: np.ndarray
    indices: np.ndarray

    def closest(self, count: int) -> list[int]:
        """The samples nearest to any training image, nearest first."""
        return self.distances.argsort(kind="stable")[:count].tolist()

    def pairs(self, samples: Samples, real_names: Sequence[str], count: int) -> list[dict[str, Any]]:
        """What `sheet` shows, by name."""
        return [
            {"sample": samples.names[i], "real": real_names[self.indices[i]], "distance": float(self.distances[i])}
            for i in self.closest(count)
        ]


def memorisation(samples: Float[np.ndarray, " _images"], held_out: Float[np.ndarray, " _images"]) -> dict[str, float]:
    """Compares two sets of distances to the nearest training image.

    A model as original as new designs has a ratio of 1 and a share of 0.05. The share catches copying by a few
    samples, which leaves the medians alone.
    """
    ours, theirs = float(np.median(samples)), float(np.median(held_out))
    return {
        "sample_distance": ours,
        "held_out_distance": theirs,
        "ratio": ours / theirs,
        "close_share": float((samples < np.quantile(held_out, 0.05)).mean()),
        "held_out": len(held_out),
    }


def sheet(samples: Samples, reals: Stack, nearest: Nearest, count: int, cell: Cell = SQUARE) -> images.Picture:
    """The samples closest to the training set, closest first, each with its nearest training image on its right."""
    chosen = nearest.closest(count)
    side = min(reals.shape[1], _LARGEST_TILE)

    def shown(tile: images.Picture, its_cell: Cell) -> images.Picture:
        return images.resize(images.on_page(tile, its_cell), side)

    pairs = [
        images.sheet([shown(sample, samples.cell), shown(np.asarray(reals[index]), cell)], columns=2, gap=1)
        for sample, index in zip(np.concat(list(samples.draw(chosen))), nearest.indices[chosen], strict=True)
    ]
    return images.sheet(pairs, columns=min(_PAIRS_ACROSS, len(pairs)), gap=12)
