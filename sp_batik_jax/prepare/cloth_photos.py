"""Cutting a repeat from a photo of cloth, whose repeats are bent, unevenly lit and only roughly alike."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import cutting, lattice, similarity, warping
from sp_batik_jax.prepare.cutting import UNIT_CORNERS, Corners, Cut, Grid
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.prepare.similarity import Vector
from sp_batik_jax.prepare.warping import INNER, Tracked

# Repeats that match no better than this are not repeats.
HOPELESS = 0.3
_LEAST_SHARED = 0.4  # of two neighbours, in sight in both
_GOOD_QUANTILE = 0.7  # of the pairs of neighbours, since some lie on a fold or a mark
# Stripes are sought in these directions, over shifts of these lengths in repeats.
_DIRECTIONS = np.linspace(0, np.pi, 90)
_DISTANCES = np.linspace(0.05, 0.5, 16)
_MOST_STRIPES = 0.99

# How much worse a smaller repeat may match for not having been followed by the warp.
_UNTRACKED = 0.2
_SMALLER, _LARGER = -1, 1
_OTHER_AREA = 0.3  # the logarithm of the least ratio between the areas of different repeats
_WORST_REREAD = 0.5  # one less the correlation
_LEAST_TRUST = 0.01
# What a repeat's bend costs it, and room about it gains it, in correlation.
_BEND_COST = 0.3
_ROOM_WORTH = 0.03

_OVERLAP = 1 / 8  # of a repeat, at each end
_MOST_COPIES = 7
_MOST_OUTSIDE = 0.02  # of a lapped cut's coordinates


class Reading(NamedTuple):
    """One way to see a photo as repeats."""

    basis: Basis
    """The repeat as it would look from straight above."""
    tracked: Tracked | None = None
    """None if no whole repeat is in view."""
    node: tuple[int, int] = (0, 0)
    """The inner node whose repeat is best to cut."""
    match: float = 0.0
    stripes: float = 0.0
    """The correlation that every shift in some one direction keeps: text or planks match so well without repeating."""
    bend: float = 0.0
    """By what share the warp stretches a typical repeat, beyond what perspective explains."""


def _neighbours_match(tracked: Tracked) -> float:
    """The correlation of a good ordinary repeat with the next one, in the worse of the two directions."""
    repeats = np.moveaxis(warping.windows(tracked.view, tracked.steps), 0, 2)
    matches = []
    for lines in (repeats, repeats.swapaxes(0, 1)):
        pairs = lines[:-2], lines[2:]  # nodes are half a repeat apart
        shared = np.logical_and(*(each[:, :, :1] for each in pairs))
        enough = shared.mean(axis=(2, 3, 4)) > _LEAST_SHARED
        here, there = (each[enough] * shared[enough] for each in pairs)
        scores = 2 * np.sum(here * there, axis=(1, 2, 3)) / np.sum(here**2 + there**2, axis=(1, 2, 3))
        matches.append(float(np.quantile(scores, _GOOD_QUANTILE)) if len(scores) else 0.0)
    return max(0.0, min(matches))


def _stripiness(tracked: Tracked) -> float:
    surface, _ = similarity.partial_mismatch(tracked.view)
    rays = np.multiply.outer(_DISTANCES, np.c_[np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)])
    along_stripes = similarity.worst_along(surface, rays * tracked.steps[::-1]).min()
    return np.clip(1 - along_stripes, 0, _MOST_STRIPES)


def _reread(image: Picture, tracked: Tracked, match: float) -> Tracked | None:
    """With the bends gone, a smaller repeat may show, or a difference between repeats that were taken for the same."""
    nodes, trust = tracked.warp.nodes[INNER], tracked.trust
    distances = np.linalg.norm(nodes - np.average(nodes, (0, 1), trust), axis=2)
    start = np.unravel_index(np.argmin(distances / (trust + _LEAST_TRUST)), trust.shape)
    surface, overlap = similarity.partial_mismatch(tracked.view)
    worst = min(lattice.as_good_as(1 - match), _WORST_REREAD)
    for slack, sought in ((_UNTRACKED, _SMALLER), (0.0, _SMALLER), (0.0, _LARGER)):
        shifts = lattice.best_shifts(surface, overlap, slack)
        if shifts is not None and sought * math.log(lattice.area(steps := shifts / tracked.steps[::-1])) > _OTHER_AREA:
            other = warping.track(image, lattice.shortest(steps @ tracked.warp.slopes()[start]), nodes[start])
            if other and other.whole.any() and 1 - _neighbours_match(other) <= worst:
                return other
    return None


def _read(image: Picture, basis: Basis, start: Vector) -> Reading:
    tracked = warping.track(image, basis, start)
    if tracked and (match := _neighbours_match(tracked)) > HOPELESS:
        tracked = _reread(image, tracked, match) or tracked
    if not tracked or not tracked.whole.any():
        return Reading(basis)
    warp, trust = tracked.warp, tracked.trust
    places = warping.places(warp.nodes.shape) - 0.5  # from the first inner node
    fitted = places[INNER].reshape(-1, 2), warp.nodes[INNER].reshape(-1, 2), trust.ravel()
    # A bend is what the warp does to a repeat, and the nearest view of a flat cloth doesn't.
    flat = warping.Warp(warping.projected(warping.homography(*fitted), places)).slopes()
    bends = np.linalg.norm(np.linalg.solve(flat, warp.slopes() - flat), axis=(2, 3))
    worth = np.where(tracked.whole, tracked.matches - _BEND_COST * bends + _ROOM_WORTH * tracked.roomy, -np.inf)
    return Reading(
        warping.square_on(image, *fitted),
        tracked,
        divmod(int(worth.argmax()), worth.shape[1]),
        _neighbours_match(tracked),
        _stripiness(tracked),
        np.average(bends, weights=trust),
    )


def readings(image: Picture) -> Iterator[Reading]:
    """One for each part of the image that seems to repeat, the likeliest first."""
    tried: list[tuple[Basis, Vector]] = []
    for basis, start in lattice.rough(image):
        if not any(np.array_equal(start, earlier) and lattice.are_same(basis, other) for other, earlier in tried):
            tried.append((basis, start))
            yield _read(image, basis, start)


def _layout(basis: Basis, size: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """A repeat's shape in pixels, and the margins by which it is lapped."""
    shape = height, width = cutting.shape_for(basis, size)
    return shape, (round(height * _OVERLAP), round(width * _OVERLAP))


