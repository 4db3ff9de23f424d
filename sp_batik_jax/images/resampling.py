"""Resizing a shaded tile as part of its repeat, so that no seam appears and no symmetry is lost.

Weights are whole numbers and every sum is exact, so pixels that a flip, turn or half shift maps to each other come out
equal to the last bit. Image libraries round between their two passes, and pad with the edge instead of the neighbour.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy
from jaxtyping import Float

from sp_batik_jax import images, symmetry
from sp_batik_jax.patterns import layouts
from sp_batik_jax.symmetry import detection
from sp_batik_jax.symmetry.cell import SQUARE, Cell

_STRIP_PIXELS = 500_000
_WEIGHT_SCALE = 2**14
Kernel = Callable[[np.ndarray], np.ndarray]
Sparse = Any  # SciPy's csr_array, which takes a tenth of a second to import


def _lanczos(distance: np.ndarray) -> np.ndarray:
    return np.sinc(distance) * np.sinc(distance / 3) * (distance < 3)


def _nearby(distance: np.ndarray) -> np.ndarray:
    return distance < 1


def _weights(source: int, target: int, period: int, kernel: Kernel) -> Sparse:
    """A (target, period) matrix that resizes the first `source` lines of a repeat `period` lines long."""
    reach = int(3 * max(1, source / target)) + 1
    centres = (2 * np.arange(target)[:, None] + 1) * source
    taps = centres // (2 * target) + np.arange(-reach, reach + 1)
    values = kernel(np.abs((2 * taps + 1) * target - centres) / (2 * max(source, target)))
    whole = np.rint(values * _WEIGHT_SCALE)
    rows = np.broadcast_to(np.arange(target)[:, None], taps.shape)
    used = whole != 0
    return scipy.sparse.csr_array((whole[used], (rows[used], taps[used] % period)), shape=(target, period))


def _strips(
    tile: np.ndarray, layout: str, size: tuple[int, int], kernel: Kernel
) -> Iterator[tuple[slice, np.ndarray, Sparse, Sparse]]:
    """For each strip of the resized tile: its rows, the rows of the layout's unit that reach it, and their weights."""
    grid, (height, width) = layouts.cells(layout), tile.shape[:2]
    down = _weights(height, size[0], height * len(grid), kernel)
    across = _weights(width, size[1], width * len(grid[0]), kernel)
    strip_rows = max(1, _STRIP_PIXELS // max(*across.shape, height * width // size[0]))
    for top in range(0, size[0], strip_rows):
        rows = slice(top, top + strip_rows)
        needed = np.unique(down[rows].indices)
        yield rows, layouts.unit_rows(tile, layout, needed), down[rows][:, needed], across


def _sums(plane: np.ndarray, down: Sparse, across: Sparse) -> Float[np.ndarray, "_ _"]:
    return down @ np.ascontiguousarray((across @ plane.T.astype(np.float64)).T)


def is_hexagonal(pixels: images.Artwork, cell: Cell) -> bool:
    """Whether in the block layout it is resized about its first pixel's centre, which keeps a hexagonal group."""
    return pixels.shape == (len(pixels), len(pixels), 3) and (cell.is_hexagonal or detection.is_threefold(pixels))


def smooth(pixels: images.Artwork, layout: str, size: tuple[int, int], cell: Cell = SQUARE) -> images.Artwork:
    """The tile at (height, width) by Lanczos's filter, which reads on into the tile's neighbours in the layout."""
    if size == pixels.shape[:2]:
        return pixels
    if layout == "block" and size[0] == size[1] and is_hexagonal(pixels, cell):
        group = detection.name(detection.exact(pixels))  # whose mirrors that filter keeps only to a grey level
        return symmetry.copy_exact(images.shrunk_sharply(pixels, size[0], hexagonal=True), group)
    resized = np.empty((*size, pixels.shape[2]), np.uint8)
    for rows, source, down, across in _strips(pixels, layout, size, _lanczos):
        colours, total = source[..., :3], np.outer(down.sum(axis=1), across.sum(axis=1))
        if pixels.shape[2] == 4:  # colours count by their opacity, or the cloth's would show as a fringe
            opacity = _sums(source[..., 3], down, across)
            resized[rows, :, 3] = (opacity / total + 0.5).clip(0, 255)
            colours, total = colours * source[..., 3:].astype(np.uint16), np.maximum(opacity, 1)
        for channel in range(3):
            resized[rows, :, channel] = (_sums(colours[..., channel], down, across) / total + 0.5).clip(0, 255)
    if pixels.shape[2] == 4:  # the filter's ripples would leave a ghost of each edge, on the cloth and in the ink
        for rows, source, down, across in _strips(pixels[..., 3], layout, size, _nearby):
            resized[rows, :, 3][_sums(source < 255, down, across) == 0] = 255
            resized[rows][(_sums(source > 0, down, across) == 0) | (resized[rows, :, 3] == 0)] = images.CLEAR
    return resized
