"""Changing an image's pixels for others.

`resize` is quick, and serves wherever a picture is learnt from, searched or shown. `warp` follows any mapping.
`smooth` is for print: its weights are whole numbers and every sum is exact, so pixels that a flip, turn or half shift
maps to each other come out equal to the last bit, where image libraries round between their two passes.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyvips
import scipy
from jaxtyping import Float
from PIL import Image

from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.images.pixels import CLEAR, Artwork, Picture, interruptible
from sp_batik_jax.symmetry import detection, seams, units

Kernel = Callable[[np.ndarray], np.ndarray]
Sparse = Any  # SciPy's csr_array, which takes a tenth of a second to import

# With no overshoot to clip between its two passes, the triangle keeps diagonal mirrors to one grey level.
TRIANGLE = Image.Resampling.BILINEAR
CUBIC = Image.Resampling.BICUBIC
# It keeps the contrast of thin lines, which the triangle softens.
LANCZOS = Image.Resampling.LANCZOS
# Sides that differ by this share or less are a rounding of a square, and are resized as one.
SQUARE_TOLERANCE = 0.01
_LOBES = 3  # of Lanczos's filter, which reaches furthest
_STRIP_PIXELS = 500_000
_WEIGHT_SCALE = 2**14


class NotSquareError(UserError):
    """An image that resizing to a tile would squash. `reason` is its size."""

    def __init__(self, height: int, width: int) -> None:
        self.reason = f"{width}×{height}"
        super().__init__(f"The image is {self.reason}, not square; cut a tile from it with `prepare SRC --out=DIR`.")


def resize(
    image: Picture,
    size: int | tuple[int, int],
    wrap: bool = False,
    hexagonal: bool = False,
    kernel: Image.Resampling = TRIANGLE,
    shift: tuple[float, float] = (0.0, 0.0),
) -> Picture:
    """The image at a square side or at (height, width), antialiased. Runs are fingerprinted by the pixels it gives.

    `wrap` reads past each edge from the opposite one, which keeps a repeat's glides too, and allows a `shift` by a
    fraction of a pixel along x and y. A `hexagonal` tile keeps its group, and its centre.
    """
    target = (size, size) if isinstance(size, int) else size
    height, width = image.shape[:2]
    if (height, width) == target and not any(shift):
        return image
    scale = max(height / target[0], width / target[1])
    if hexagonal and height == width and target[0] == target[1]:
        # About the first pixel's centre. Filtering along each pair of the lattice's three directions favours none.
        total, centred = np.ones((*target, 3), np.uint16), (1 - scale) / 2  # ones, so that the mean is rounded
        for sixths in (0, 2, 4):
            turn, back = symmetry.Operation(sixths=sixths), symmetry.Operation(sixths=-sixths % 6)
            total += back(resize(turn(image), target, True, False, kernel, (centred, centred)))
        return (total // 3).astype(np.uint8)
    margin = math.ceil((_LOBES + 1) * max(scale, 1)) if wrap else 0
    padded = np.pad(image, ((margin, margin), (margin, margin), (0, 0)), "wrap") if wrap else image
    left, top = margin + shift[0], margin + shift[1]
    return np.array(Image.fromarray(padded).resize(target[::-1], kernel, (left, top, left + width, top + height)))


def is_square(image: Picture) -> bool:
    """Within `SQUARE_TOLERANCE`."""
    return math.isclose(*image.shape[:2], rel_tol=SQUARE_TOLERANCE)


def as_tile(image: Picture, size: int, hexagonal: bool = False, kernel: Image.Resampling = TRIANGLE) -> Picture:
    """A square image at another size, still seamless if it was."""
    if not is_square(image):
        raise NotSquareError(*image.shape[:2])
    return resize(image, size, seams.is_seamless(image), hexagonal, kernel)


def coarsened(image: Picture, least: int) -> Picture:
    """Averaged over the largest whole blocks that leave `least` pixels a side: a quick first step for a big resize."""
    factor = math.gcd(*image.shape[:2], 2 ** max(0, int(math.log2(min(image.shape[:2]) / least))))
    return image if factor == 1 else np.asarray(Image.fromarray(image).reduce(factor))


def fit(image: Picture, longest: int) -> Picture:
    """Resizes, keeping the proportions, so that the longer side is `longest`."""
    height, width = (max(1, round(side * longest / max(image.shape[:2]))) for side in image.shape[:2])
    return resize(coarsened(image, min(height, width)), (height, width))


def warp(
    image: Artwork, places: Float[np.ndarray, "_rows _columns 2"], wrap: bool = False, samples: int = 1
) -> Artwork:
    """The image at (x, y) places, counted from its first pixel's centre, averaged over blocks of `samples` a side."""
    if wrap:  # by as much as a cubic reaches
        image, places = np.pad(image, ((2, 3), (2, 3), (0, 0)), "wrap"), places + 2
    source = pyvips.Image.new_from_array(image, interpretation="multiband")
    index = pyvips.Image.new_from_array(places.astype(np.float32))
    view = source.mapim(index, interpolate=pyvips.Interpolate.new("bicubic"), extend="copy")
    return interruptible(view.shrink(samples, samples).numpy)