def cut(image: Picture, reading: Reading, size: int) -> Cut:
    """One real repeat, straightened, mended from the others and joined up."""
    assert reading.tracked
    warp, matches, best = reading.tracked.warp, reading.tracked.matches, reading.node
    shape, margins = _layout(warp.slopes()[best], size)
    vs, us = (centres + 0.5 for centres in map(cutting.centres, shape, margins))
    same_phase = [tuple(node) for node in np.argwhere(matches > 0) if not np.any((node - best) % 2)]
    ranked = sorted(same_phase, key=lambda node: (node != best, -matches[node])) or [best]
    grids = [warp.grid(us + column / 2, vs + row / 2) for row, column in ranked[:_MOST_COPIES]]
    top, left = best  # an inner node's index is that of its repeat's top left corner among all the nodes
    corners = warp.nodes[top::2, left::2][:2, :2].reshape(4, 2)
    return Cut(cutting.joined(cutting.mended(image, grids), margins), corners, reading.match)


def between_corners(image: Picture, corners: Corners, size: int) -> tuple[Cut, Basis]:
    """The repeat that has these corners, and its basis. It is joined up each way that the image shows past it."""
    fitted, sides = (UNIT_CORNERS, corners, np.ones(4)), cutting.sides(corners)
    view = warping.homography(*fitted)
    shape, (down, across) = _layout(sides, size)

    def grid(*margins: int) -> Grid:
        return warping.projected(view, cutting.spots(shape, margins))

    def is_shown(points: Grid) -> bool:
        return bool(np.mean((points < 0) | (points > similarity.extent_of(image))) <= _MOST_OUTSIDE)

    margins = down * is_shown(grid(down, 0)), across * is_shown(grid(0, across))
    pixels = cutting.joined(cutting.sample(image, grid(*margins)).astype(np.float32), margins)
    return Cut(pixels, corners, similarity.match(image, sides)), warping.square_on(image, *fitted)
