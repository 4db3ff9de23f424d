"""Tracing a shape's outlines as SVG path data.

All loops are worked on at once, in one array of points, since a grainy photo has hundreds of thousands of them.
"""

from typing import Any

import contourpy
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage

Points = Float[np.ndarray, "n 2"]
# Which loop each point belongs to.
Loops = Int[np.ndarray, "n"]

# In pixels. The blur puts an edge between the steps of its staircase, and is slight enough to keep a line 1 px wide.
_BLUR = 0.55
_TOLERANCE = 0.9
_ROUNDING = 0.6
_SPECK_AREA = 2
_STRAIGHT = 12
_OVERLAP = 8
# Programs that read SVG with libxml2 refuse a path of over 10 MB.
_EDGES_PER_PATH = 100_000


def _onward(loops: Loops, index: Int[np.ndarray, "m"], steps: int) -> Int[np.ndarray, "m"]:
    """The points some steps further round their own loops."""
    first, after_last = loops.searchsorted(loops[index]), loops.searchsorted(loops[index], "right")
    return first + (index - first + steps) % (after_last - first)


def _straight_ends(points: Points, loops: Loops) -> Bool[np.ndarray, "n"]:
    """The ends of each upright or level edge that meets a corner. A side drawn to the rounded corner would lean."""
    steps = np.diff(points, axis=0).round(3)
    bends = np.flatnonzero(np.diff(steps, axis=0, prepend=0, append=0).any(axis=1))
    long = np.diff(bends) >= _STRAIGHT
    first, last = bends[:-1][long], bends[1:][long]
    ends = np.zeros(len(points), bool)
    for end, onward in ((first, -7), (last, 7)):
        (x, y), (dx, dy) = steps[first].T, (points[_onward(loops, end, onward)] - points[end]).T
        ends[end[np.abs(x * dy - y * dx) > 2.5]] = True
    return ends


def _corners(points: Points, loops: Loops, tolerances: Float[np.ndarray, "n"]) -> Bool[np.ndarray, "n"]:
    """The points that Douglas and Peucker's method keeps, of loops that end with their first point again."""
    kept = (np.diff(loops, prepend=-1) != 0) | (np.diff(loops, append=-1) != 0) | _straight_ends(points, loops)
    unsettled = np.arange(len(points))
    while len(unsettled):
        these, ends, side = points[unsettled], np.flatnonzero(kept[unsettled]), np.cumsum(kept[unsettled]) - 1
        start = these[ends[side]]
        chord, offset = these[np.roll(ends, -1)[side]] - start, these - start
        along = (offset * chord).sum(axis=1) / np.maximum((chord**2).sum(axis=1), 1e-9)
        strays = np.hypot(*(offset - along.clip(0, 1)[:, None] * chord).T)
        most = np.maximum.reduceat(strays, ends)[side]
        loose = most > tolerances[unsettled]
        worst = np.flatnonzero(loose & (strays == most))
        kept[unsettled[worst[np.diff(side[worst], prepend=-1) != 0]]] = True
        unsettled = unsettled[loose | np.roll(loose, 1)]
    return kept


def _rounded(corners: Points, loops: Loops) -> str:
    """Closed paths that turn each corner of their polygons by a curve, straying from it by `_ROUNDING` at most."""
    before, after = (_onward(loops, np.arange(len(loops)), step) for step in (-1, 1))
    sides = [corners[before] - corners, corners[after] - corners]
    spans = [np.linalg.norm(side, axis=1, keepdims=True) for side in sides]
    bend = np.linalg.norm(sides[0] / spans[0] + sides[1] / spans[1], axis=1, keepdims=True)
    reach = 4 * _ROUNDING / np.maximum(bend, 1e-9)
    starts, ends = (corners + side * np.minimum(0.5, reach / span) for side, span in zip(sides, spans, strict=True))
    starts, corners, ends = (np.rint(10 * points) for points in (starts, corners, ends))
    opens = np.diff(loops, prepend=-1) != 0
    moves = np.hstack([starts - np.where(opens[:, None], 0, ends[before]), corners - starts, ends - starts]) / 10 + 0.0
    turns = (
        (f"zM{x:g} {y:g}" if new else f"l{x:g} {y:g}" if x or y else "") + f"q{a:g} {b:g} {c:g} {d:g}"
        for new, (x, y, a, b, c, d) in zip(opens, map(np.ndarray.tolist, moves), strict=True)
    )
    return f"{''.join(turns)}z"[1:].replace(" -", "-")


def _outline(mask: Bool[np.ndarray, "_ _"], left: int, top: int) -> str:
    """Path data for the mask, with its corner at (left, top). Holes run the other way round."""
    field = ndimage.gaussian_filter(np.pad(mask, 2), _BLUR, output=np.float64)
    lines: Any = contourpy.contour_generator(z=field, line_type="ChunkCombinedOffset").lines(0.5)
    (points,), (offsets,) = lines
    if points is None:
        return ""
    loops = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    (x, y), within = points.T, loops[1:] == loops[:-1]
    areas = np.abs(np.bincount(loops[1:], (x[:-1] * y[1:] - x[1:] * y[:-1]) * within)) / 2
    # The area for each point is about half a shape's width, and a thin line must be followed that closely to survive.
    kept = _corners(points, loops, np.minimum(_TOLERANCE, areas / np.diff(offsets))[loops])
    kept[offsets[1:] - 1] = False
    kept &= ((areas >= _SPECK_AREA) & (np.bincount(loops, kept) >= 3))[loops]
    return _rounded(points[kept] - 1.5 + (left, top), loops[kept])


def outlines(mask: Bool[np.ndarray, "_ _"], margin: int) -> list[str]:
    """Path data for a mask that begins `margin` pixels before the origin: one path, or overlapping bands of it."""
    bands = 1 + int(np.count_nonzero(mask[1:] != mask[:-1])) // _EDGES_PER_PATH
    rows = -(-len(mask) // bands)
    paths = (_outline(mask[top : top + rows + _OVERLAP], -margin, top - margin) for top in range(0, len(mask), rows))
    return [path for path in paths if path]