def _lanczos(distance: np.ndarray) -> np.ndarray:
    return np.sinc(distance) * np.sinc(distance / _LOBES) * (distance < _LOBES)


def _nearby(distance: np.ndarray) -> np.ndarray:
    return distance < 1


def _weights(source: int, target: int, lines: range, kernel: Kernel) -> tuple[range, Sparse]:
    """The lines of the endless cloth that reach some of a resized tile's, and the matrix that weighs them."""
    reach = int(_LOBES * max(1, source / target)) + 1
    centres = (2 * np.array(lines)[:, None] + 1) * source
    taps = centres // (2 * target) + np.arange(-reach, reach + 1)
    values = kernel(np.abs((2 * taps + 1) * target - centres) / (2 * max(source, target)))
    whole, first = np.rint(values * _WEIGHT_SCALE), int(taps.min())
    row_starts = np.arange(len(lines) + 1) * taps.shape[1]
    matrix = scipy.sparse.csr_array((whole.ravel(), (taps - first).ravel(), row_starts))
    matrix.eliminate_zeros()
    return range(first, first + matrix.shape[1]), matrix


def _strips(
    tile: np.ndarray, cells: units.Cells, size: tuple[int, int], kernel: Kernel
) -> Iterator[tuple[slice, np.ndarray, Sparse, Sparse]]:
    """For each strip of the resized tile: its rows, the piece of cloth that reaches it, and the weights each way."""
    height, width = tile.shape[:2]
    columns, across = _weights(width, size[1], range(size[1]), kernel)
    strip_rows = max(1, _STRIP_PIXELS // max(*across.shape, height * width // size[0]))
    for top in range(0, size[0], strip_rows):
        strip = slice(top, top + strip_rows)
        rows, down = _weights(height, size[0], range(size[0])[strip], kernel)
        yield strip, units.piece(tile, cells, rows, columns), down, across


def _sums(plane: np.ndarray, down: Sparse, across: Sparse) -> Float[np.ndarray, "_rows _columns"]:
    return down @ np.ascontiguousarray((across @ plane.T.astype(np.float64)).T)


def smooth(
    pixels: Artwork, size: tuple[int, int], cells: units.Cells = units.BLOCK, hexagonal: bool = False
) -> Artwork:
    """The tile at (height, width) by Lanczos's filter, which reads on into the tile's neighbours in the layout."""
    if size == pixels.shape[:2]:
        return pixels
    if hexagonal:
        group = detection.name(detection.exact(pixels))  # whose mirrors `resize` keeps only to a grey level
        return symmetry.copy_exact(resize(pixels, size, hexagonal=True, kernel=LANCZOS), group)
    resized = np.empty((*size, pixels.shape[2]), np.uint8)
    for rows, source, down, across in _strips(pixels, cells, size, _lanczos):
        colours, total = source[..., :3], np.outer(down.sum(axis=1), across.sum(axis=1))
        if pixels.shape[2] == 4:  # colours count by their opacity, or the cloth's would show as a fringe
            opacity = _sums(source[..., 3], down, across)
            resized[rows, :, 3] = (opacity / total + 0.5).clip(0, 255)
            colours, total = colours * source[..., 3:].astype(np.uint16), np.maximum(opacity, 1)
        for channel in range(3):
            resized[rows, :, channel] = (_sums(colours[..., channel], down, across) / total + 0.5).clip(0, 255)
    if pixels.shape[2] == 4:  # the filter's ripples would leave a ghost of each edge, on the cloth and in the ink
        for rows, source, down, across in _strips(pixels[..., 3], cells, size, _nearby):
            resized[rows, :, 3][_sums(source < 255, down, across) == 0] = 255
            resized[rows][(_sums(source > 0, down, across) == 0) | (resized[rows, :, 3] == 0)] = CLEAR
    return resized
