"""Tracing where a field is positive, as loops of cubic curves.

All loops are worked on at once, in one array of points, since a grainy photo has hundreds of thousands of them.
No choice depends on where a loop starts or which way it runs, and ties are all taken, so symmetric shapes get
symmetric curves.
"""

from typing import Any, NamedTuple

import contourpy
import numpy as np
from jaxtyping import Bool, Complex, Float, Int

Points = Float[np.ndarray, "_points 2"]
# The same as complex numbers, on which arithmetic is several times quicker.
Vectors = Complex[np.ndarray, " _points"]
Index = Int[np.ndarray, " _points"]
Marks = Bool[np.ndarray, " _points"]

# In samples.
_TOLERANCE = 0.4
_SPECK_AREA = 1.5
_TIE = 1e-6
# The cosine of a turn that is a corner.
_CORNER = 0.6
_HALVINGS = 6  # of a curve that crosses an edge, after which the piece that still does is as good as straight


def _onward(loops: Index, steps: int | Index) -> Index:
    """For each point, the one some steps further round its own loop."""
    sizes = np.bincount(loops)
    first = (np.cumsum(sizes) - sizes)[loops]
    return first + (np.arange(len(loops)) - first + steps) % sizes[loops]


def _unit(vectors: Points) -> Points:
    return vectors / np.maximum(np.hypot(*vectors.T), 1e-12)[:, None]


def _contours(
    field: Float[np.ndarray, "_height _width"], corner: tuple[int, int], period: tuple[int, int]
) -> tuple[Points, Index]:
    """The points of each loop that is no speck, with one wherever it crosses a tile's edge or centre line."""
    outside = np.pad(field, 1, constant_values=-1e12)
    lines: Any = contourpy.contour_generator(z=outside, line_type="ChunkCombinedOffset").lines(0)
    (points,), (offsets,) = lines
    if points is None:
        return np.empty((0, 2)), np.empty(0, int)
    points = np.rint(4096 * (points - 0.5 + corner)) / 4096  # so that the sums below are exact
    loops = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    (x, y), following = points.T, points[_onward(loops, 1)]
    areas = np.abs(np.bincount(loops, x * following[:, 1] - y * following[:, 0])) / 2
    kept = (areas >= _SPECK_AREA)[loops] & (points != following).any(axis=1)
    points, loops = points[kept], np.unique(loops[kept], return_inverse=True)[1]
    for axis, half in enumerate(np.array(period) / 2):
        steps = points[_onward(loops, 1)] - points
        gaps = np.rint(points[:, axis] / half) * half - points[:, axis]
        (at,) = np.nonzero((gaps * steps[:, axis] > 0) & (np.abs(gaps) < np.abs(steps[:, axis])))
        crossings = points[at] + steps[at] * gaps[at, None] / steps[at, axis, None]
        points, loops = np.insert(points, at + 1, crossings, axis=0), np.insert(loops, at + 1, loops[at])
    return points, loops


def _tangents(points: Points, loops: Index, period: tuple[int, int]) -> tuple[Points, Points, Marks]:
    """The directions in which a curve would reach and leave each point, and the points where one must end."""
    before, after = _onward(loops, -1), _onward(loops, 1)
    earlier, later = points[before[before]], points[after[after]]
    behind, ahead, through = _unit(points - earlier), _unit(later - points), _unit(later - earlier)
    smooth = ((behind * ahead).sum(axis=1) > _CORNER)[:, None]
    # An upright or level edge stays exactly so.
    level_behind, level_ahead = (
        (points == points[before]) & (points == earlier),
        (points == points[after]) & (points == later),
    )
    level_behind, level_ahead = level_behind & level_behind[before[before]], level_ahead & level_ahead[after[after]]
    level = level_behind | level_ahead
    reach = _unit(np.where(np.where(smooth, level, level_behind), 0, np.where(smooth, through, behind)))
    leave = _unit(np.where(np.where(smooth, level, level_ahead), 0, np.where(smooth, through, ahead)))
    # Curves that end on the tile's edges and centre lines are the same in every tile, and after any half shift.
    fixed = level | (points % (np.array(period) / 2) == 0)
    knots = (fixed & ((points != points[before]) | (points != points[after]))).any(axis=1)
    knots |= (points % (np.array(period) / 2) == 0).all(axis=1)
    # Any other loop starts from the points furthest from its middle.
    sizes = np.bincount(loops)
    middles = np.stack([np.bincount(loops, column) / sizes for column in points.T], axis=1)
    radii = np.hypot(*(points - middles[loops]).T)
    furthest = radii >= np.maximum.reduceat(radii, np.cumsum(sizes) - sizes)[loops] - _TIE
    return reach, leave, knots | (furthest & (np.bincount(loops, knots) == 0)[loops])


