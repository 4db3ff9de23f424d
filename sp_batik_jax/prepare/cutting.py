"""Cutting one repeat out of an image, free of marks, so that it joins itself without a seam."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage

from sp_batik_jax import images
from sp_batik_jax.images import Picture, resampling
from sp_batik_jax.prepare import similarity
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.prepare.similarity import Points, extent_of

Corners = Float[np.ndarray, "4 2"]
"""Top left, top right, bottom left and bottom right."""
Grid = Float[np.ndarray, "_rows _columns 2"]
"""For each pixel of a cut, the point of the image that it shows."""
Levels = Float[np.ndarray, "_rows _columns 3"]
"""A picture before it is rounded."""

UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])
_OVERSAMPLING = 1.5  # a cut's pixels to each of the image's, or of the patch's
_SMALLEST_CUT = 32  # pixels a side
_SMALLEST_REBASED = 8
_KERNEL_REACH = 4  # pixels: in the shrunk image, and again in the original
_ALIASING_STEP = 1.2  # the image's pixels to each of the cut's, past which it is shrunk first
_EDGE = 1.5  # pixels, too near the image's edge to resample

_LIGHTING_STRIDE = 3  # pixels between those that compare two copies' lighting
_DARK = 8  # grey levels, added so that a ratio of two blacks is 1
_MARK_BLUR = 1 / 80  # of a repeat's side
# A mark differs from the repeats' median by this many times what they usually do there, plus so many grey levels.
_MARK_RATIO = 2.5
_MARK_LEVELS = 3
_VOTERS = 3  # the fewest copies that can outvote a mark
_DESIGN_COPIES = 5
_NEIGHBOURS = list(itertools.product(range(-2, 3), repeat=2))  # the repeats that those are taken from
_SIGHT_STRIDE = 4  # pixels between those that are checked for being in sight

_LAP_DARK = 4  # as `_DARK`
_LAP_FADE = 1 / 8  # of the margin
_NARROW_LAP = 8  # pixels, which leave no room to keep the changeover from the lap's edges


class Cut(NamedTuple):
    """One seamless repeat, and where it lay in the image."""

    pixels: Picture
    corners: Corners
    match: float
    """The correlation between neighbouring repeats, or between a tile's edges or symmetric parts."""


def sides(corners: Corners) -> Basis:
    """The steps across and down, each the mean of two opposite sides."""
    return UNIT_CORNERS.T @ corners


def between(corners: Corners, spots: Points) -> Points:
    """Where (x, y) spots, in cells from the cell's middle, lie in the image."""
    twist = [1, -1, -1, 1] @ corners  # nothing for a parallelogram
    return corners.mean(axis=0) + spots @ sides(corners) + twist * spots[..., :1] * spots[..., 1:]


def centres(count: int, margin: int = 0) -> Float[np.ndarray, " _pixels"]:
    """Those of a cell's pixels along one side, and of `margin` more at each end, in cells from its middle."""
    return (np.arange(-margin, count + margin) + 0.5) / count - 0.5


def spots(shape: tuple[int, int], margins: tuple[int, ...] = (0, 0)) -> Grid:
    """The `centres` of all a cell's pixels, as (x, y). Shapes and margins are down, then across."""
    down, across = map(centres, shape, margins)
    return np.dstack(np.meshgrid(across, down))


def shape_for(basis: Basis, size: int) -> tuple[int, int]:
    """A repeat's height and width, with enough pixels that resampling it to `size` loses nothing."""
    wanted = _OVERSAMPLING * similarity.lengths(basis)
    width, height = wanted.clip(_SMALLEST_CUT, _OVERSAMPLING * size).astype(int).tolist()
    return height, width


def sample(image: Picture, grid: Grid) -> Picture:
    """The image at the points, antialiased. Past its edge, the edge goes on."""
    column, row = extent_of(grid) // 2
    step = min(math.dist(grid[row, column], beside) for beside in (grid[row, column - 1], grid[row - 1, column]))
    extent, rim, reach = extent_of(image), similarity.border(grid), _KERNEL_REACH * (step + 1)
    low = np.clip(rim.min(axis=0) - reach, 0, extent - 1).astype(int)
    high = np.clip(rim.max(axis=0) + reach, low + 1, extent).astype(int)
    part = similarity.cropped(image, low, high)
    if step > _ALIASING_STEP:
        height, width = (math.ceil(side / step) for side in part.shape[:2])
        part = images.resize(part, (height, width), kernel=resampling.CUBIC)
    places = (grid - low) * (extent_of(part) / (high - low)) - 0.5
    return images.warp(part, places.clip(0, extent_of(part) - 1))


def _median(
    values: Float[np.ndarray, "copies rows columns channels"], seen: Bool[np.ndarray, "copies rows columns"]
) -> Float[np.ndarray, "rows columns channels"]:
    """Over the copies that are seen; of two, the lower."""
    ranked = np.sort(np.where(seen[..., None], values, np.inf), axis=0)
    middle = (seen.sum(axis=0) - 1) // 2
    return np.take_along_axis(ranked, middle[None, ..., None], axis=0)[0]


