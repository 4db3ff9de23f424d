"""Following a lattice across a photo: one smooth warp, fitted to the repeats, that undoes perspective and drape.

A place on the cloth is (u, v), in repeats along the basis's two vectors.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import fft, interpolate, ndimage

from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import lattice, similarity
from sp_batik_jax.prepare.cutting import UNIT_CORNERS, Grid
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.prepare.similarity import Planes, Points, Vector

Trust = Float[np.ndarray, " _points"]
"""Each point's weight in a fit."""

INNER = np.s_[1:-1, 1:-1]  # the nodes that have a whole repeat of the warp about them
_SAMPLES = 36  # along a repeat, for matching
_FEWEST_SAMPLES = 6  # along half a repeat
_BLUR = 0.8  # samples
_REACH = 3.5  # repeats each way from where the search starts
_LONGEST_REACH = 2  # times that, along a thin repeat's short side
_ROOM_TO_BEND = 1.3  # times the reach: the part of the image that is read
# The radius in repeats that each stage fits. A last pass only measures.
_STAGES = (1.2, 1.8, 2.6, 3.6, math.inf, math.inf)
_FEWEST_ALONG = 5  # nodes: two repeats
_FEWEST_USED = 5
# The share of a repeat that is in sight: to be used, and to count as whole.
_MOSTLY_SEEN = 0.45
_WHOLLY_SEEN = 0.98

_TRUST_POWER = 4  # of a correlation, so that a poor match counts for very little
_GOOD_QUANTILE = 0.8  # a repeat that matches as well as this one is fully trusted
_LEAST_MATCH = 0.1  # as a share of that
_UNTRIED_TRUST = 0.3
_LEAST_COVER = 0.05  # of the most, so that the template fades where few repeats show it
_PLAY = 0.22  # of a repeat: how far a match is expected from where the warp puts it
_MOST_HELD_BACK = 0.5  # of a move
_STIFFNESS = 0.03
_TRIAL_STIFFNESS = 10 * _STIFFNESS
_DISAGREEMENT = 0.05  # of a repeat, which halves a point's trust
_FOCAL_LENGTH = 0.9  # of a photo's diagonal: between a phone's main lens and a crop of it


class Warp(NamedTuple):
    """Where nodes half a repeat apart lie in the image. The first is at (0, 0) on the cloth."""

    nodes: Float[np.ndarray, "rows columns 2"]

    def grid(self, us: Float[np.ndarray, " us"], vs: Float[np.ndarray, " vs"]) -> Float[np.ndarray, "vs us 2"]:
        """The image's points at each v, down the rows, and each u."""
        points = self.nodes
        for axis, places in enumerate((vs, us)):
            points = interpolate.make_interp_spline(np.arange(points.shape[axis]) / 2, points, 2, axis=axis)(places)
        return points

    def slopes(self) -> Float[np.ndarray, "_rows _columns 2 2"]:
        """The basis in the image at each inner node."""
        return np.stack(np.gradient(self.nodes, 0.5, axis=(1, 0)), axis=2)[INNER]


class Tracked(NamedTuple):
    """A warp, and the cloth as it shows it. The arrays of nodes leave out the warp's outermost ones."""

    warp: Warp
    view: Planes
    """The evenly lit cloth in (u, v), and 0 where it is out of sight."""
    steps: tuple[int, int]
    """The view's samples to a repeat, down and across."""
    matches: Float[np.ndarray, "rows columns"]
    """The correlation of the repeat about each node with the mean of the others; 0 if it is mostly out of sight."""
    whole: Bool[np.ndarray, "rows columns"]
    """Which of those repeats are wholly in sight."""
    roomy: Float[np.ndarray, "rows columns"]
    """How much of each one's surroundings is."""

    @property
    def trust(self) -> Float[np.ndarray, "rows columns"]:
        """Each node's weight in a fit, which is never quite nothing."""
        return self.matches.clip(0) ** _TRUST_POWER + 1e-9


def places(shape: tuple[int, ...]) -> Grid:
    """The (u, v) of each node in an array of this shape."""
    return np.indices(shape[:2])[::-1].transpose(1, 2, 0) / 2