def _fit(
    points: Vectors, curves: Index, leave: Vectors, reach: Vectors
) -> tuple[Vectors, Vectors, Float[np.ndarray, " _points"]]:
    """Schneider's least squares, for runs of points with given end directions: each curve's handles, and each error."""
    sizes = np.bincount(curves)
    last = np.cumsum(sizes) - 1
    first = last - sizes + 1
    walked = np.cumsum(np.rint(2**20 * np.abs(np.diff(points, prepend=0)))) / 2**20
    lengths = np.maximum(walked[last] - walked[first], 1e-9)
    t = (walked - walked[first][curves]) / lengths[curves]
    chord, offset = (points[last] - points[first])[curves], points - points[first][curves]
    out, back, turn = leave[curves], -reach[curves], -(leave * reach.conj()).real
    for again in (True, False):
        # With Bernstein's weights a and b for the two handles, these are the normal equations for their lengths.
        s = 1 - t
        a, b, rest = 3 * s * s * t, 3 * s * t * t, offset - t * t * (3 - 2 * t) * chord
        terms = a * a, a * b, b * b, a * (rest * out.conj()).real, b * (rest * back.conj()).real
        aa, ab, bb, ar, br = (np.add.reduceat(term, first) for term in terms)
        # A slight pull towards a third of the length settles a run of too few points.
        aa, ab, bb, ar, br = aa + 0.01, ab * turn, bb + 0.01, ar + lengths / 300, br + lengths / 300
        one, two = ((x / (aa * bb - ab * ab)).clip(0, lengths) for x in (ar * bb - br * ab, br * aa - ar * ab))
        p, q = (one * leave)[curves], (two * -reach)[curves]
        miss = rest - a * p - b * q
        if again:  # with each point matched to the place on the curve that is nearest to it
            speed = 3 * s * (s - 2 * t) * p + 3 * t * (2 * s - t) * q + 6 * s * t * chord
            t = (t + (miss * speed.conj()).real / (np.abs(speed) ** 2 + (lengths**2 / 50)[curves])).clip(0, 1)
    return one * leave, two * -reach, np.abs(miss)


class Curves(NamedTuple):
    """Each curve's four control points, in tenths of a sample, and whether it starts a loop."""

    controls: Float[np.ndarray, "_curves 4 2"]
    starts: Marks


def outlines(field: Float[np.ndarray, "_height _width"], corner: tuple[int, int], period: tuple[int, int]) -> Curves:
    """The outlines of a field whose top left corner is at (x, y), among tiles of (width, height). Holes run back."""
    points, loops = _contours(field, corner, period)
    if not len(points):
        return Curves(np.empty((0, 4, 2)), np.empty(0, bool))
    reach, leave, knots = _tangents(points, loops, period)
    # Each loop is turned to start at a knot, and to end with it again.
    sizes = np.bincount(loops)
    starts = np.cumsum(sizes) - sizes
    order = _onward(loops, (np.flatnonzero(knots)[np.searchsorted(np.flatnonzero(knots), starts)] - starts)[loops])
    order, loops = (np.insert(each, starts + sizes, each[starts]) for each in (order, loops))
    points, reach, leave = (each[order].view(complex)[:, 0] for each in (points, reach, leave))
    knots, handles = knots[order], np.zeros((len(points), 2), complex)
    unsettled = np.diff(loops, append=-1) == 0  # of the step after each point
    while unsettled.any():
        ends = np.flatnonzero(knots)
        first, last = ends[:-1][unsettled[ends[:-1]]], ends[1:][unsettled[ends[:-1]]]
        counts = last - first + 1
        curves, heads = np.repeat(np.arange(len(first)), counts), np.cumsum(counts) - counts
        index = np.arange(len(curves)) + (first - heads)[curves]
        handles[first, 0], handles[first, 1], errors = _fit(points[index], curves, leave[first], reach[last])
        worst = np.maximum.reduceat(errors, heads)[curves]
        knots[index[(worst > _TOLERANCE) & (errors >= worst - _TIE)]] = True
        steps = index < last[curves]
        unsettled[index[steps]] = worst[steps] > _TOLERANCE
    ends = np.flatnonzero(knots)
    within = loops[ends[:-1]] == loops[ends[1:]]
    first, last = ends[:-1][within], ends[1:][within]
    controls = np.stack(
        [points[first], points[first] + handles[first, 0], points[last] + handles[first, 1], points[last]]
    )
    tenths = np.rint(np.round(10 * controls[..., None].view(float), 4)).swapaxes(0, 1)
    return Curves(tenths, np.diff(loops[first], prepend=-1) != 0)


def _halved(curves: Curves, chosen: Marks) -> Curves:
    """The same outlines, with each chosen curve cut in two by de Casteljau's rule."""
    first_half = np.array([[8, 0, 0, 0], [4, 4, 0, 0], [2, 4, 2, 0], [1, 3, 3, 1]]) / 8
    controls, starts = (each.repeat(1 + chosen, axis=0) for each in curves)
    seconds = np.cumsum(1 + chosen)[chosen] - 1
    controls[seconds - 1] = first_half @ curves.controls[chosen]
    controls[seconds], starts[seconds] = first_half[::-1, ::-1] @ curves.controls[chosen], False
    return Curves(controls, starts)


def within(curves: Curves, size: Float[np.ndarray, "2"]) -> Curves:
    """The shapes cut to a rectangle from the origin: what lay outside it runs along its sides."""
    for _ in range(_HALVINGS):
        low, high = curves.controls.min(axis=1), curves.controls.max(axis=1)
        curves = _halved(curves, (((low < 0) & (high > 0)) | ((low < size) & (high > size))).any(axis=1))
    controls = np.rint(curves.controls.clip(0, size))
    loops, spans = np.cumsum(curves.starts) - 1, np.ptp(controls, axis=1)
    # A loop that lay wholly outside has been pressed flat, and so has many a curve.
    x, y = controls[..., 0], controls[..., 1]
    areas = np.bincount(loops, (x[:, :-1] * y[:, 1:] - x[:, 1:] * y[:, :-1]).sum(axis=1))
    kept = (areas != 0)[loops] & spans.any(axis=1)
    return Curves(controls[kept], np.diff(loops[kept], prepend=-1) != 0)
