"""Cutting one repeat out of an image, free of marks, so that it joins itself without a seam."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage

from sp_batik_jax import images
from sp_batik_jax.images import Picture, resampling
from sp_batik_jax.prepare import lattice, similarity
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.prepare.similarity import Points

Corners = Float[np.ndarray, "4 2"]
"""Top left, top right, bottom left and bottom right."""
Grid = Float[np.ndarray, "_ _ 2"]
"""For each pixel of a cut, the point of the image that it shows."""

UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])
OVERLAP = 1 / 8
MOST_COPIES = 7
# A mark differs from the repeats' median by this many times what they usually do there, plus so many grey levels.
_MARK_RATIO = 2.5
_MARK_LEVELS = 3


class Cut(NamedTuple):
    pixels: Picture
    corners: Corners
    match: float
    """The correlation between neighbouring repeats, or between a tile's edges or symmetric parts."""


def sides(corners: Corners) -> Basis:
    return UNIT_CORNERS.T @ corners


def between(corners: Corners, spots: Points) -> Points:
    """Where (x, y) spots, in cells from the cell's middle, lie in the image."""
    twist = (corners[0] + corners[3] - corners[1] - corners[2]) * spots[..., :1] * spots[..., 1:]
    return corners.mean(axis=0) + spots @ sides(corners) + twist


def centres(count: int, margin: int = 0) -> Float[np.ndarray, " _"]:
    """Those of a cell's pixels along one side, and of `margin` more at each end, in cells from its middle."""
    return (np.arange(-margin, count + margin) + 0.5) / count - 0.5


def spots(shape: tuple[int, int], margins: tuple[int, int] = (0, 0)) -> Grid:
    return np.stack(np.meshgrid(centres(shape[1], margins[1]), centres(shape[0], margins[0])), axis=2)


def shape_for(basis: Basis, size: int) -> tuple[int, int]:
    """A repeat's height and width, with enough pixels that resampling it to `size` loses nothing."""
    width, height = np.clip(1.5 * lattice.lengths(basis), 32, 1.5 * size).astype(int).tolist()
    return height, width


def _at(image: Picture, grid: Grid) -> Picture:
    return images.warp(image, np.clip(grid - 0.5, 0, np.subtract(image.shape[1::-1], 1)))