def windows(
    view: Float[np.ndarray, "planes _down _across"], steps: tuple[int, int]
) -> Float[np.ndarray, "planes _rows _columns _height _width"]:
    """The repeat about each inner node."""
    return np.lib.stride_tricks.sliding_window_view(view, steps, axis=(1, 2))[:, :: steps[0] // 2, :: steps[1] // 2]


def _view(planes: Planes, warp: Warp, steps: tuple[int, int]) -> Float[np.ndarray, "4 _down _across"]:
    """The cloth's three colours in (u, v), and a fourth plane of ones. All are 0 where it is out of sight."""
    vs, us = ((np.arange((count - 1) * n // 2) + 0.5) / n for count, n in zip(warp.nodes.shape, steps, strict=False))
    points = warp.grid(us, vs)
    inside = similarity.in_sight(planes[0], points)
    view = np.zeros((4, *inside.shape), np.float32)
    view[:3, inside], view[3] = similarity.bilinear(planes, points[inside] - 0.5), inside
    return view


def _correlations(
    repeats: Float[np.ndarray, "4 n height width"], trust: Float[np.ndarray, " n"]
) -> Float[np.ndarray, "n height width"]:
    """Each repeat's with the trusted mean of the others, at every shift round it."""
    weighted = repeats * trust.astype(np.float32)[:, None, None]
    total = weighted.sum(axis=1, keepdims=True)
    # The windows overlap, so that each pixel is in four of them. All four are left out of a repeat's own template.
    rest = total - 4 * weighted
    template = rest[:3] / (rest[3].clip(0) + _LEAST_COVER * total[3].max() + 1e-6)
    colours, seen = repeats[:3], repeats[3]
    products = fft.irfft2(np.sum(fft.rfft2(colours) * fft.rfft2(template).conj(), axis=0))
    energies = np.einsum("cnyx,cnyx->n", colours, colours) * np.einsum("cnyx,nyx->n", template**2, seen)
    return products / np.sqrt(energies + 1e-3)[:, None, None]


def _offsets(
    repeats: Float[np.ndarray, "4 n _height _width"], at: Float[np.ndarray, "n 2"], trust: Float[np.ndarray, " n"]
) -> tuple[Float[np.ndarray, "n 2"], Float[np.ndarray, " n"]]:
    """How far each repeat's pattern lies from where the others have it, in repeats, and how well it then matches."""
    count, height, width = repeats.shape[1:]
    for axis, places in zip((3, 2), at.T, strict=True):  # every other node is half a repeat out of phase
        odd = places % 1 > 0
        repeats[:, odd] = np.roll(repeats[:, odd], repeats.shape[axis] // 2, axis)
    scores = _correlations(repeats, trust)
    distances = np.hypot(fft.fftfreq(height)[:, None], fft.fftfreq(width))
    expected = np.exp(-((distances / _PLAY) ** 2) / 2)
    y, x = np.divmod((scores * expected).reshape(count, -1).argmax(axis=1), width)

    # The top of a parabola through the best score and its neighbours, along x and along y.
    each, around = np.arange(count), np.arange(-1, 2)[:, None]
    before, best, after = np.dstack([scores[each, y, (x + around) % width], scores[each, (y + around) % height, x]])
    curvature = before - 2 * best + after
    fine = np.clip((before - after) / np.minimum(2 * curvature, -1e-6), -1, 1)
    offsets = ((np.c_[x, y] + fine) / (width, height) + 0.5) % 1 - 0.5
    # The others move too, so a repeat that is a large part of the whole goes only part of the way.
    held_back = np.minimum(4 * trust / trust.sum(), _MOST_HELD_BACK)
    return offsets * (1 - held_back)[:, None], best[:, 0]


def _smooth(at: Points, points: Points, trust: Trust, wanted: Points, side: float) -> Points:
    """A thin-plate spline through the points, which passes by those that disagree with their neighbours."""
    trial = interpolate.RBFInterpolator(at, points, smoothing=_TRIAL_STIFFNESS / trust)
    disagreement = similarity.lengths(trial(at) - points) / (_DISAGREEMENT * side)
    return interpolate.RBFInterpolator(at, points, smoothing=_STIFFNESS * (1 + disagreement**2) / trust)(wanted)


def track(image: Picture, basis: Basis, start: Vector) -> Tracked | None:
    """Grows the warp outward from `start`, about which the cloth repeats by `basis`. None if too little is in view."""
    extent, lengths = similarity.extent_of(image), similarity.lengths(basis)
    side = math.sqrt(lattice.area(basis))
    reach = _REACH * np.minimum(np.sqrt(lengths.max() / lengths), _LONGEST_REACH)
    # Nodes cover the image's corners, as far as the reach allows. Their places are counted from the start.
    corners = (((UNIT_CORNERS + 0.5) * extent - start) @ np.linalg.inv(basis)).clip(-reach, reach)
    first, last = np.floor(2 * corners.min(axis=0)), np.ceil(2 * corners.max(axis=0))
    columns, rows = (last - first + 1).astype(int).tolist()
    if min(rows, columns) < _FEWEST_ALONG:
        return None
    cloth = places((rows, columns))
    from_start = cloth + first / 2
    flat = from_start @ basis

    span = np.array([flat.min(axis=(0, 1)), flat.max(axis=(0, 1))])
    low, high = np.clip(start + _ROOM_TO_BEND * span, 0, extent).astype(int)
    samples = round(math.sqrt(np.prod(high - low)) * _SAMPLES / side)
    planes, scale = similarity.reduced(similarity.cropped(image, low, high), samples)
    reduced_side = side / scale[0]
    planes = similarity.evenly_lit(similarity.blurred(planes, _BLUR), reduced_side / 2)
    across, down = (2 * np.clip(lengths / scale[0] / 2, _FEWEST_SAMPLES, _SAMPLES).astype(int)).tolist()
    steps, warp = (down, across), Warp((start + flat - low) / scale)

    distances = np.linalg.norm(from_start[INNER] * _REACH / reach, axis=2)
    trust = np.ones_like(distances)
    for stage, radius in enumerate([*_STAGES, math.inf]):
        view = _view(planes, warp, steps)
        repeats = windows(view, steps)
        shares = repeats[3].mean(axis=(2, 3))
        used = (shares > _MOSTLY_SEEN) & (distances <= radius)
        at = cloth[INNER][used]
        if len(at) < _FEWEST_USED or np.linalg.matrix_rank(at - at[0]) < 2:
            return None
        offsets, scores = _offsets(repeats[:, used], at, trust[used])
        if stage == len(_STAGES):
            break
        good = np.quantile(scores, _GOOD_QUANTILE) + 1e-6
        trust[:] = _UNTRIED_TRUST
        trust[used] = np.clip(scores / good, _LEAST_MATCH, 1) ** _TRUST_POWER
        moved = warp.nodes[INNER][used] + np.einsum("ni,nij->nj", offsets, warp.slopes()[used])
        # The spline is stiff in the cloth's true proportions, whatever the shape of its cell.
        known, wanted = (each @ basis / side for each in (at, cloth.reshape(-1, 2)))
        warp = Warp(_smooth(known, moved, trust[used] * shares[used] ** 2, wanted, reduced_side).reshape(cloth.shape))
    matches = np.zeros_like(distances)
    matches[used] = scores
    roomy = ndimage.uniform_filter(shares, 3, mode="constant")
    return Tracked(Warp(warp.nodes * scale + low), view[:3], steps, matches, shares > _WHOLLY_SEEN, roomy)


def homography(at: Points, points: Points, trust: Trust) -> Float[np.ndarray, "3 3"]:
    """The perspective view that takes places nearest to their points."""
    # x·(gu + hv + 1) = au + bv + c, and y·(gu + hv + 1) = du + ev + f, are linear in a to h.
    affine = np.kron(np.eye(2), np.c_[at, np.ones(len(at))])
    targets, weights = points.T.reshape(-1, 1), np.tile(trust, 2)[:, None]
    terms = np.c_[affine, -np.r_[at, at] * targets]
    return np.append(np.linalg.lstsq(terms * weights, targets * weights)[0], 1).reshape(3, 3)


def projected(view: Float[np.ndarray, "3 3"], at: Points) -> Points:
    """The points at which a `homography` shows places."""
    rays = at @ view[:, :2].T + view[:, 2]
    return rays[..., :2] / rays[..., 2:]


def square_on(image: Picture, at: Points, points: Points, trust: Trust) -> Basis:
    """The basis as a camera would have seen it from straight above the cloth, without being turned."""
    extent = similarity.extent_of(image)
    focal_length = _FOCAL_LENGTH * np.hypot(*extent)
    rays = homography(at - np.average(at, 0, trust), (points - extent / 2) / focal_length, trust)
    sides = rays.T[:2]  # of a repeat, in the camera's space
    normal = np.cross(*sides)
    normal /= math.copysign(np.linalg.norm(normal), normal[2])
    # The least rotation that brings the cloth's normal to the camera's axis.
    return (sides[:, :2] - np.outer(sides[:, 2], normal[:2]) / (1 + normal[2])) * focal_length
