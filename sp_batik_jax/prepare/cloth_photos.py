"""Cutting a repeat from a photo of cloth, whose repeats are bent, unevenly lit and only roughly alike."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import cutting, lattice, similarity, warping
from sp_batik_jax.prepare.cutting import UNIT_CORNERS, Corners, Cut
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.prepare.similarity import Vector
from sp_batik_jax.prepare.warping import Tracked

# How much worse a smaller repeat may match for not having been followed by the warp.
_UNTRACKED = 0.2
# Repeats that match no better than this are not repeats.
HOPELESS = 0.3


class Cloth(NamedTuple):
    """One reading of a photo as repeats."""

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
    repeats = warping.windows(tracked.view, tracked.steps)
    seen = repeats[0] != 0
    matches = []
    for first, second in ((np.s_[:-2], np.s_[2:]), (np.s_[:, :-2], np.s_[:, 2:])):
        shared = seen[first] & seen[second]
        enough = shared.mean(axis=(2, 3)) > 0.4
        here, there = (np.moveaxis(repeats, 0, 2)[part][enough] * shared[enough][:, None] for part in (first, second))
        scores = 2 * np.sum(here * there, axis=(1, 2, 3)) / np.sum(here**2 + there**2, axis=(1, 2, 3))
        matches.append(float(np.quantile(scores, 0.7)) if len(scores) else 0.0)
    return max(0.0, min(matches))


def _stripiness(tracked: Tracked) -> float:
    surface, steps = similarity.partial_mismatch(tracked.view)[0], tracked.steps
    rays = np.outer(np.linspace(0.05, 0.5, 16), np.exp(1j * np.linspace(0, np.pi, 90))).ravel()
    along = similarity.at(surface, np.stack([rays.real, rays.imag], axis=1) * steps[::-1]).reshape(16, -1)
    return float(np.clip(1 - along.max(axis=0).min(), 0, 0.99))


def _reread(image: Picture, tracked: Tracked, match: float) -> Tracked | None:
    """With the bends gone, a smaller repeat may show, or a difference between repeats that were taken for the same."""
    nodes, trust = tracked.warp.nodes[1:-1, 1:-1], tracked.trust
    distances = np.linalg.norm(nodes - np.average(nodes, (0, 1), trust), axis=2)
    start = np.unravel_index(np.argmin(distances / (trust + 0.01)), trust.shape)
    surface, overlap = similarity.partial_mismatch(tracked.view)
    for slack, sign in ((_UNTRACKED, -1), (0.0, -1), (0.0, 1)):
        shifts = lattice.best_shifts(surface, overlap, slack)
        if shifts is not None and sign * math.log(lattice.area(steps := shifts / tracked.steps[::-1])) > 0.3:
            other = warping.track(image, lattice.shortest(steps @ tracked.warp.slopes()[start]), nodes[start])
            if other and other.whole.any() and 1 - _neighbours_match(other) <= min(lattice.as_good_as(1 - match), 0.5):
                return other
    return None


def _read(image: Picture, basis: Basis, start: Vector) -> Cloth:
    tracked = warping.track(image, basis, start)
    if tracked is not None and (match := _neighbours_match(tracked)) > HOPELESS:
        tracked = _reread(image, tracked, match) or tracked
    if tracked is None or not tracked.whole.any():
        return Cloth(basis)
    nodes, trust, slopes = tracked.warp.nodes[1:-1, 1:-1], tracked.trust, tracked.warp.slopes()
    at, extent = warping.places(nodes.shape), np.array(image.shape[1::-1])
    fitted = at.reshape(-1, 2), nodes.reshape(-1, 2), trust.ravel()
    flat = warping.Warp(warping.projected(warping.homography(*fitted), warping.places(tracked.warp.nodes.shape) - 0.5))
    bends = np.linalg.norm(np.linalg.solve(flat.slopes(), slopes - flat.slopes()), axis=(2, 3))
    worth = np.where(tracked.whole, tracked.matches - 0.3 * bends + 0.03 * tracked.roomy, -np.inf)
    row, column = np.unravel_index(worth.argmax(), worth.shape)
    return Cloth(
        warping.square_on(*fitted, extent.astype(float)),
        tracked,
        (int(row), int(column)),
        _neighbours_match(tracked),
        _stripiness(tracked),
        float(np.average(bends, weights=trust)),
    )


def readings(image: Picture) -> Iterator[Cloth]:
    """One for each part of the image that seems to repeat, the likeliest first."""
    tried: list[tuple[Basis, Vector]] = []
    for basis, start in lattice.rough(image):
        if not any(np.array_equal(start, earlier) and lattice.are_same(basis, other) for other, earlier in tried):
            tried.append((basis, start))
            yield _read(image, basis, start)


def _layout(basis: Basis, size: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """A repeat's shape in pixels, and the margins by which it is lapped."""
    height, width = cutting.shape_for(basis, size)
    return (height, width), (round(height * cutting.OVERLAP), round(width * cutting.OVERLAP))


def cut(image: Picture, cloth: Cloth, size: int) -> Cut:
    """One real repeat, straightened, mended from the others and joined up."""
    assert cloth.tracked is not None
    warp, matches = cloth.tracked.warp, cloth.tracked.matches
    shape, margins = _layout(warp.slopes()[cloth.node], size)
    vs, us = (cutting.centres(count, margin) + 0.5 for count, margin in zip(shape, margins, strict=True))
    same_phase = [node for node in np.argwhere(matches > 0).tolist() if not np.any(np.subtract(node, cloth.node) % 2)]
    ranked = sorted(map(tuple, same_phase), key=lambda node: (node != cloth.node, -matches[node]))
    grids = [warp.grid(us + column / 2, vs + row / 2) for row, column in ranked[: cutting.MOST_COPIES] or [cloth.node]]
    corners = warp.nodes[cloth.node[0] :: 2, cloth.node[1] :: 2][:2, :2].reshape(4, 2)
    return Cut(cutting.joined(cutting.mended(image, grids), margins), corners, cloth.match)


def between_corners(image: Picture, corners: Corners, size: int) -> tuple[Cut, Basis]:
    """The repeat that has these corners, and its basis. It is joined up each way that the image shows past it."""
    extent, trust = np.array(image.shape[1::-1], float), np.ones(4)
    view = warping.homography(UNIT_CORNERS, corners, trust)
    shape, margins = _layout(cutting.sides(corners), size)
    for axis in (0, 1):
        grid = warping.projected(view, cutting.spots(shape, (margins[0] * (axis == 0), margins[1] * (axis == 1))))
        if np.mean((grid < 0) | (grid > extent)) > 0.02:
            margins = margins[0] * (axis != 0), margins[1] * (axis != 1)
    pixels = cutting.sample(image, warping.projected(view, cutting.spots(shape, margins)))
    pixels = cutting.joined(pixels.astype(np.float32), margins)
    match = similarity.match(image, cutting.sides(corners))
    return Cut(pixels, corners, match), warping.square_on(UNIT_CORNERS, corners, trust, extent)