def sample(image: Picture, grid: Grid) -> Picture:
    """The image at the points, antialiased. Past its edge, the edge goes on."""
    extent, middle = np.array(image.shape[1::-1]), grid[len(grid) // 2, grid.shape[1] // 2]
    step = min(math.dist(middle, grid[len(grid) // 2 - y, grid.shape[1] // 2 - x]) for y, x in ((0, 1), (1, 0)))
    rim = np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]])
    low = np.clip(rim.min(axis=0) - 4 * step - 4, 0, extent - 1).astype(int)
    high = np.clip(rim.max(axis=0) + 4 * step + 4, low + 1, extent).astype(int)
    part = image[low[1] : high[1], low[0] : high[0]]
    if step > 1.2:
        part = images.resize(
            part, (math.ceil(part.shape[0] / step), math.ceil(part.shape[1] / step)), kernel=resampling.CUBIC
        )
    return _at(part, (grid - low) * (part.shape[1::-1] / (high - low)))


def _in_sight(image: Picture, grid: Grid) -> np.ndarray:
    x, y = grid[..., 0], grid[..., 1]
    return (x > 1.5) & (y > 1.5) & (x < image.shape[1] - 1.5) & (y < image.shape[0] - 1.5)


def _median(values: Float[np.ndarray, "_ _ _ _"], seen: np.ndarray) -> Float[np.ndarray, "_ _ _"]:
    """Over the first axis, of the values that are seen; of two, the lower."""
    ranked = np.sort(np.where(seen[..., None], values, np.inf), axis=0)
    return np.take_along_axis(ranked, (seen.sum(axis=0)[None, ..., None] - 1) // 2, axis=0)[0]


def mended(image: Picture, grids: Sequence[Grid]) -> Float[np.ndarray, "_ _ 3"]:
    """The first of several views of one repeat. Where it is marked or out of sight, their median takes its place.

    It is otherwise left alone, since hand-drawn repeats differ, and their median would blur the finest lines.
    """
    copies = np.stack([sample(image, grid) for grid in grids]).astype(np.float32)
    seen = np.stack([_in_sight(image, grid) for grid in grids])
    seen[0] |= ~seen.any(axis=0)
    for copy, shared in zip(copies[1:], (seen[1:] & seen[0])[:, ::3, ::3], strict=True):
        if shared.any():  # to the first one's lighting
            copy *= np.median((copies[0, ::3, ::3][shared] + 8) / (copy[::3, ::3][shared] + 8), axis=0)
    median, blur = _median(copies, seen), math.sqrt(seen[0].size) / 80
    strays = np.abs(copies - median).mean(axis=3) * seen
    strays = ndimage.uniform_filter(strays, 2 * round(2 * blur) + 1, axes=(1, 2))
    marked = (strays[0] > _MARK_RATIO * _median(strays[..., None], seen)[..., 0] + _MARK_LEVELS) & (seen.sum(0) > 2)
    spread = 2 * round(3 * blur) + 1
    share = ndimage.uniform_filter(ndimage.maximum_filter(marked | ~seen[0], 2 * spread).astype(np.float32), spread)
    return copies[0] + share[..., None] * (median - copies[0])


def _rounded(pixels: Float[np.ndarray, "_ _ 3"]) -> Picture:
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def from_design(image: Picture, basis: Basis, size: int) -> Cut:
    """The repeat in the middle of an exactly repeating image."""
    corners = np.array(image.shape[1::-1]) / 2 + UNIT_CORNERS @ basis
    grid = between(corners, spots(shape_for(basis, size)))
    shifts = sorted(np.array(list(itertools.product(range(-2, 3), repeat=2))) @ basis, key=np.linalg.norm)
    grids, copies = [], np.zeros(grid[::4, ::4].shape[:2])
    for shift in shifts:  # until every part is seen five times, if it can be
        if ((seen := _in_sight(image, grid[::4, ::4] + shift)) & (copies < 5)).any():
            grids.append(grid + shift)
            copies += seen
    return Cut(_rounded(mended(image, grids or [grid])), corners, similarity.match(image, basis))


def _joined(wide: Float[np.ndarray, "rows _ 3"], margin: int) -> Float[np.ndarray, "rows _ 3"]:
    """Laps the two ends, which show the same part of the pattern, and changes over where they differ least."""
    rows, lap = len(wide), 2 * margin
    period = wide.shape[1] - lap
    gain = (wide[:, :lap].mean(axis=(0, 1)) + 4) / (wide[:, period:].mean(axis=(0, 1)) + 4)  # evens out the lighting
    wide = wide * gain ** centres(period, margin).astype(np.float32)[:, None]
    start, end = wide[:, :lap], wide[:, period:]
    fade = max(1.0, margin / 8)
    edge = math.ceil(2 * fade) if lap > 8 else 0
    cost = ndimage.gaussian_filter(np.sum((start - end) ** 2, axis=2), fade)
    cost[:, :edge] = cost[:, lap - edge :] = np.inf
    for row in range(1, rows):
        cost[row] += ndimage.minimum_filter1d(cost[row - 1], 3)
    path = [int(cost[-1].argmin())]
    for row in range(rows - 2, -1, -1):
        low = max(0, path[-1] - 1)
        path.append(low + int(cost[row, low : path[-1] + 2].argmin()))
    share = np.clip((np.arange(lap) - np.array(path[::-1])[:, None]) / (4 * fade) + 0.5, 0, 1)[..., None]
    lapped = (share * start + (1 - share) * end).astype(np.float32)
    return np.concatenate([lapped[:, margin:], wide[:, lap:period], lapped[:, :margin]], axis=1)


def joined(pixels: Float[np.ndarray, "_ _ 3"], margins: tuple[int, int]) -> Picture:
    """A repeat that was cut with margins above and beside it, as a seamless tile."""
    for margin in margins[::-1]:
        pixels = (_joined(pixels, margin) if margin else pixels).swapaxes(0, 1)
    return _rounded(pixels)


def rebased(cut: Cut, steps: Int[np.ndarray, "2 2"], size: int) -> Cut:
    """Another cell of the same cloth. Each of its sides is a row of `steps`: so many of the cut's two sides."""
    corners = cut.corners.mean(axis=0) + UNIT_CORNERS @ steps @ sides(cut.corners)
    if np.abs(steps).sum() == 2:  # the same two sides, so nothing need be resampled
        across, down = steps.sum(axis=1)
        pixels = cut.pixels if steps[0, 0] else cut.pixels.swapaxes(0, 1)
        return Cut(np.ascontiguousarray(pixels[::down, ::across]), corners, cut.match)
    height, width = shape = shape_for(sides(corners), size)
    # Shrunk first to what the finer of the new sides needs.
    needed = np.max([width, height] / np.maximum(np.abs(steps).T, 1e-3), axis=1, where=steps.T != 0, initial=8)
    extent = np.minimum(1.5 * needed, cut.pixels.shape[1::-1]).astype(int)
    small = images.resize(cut.pixels, (int(extent[1]), int(extent[0])), wrap=True)
    return Cut(images.warp(small, (spots(shape) @ steps + 0.5) % 1 * extent - 0.5, wrap=True), corners, cut.match)
