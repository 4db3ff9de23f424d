"""Resizing a tile as part of its repeat, so that no seam appears and no symmetry is lost.

Weights are whole numbers and every sum is exact, so pixels that a flip, turn or half shift maps to each other come out
equal to the last bit. Image libraries round between their two passes, and pad with the edge instead of the neighbour.
"""

from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Float, UInt8
from scipy import sparse

from sp_batik_jax import images
from sp_batik_jax.patterns import layouts, measure

_STRIP_PIXELS = 500_000
_WEIGHT_SCALE = 2**14
# In source pixels: enough to turn stairs into curves, and little enough to keep a dot one pixel wide.
_EDGE_SMOOTHING = 0.5
Kernel = Callable[[np.ndarray], np.ndarray]


def _lanczos(distance: np.ndarray) -> np.ndarray:
    return np.sinc(distance) * np.sinc(distance / 3) * (distance < 3)


def _gaussian(distance: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (distance / _EDGE_SMOOTHING) ** 2) * (distance < 3)


def _weights(source: int, target: int, period: int, kernel: Kernel) -> sparse.csr_array:
    """A (target, period) matrix that resizes the first `source` lines of a repeat `period` lines long."""
    reach = int(3 * max(1, source / target)) + 1
    centres = (2 * np.arange(target)[:, None] + 1) * source
    taps = centres // (2 * target) + np.arange(-reach, reach + 1)
    values = kernel(np.abs((2 * taps + 1) * target - centres) / (2 * max(source, target)))
    whole = np.rint(values * _WEIGHT_SCALE)
    rows = np.broadcast_to(np.arange(target)[:, None], taps.shape)
    used = whole != 0
    return sparse.csr_array((whole[used], (rows[used], taps[used] % period)), shape=(target, period))


class _Resizer:
    """Resizes the first cell of a layout's unit, a strip of rows at a time."""

    def __init__(self, source: tuple[int, ...], layout: str, target: tuple[int, int], kernel: Kernel) -> None:
        grid = layouts.cells(layout)
        self.down = _weights(source[0], target[0], source[0] * len(grid), kernel)
        self.across = _weights(source[1], target[1], source[1] * len(grid[0]), kernel)
        self.strip_rows = max(1, _STRIP_PIXELS // max(*self.across.shape, source[0] * source[1] // target[0]))

    def strips(self) -> Iterator[tuple[slice, sparse.csr_array, np.ndarray]]:
        """Each strip's rows, its weights, and the source rows that they apply to."""
        for top in range(0, self.down.shape[0], self.strip_rows):
            rows = slice(top, top + self.strip_rows)
            needed = np.unique(self.down[rows].indices)
            yield rows, self.down[rows][:, needed], needed

    def sums(self, down: sparse.csr_array, plane: np.ndarray) -> Float[np.ndarray, "_ _"]:
        return down @ np.ascontiguousarray((self.across @ plane.T.astype(np.float64)).T)


def smooth(pixels: images.Picture, layout: str, size: tuple[int, int]) -> images.Picture:
    """The tile at (height, width) by Lanczos's filter, which reads on into the tile's neighbours in the layout."""
    if size == pixels.shape[:2]:
        return pixels
    resizer = _Resizer(pixels.shape, layout, size, _lanczos)
    resized = np.empty((*size, 3), np.uint8)
    for rows, down, needed in resizer.strips():
        source = layouts.unit_rows(pixels, layout, needed)
        total = np.outer(down.sum(axis=1), resizer.across.sum(axis=1))
        for channel in range(3):
            resized[rows, :, channel] = (resizer.sums(down, source[..., channel]) / total + 0.5).clip(0, 255)
    return resized


def crisp(labels: measure.Labels, layout: str, size: tuple[int, int]) -> UInt8[np.ndarray, "_ _"]:
    """Flat colours at (height, width) with curved, hard edges: each pixel takes the colour with most weight near it."""
    if size == labels.shape:
        return labels
    resizer = _Resizer(labels.shape, layout, size, _gaussian)
    resized = np.zeros(size, np.uint8)
    for rows, down, needed in resizer.strips():
        source, strip = layouts.unit_rows(labels, layout, needed), resized[rows]
        best = np.zeros(strip.shape)
        for label in np.unique(source):
            weight = resizer.sums(down, source == label)
            np.putmask(strip, weight >= best, label)
            np.maximum(best, weight, out=best)
    return resized


def resize(pixels: images.Picture, layout: str, size: tuple[int, int]) -> images.Picture:
    """`crisp` for a tile in flat colours, which must gain no others, and `smooth` for any other."""
    flat = measure.flat_colours(pixels)
    return smooth(pixels, layout, size) if flat is None else flat[0][crisp(flat[1], layout, size)]