def mended(image: Picture, grids: Sequence[Grid]) -> Levels:
    """The first of several views of one repeat. Where it is marked or out of sight, their median takes its place.

    It is otherwise left alone, since hand-drawn repeats differ, and their median would blur the finest lines.
    """
    copies = np.array([sample(image, grid) for grid in grids], np.float32)
    seen = np.array([similarity.in_sight(image, grid, _EDGE) for grid in grids])
    seen[0] |= ~seen.any(axis=0)
    first, sparse = copies[0], np.s_[::_LIGHTING_STRIDE, ::_LIGHTING_STRIDE]
    for copy, visible in zip(copies[1:], seen[1:], strict=True):
        if (shared := (visible & seen[0])[sparse]).any():  # to the first one's lighting
            copy *= np.median((first[sparse][shared] + _DARK) / (copy[sparse][shared] + _DARK), axis=0)

    median, blur = _median(copies, seen), _MARK_BLUR * math.sqrt(seen[0].size)
    strays = np.abs(copies - median).mean(axis=3) * seen
    strays = ndimage.uniform_filter(strays, 2 * round(2 * blur) + 1, axes=(1, 2))
    usual = _median(strays[..., None], seen)[..., 0]
    marked = (strays[0] > _MARK_RATIO * usual + _MARK_LEVELS) & (seen.sum(axis=0) >= _VOTERS)

    spread = 2 * round(3 * blur) + 1
    widened = ndimage.maximum_filter(marked | ~seen[0], 2 * spread)
    share = ndimage.uniform_filter(widened.astype(np.float32), spread)
    return first + share[..., None] * (median - first)


def rounded(pixels: Levels) -> Picture:
    """To the nearest grey levels that a picture can hold."""
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def from_design(image: Picture, basis: Basis, size: int) -> Cut:
    """The repeat in the middle of an exactly repeating image."""
    corners = extent_of(image) / 2 + UNIT_CORNERS @ basis
    grid = between(corners, spots(shape_for(basis, size)))
    sparse = grid[::_SIGHT_STRIDE, ::_SIGHT_STRIDE]
    grids, copies = [], np.zeros(sparse.shape[:2])
    for shift in sorted(_NEIGHBOURS @ basis, key=np.linalg.norm):  # until every part is seen enough, if it can be
        seen = similarity.in_sight(image, sparse + shift, _EDGE)
        if (copies[seen] < _DESIGN_COPIES).any():
            grids.append(grid + shift)
            copies += seen
    return Cut(rounded(mended(image, grids or [grid])), corners, similarity.match(image, basis))


def _cheapest_path(cost: Float[np.ndarray, "rows _columns"]) -> Int[np.ndarray, "rows 1"]:
    """Its column in each row, moving by one at most. The costs are overwritten by their running totals."""
    for above, row in itertools.pairwise(cost):
        row += ndimage.minimum_filter1d(above, 3)
    path = [cost[-1].argmin()]
    for row in cost[-2::-1]:
        low = max(0, path[-1] - 1)
        path.append(low + row[low : path[-1] + 2].argmin())
    return np.c_[path[::-1]]


def _joined(wide: Levels, margin: int) -> Levels:
    """Laps the two ends, which show the same part of the pattern, and changes over where they differ least."""
    lap = 2 * margin
    period = wide.shape[1] - lap
    ends = np.s_[:, :lap], np.s_[:, period:]
    gain = np.divide(*(wide[end].mean(axis=(0, 1)) + _LAP_DARK for end in ends))
    wide = wide * gain ** centres(period, margin).astype(np.float32)[:, None]  # evens out the lighting
    start, end = (wide[end] for end in ends)

    fade = max(1.0, _LAP_FADE * margin)
    edge = math.ceil(2 * fade) if lap > _NARROW_LAP else 0
    cost = ndimage.gaussian_filter(np.sum((start - end) ** 2, axis=2), fade)
    cost[:, :edge] = cost[:, lap - edge :] = np.inf
    past_path = np.arange(lap) - _cheapest_path(cost)
    share = np.clip(past_path / (4 * fade) + 0.5, 0, 1)[..., None]  # which fades over two `fade`s each way
    before, after = np.hsplit((share * start + (1 - share) * end).astype(np.float32), 2)
    return np.hstack([after, wide[:, lap:period], before])


def joined(pixels: Levels, margins: tuple[int, int]) -> Picture:
    """A repeat that was cut with margins above and beside it, as a seamless tile."""
    for margin in margins[::-1]:
        pixels = (_joined(pixels, margin) if margin else pixels).swapaxes(0, 1)
    return rounded(pixels)


def rebased(cut: Cut, steps: Int[np.ndarray, "2 2"], size: int) -> Cut:
    """Another cell of the same cloth. Each of its sides is a row of `steps`: so many of the cut's two sides."""
    corners = cut.corners.mean(axis=0) + UNIT_CORNERS @ steps @ sides(cut.corners)
    if np.abs(steps).sum() == 2:  # the same two sides, so nothing need be resampled
        across, down = steps.sum(axis=1)
        pixels = cut.pixels if steps[0, 0] else cut.pixels.swapaxes(0, 1)
        return Cut(np.ascontiguousarray(pixels[::down, ::across]), corners, cut.match)
    shape = shape_for(sides(corners), size)
    # Each old side is first shrunk to what the finer of the new sides needs of it.
    per_step = np.divide(shape[::-1], np.abs(steps.T), out=np.zeros((2, 2)), where=steps.T != 0)
    needed = per_step.max(axis=1, initial=_SMALLEST_REBASED)
    extent = np.minimum(_OVERSAMPLING * needed, extent_of(cut.pixels)).astype(int)
    small = images.resize(cut.pixels, tuple(extent[::-1].tolist()), wrap=True)
    places = (spots(shape) @ steps + 0.5) % 1 * extent - 0.5
    return Cut(images.warp(small, places, wrap=True), corners, cut.match)
