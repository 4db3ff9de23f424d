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
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.prepare.similarity import Planes, Points, Vector

_SAMPLES = 36  # along a repeat, for matching
_REACH = 3.5  # repeats each way from where the search starts
_STAGES = (1.2, 1.8, 2.6, 3.6, math.inf, math.inf)
_STIFFNESS = 0.03
_PLAY = 0.22  # of a repeat: how far a match is expected from where the warp puts it
_FOCAL_LENGTH = 0.9  # of a photo's diagonal: between a phone's main lens and a crop of it


class Warp(NamedTuple):
    """Where nodes half a repeat apart lie in the image. The first is at (0, 0) on the cloth."""

    nodes: Float[np.ndarray, "rows columns 2"]

    def grid(self, us: Float[np.ndarray, " _"], vs: Float[np.ndarray, " _"]) -> Float[np.ndarray, "_ _ 2"]:
        """The image's points at each v, down the rows, and each u."""
        points = self.nodes
        for axis, places in enumerate((vs, us)):
            points = interpolate.make_interp_spline(np.arange(points.shape[axis]) / 2, points, 2, axis=axis)(places)
        return points

    def slopes(self) -> Float[np.ndarray, "_ _ 2 2"]:
        """The basis in the image at each inner node."""
        return np.stack(np.gradient(self.nodes, 0.5, axis=(1, 0)), axis=2)[1:-1, 1:-1]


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
        return self.matches.clip(0) ** 4 + 1e-9


def places(shape: tuple[int, ...]) -> Float[np.ndarray, "rows columns 2"]:
    return np.indices(shape[:2])[::-1].transpose(1, 2, 0) / 2


def windows(view: Float[np.ndarray, "_ _ _"], steps: tuple[int, int]) -> Float[np.ndarray, "_ rows columns _ _"]:
    """The repeat about each inner node."""
    return np.lib.stride_tricks.sliding_window_view(view, steps, axis=(1, 2))[:, :: steps[0] // 2, :: steps[1] // 2]


def _view(planes: Planes, warp: Warp, steps: tuple[int, int]) -> tuple[Planes, Float[np.ndarray, "1 _ _"]]:
    vs, us = ((np.arange((count - 1) * n // 2) + 0.5) / n for count, n in zip(warp.nodes.shape, steps, strict=False))
    points = warp.grid(us, vs)
    x, y = points.transpose(2, 0, 1)
    inside = (x > 0) & (y > 0) & (x < planes.shape[2]) & (y < planes.shape[1])
    where = points[inside].T[::-1] - 0.5
    view = np.zeros((3, *inside.shape), np.float32)
    view[:, inside] = [ndimage.map_coordinates(plane, where, order=1, mode="nearest") for plane in planes]
    return view, inside[None].astype(np.float32)


def _offsets(
    repeats: Float[np.ndarray, "3 n _ _"],
    seen: Float[np.ndarray, "1 n _ _"],
    at: Float[np.ndarray, "n 2"],
    trust: Float[np.ndarray, " n"],
) -> tuple[Float[np.ndarray, "n 2"], Float[np.ndarray, " n"]]:
    """How far each repeat's pattern lies from where the others have it, in repeats, and how well it then matches."""
    count, height, width = seen.shape[1:]
    both = np.concatenate([repeats, seen])
    phases = [
        (np.all(at % 1 == (u / 2, v / 2), axis=1), (v * height // 2, u * width // 2)) for v, u in np.ndindex(2, 2)
    ]
    for chosen, shift in phases:
        both[:, chosen] = np.roll(both[:, chosen], shift, (2, 3))
    # The windows overlap, so that each pixel is in four of them. All four are left out of a repeat's own template.
    own = 4 * both * trust.astype(np.float32)[:, None, None]
    total = own.sum(axis=1, keepdims=True) / 4
    others = (total[:3] - own[:3]) / (np.maximum(total[3:] - own[3:], 0) + 0.05 * total[3].max() + 1e-6)
    products = fft.irfft2((fft.rfft2(both[:3]) * fft.rfft2(others).conj()).sum(axis=0))
    energies = np.einsum("cnyx,cnyx->n", both[:3], both[:3]) * np.einsum("cnyx,nyx->n", others**2, both[3])
    scores = products / np.sqrt(energies + 1e-3)[:, None, None]
    distances = np.hypot(fft.fftfreq(height)[:, None], fft.fftfreq(width))
    y, x = np.divmod((scores * np.exp(-((distances / _PLAY) ** 2) / 2)).reshape(count, -1).argmax(axis=1), width)
    each, around = np.arange(count), np.arange(-1, 2)[:, None]
    left, middle, right = np.stack([scores[each, y, (x + around) % width], scores[each, (y + around) % height, x]], 2)
    fine = np.clip((left - right) / np.minimum(2 * (left - 2 * middle + right), -1e-6), -1, 1)
    offsets = ((np.stack([x, y], axis=1) + fine) / (width, height) + 0.5) % 1 - 0.5
    # The others move too, so a repeat that is a large part of the whole goes only part of the way.
    return offsets * (1 - np.minimum(4 * trust / trust.sum(), 0.5))[:, None], middle[:, 0]


def _smooth(at: Points, points: Points, trust: Float[np.ndarray, " _"], wanted: Points, side: float) -> Points:
    """A thin-plate spline through the points, which passes by those that disagree with their neighbours."""
    spline = interpolate.RBFInterpolator(at, points, smoothing=10 * _STIFFNESS / trust)
    trust = trust / (1 + np.sum((spline(at) - points) ** 2, axis=1) / (0.05 * side) ** 2)
    return interpolate.RBFInterpolator(at, points, smoothing=_STIFFNESS / trust)(wanted)


def track(image: Picture, basis: Basis, start: Vector) -> Tracked | None:
    """Grows the warp outward from `start`, about which the cloth repeats by `basis`. None if too little is in view."""
    extent, lengths = np.array(image.shape[1::-1]), lattice.lengths(basis)
    side = math.sqrt(lattice.area(basis))
    edges = (np.array(list(np.ndindex(2, 2))) * extent - start) @ np.linalg.inv(basis)
    reach = _REACH * np.minimum(np.sqrt(lengths.max() / lengths), 2)
    first, last = np.floor(2 * np.maximum(edges.min(0), -reach)), np.ceil(2 * np.minimum(edges.max(0), reach))
    cloth = places(tuple((last - first + 1).astype(int)[::-1].tolist()))
    flat = (cloth + first / 2) @ basis
    if min(cloth.shape[:2]) < 5:
        return None
    low, high = (np.clip(start + 1.3 * end(flat, axis=(0, 1)), 0, extent).astype(int) for end in (np.min, np.max))
    part = image[low[1] : high[1], low[0] : high[0]]
    planes, scale = similarity.reduced(part, round(math.sqrt(np.prod(high - low)) * _SAMPLES / side))
    planes = similarity.evenly_lit(similarity.blurred(planes, 0.8), side / scale[0] / 2)
    across, down = (2 * np.clip(lengths / scale[0] / 2, 6, _SAMPLES).astype(int)).tolist()
    steps, nodes = (down, across), (start + flat - low) / scale

    inner = cloth[1:-1, 1:-1]
    distances = np.linalg.norm(((inner + first / 2) * _REACH / reach), axis=2)
    trust = np.ones(distances.shape)
    for stage, radius in enumerate([*_STAGES, math.inf]):
        view, inside = _view(planes, Warp(nodes), steps)
        seen = windows(inside, steps)
        shares = seen[0].mean(axis=(2, 3))
        used = (shares > 0.45) & (distances <= radius)
        if used.sum() < 5 or np.linalg.matrix_rank(inner[used] - inner[used][0]) < 2:
            return None
        offsets, scores = _offsets(windows(view, steps)[:, used], seen[:, used], inner[used], trust[used])
        if stage == len(_STAGES):
            break
        trust[:] = 0.3
        trust[used] = np.clip(scores / (np.quantile(scores, 0.8) + 1e-6), 0.1, 1) ** 4
        moved = nodes[1:-1, 1:-1][used] + np.einsum("ni,nij->nj", offsets, Warp(nodes).slopes()[used])
        at, wanted = (each @ basis / side for each in (inner[used], cloth.reshape(-1, 2)))
        nodes = _smooth(at, moved, trust[used] * shares[used] ** 2, wanted, side / scale[0]).reshape(nodes.shape)
    matches = np.zeros(used.shape)
    matches[used] = scores
    return Tracked(
        Warp(nodes * scale + low),
        view,
        steps,
        matches,
        shares > 0.98,
        ndimage.uniform_filter(shares, 3, mode="constant"),
    )


def homography(at: Points, points: Points, trust: Float[np.ndarray, " _"]) -> Float[np.ndarray, "3 3"]:
    """The perspective view that takes places nearest to their points."""
    ones, zeros = np.c_[at, np.ones(len(at))], np.zeros((len(at), 3))
    terms = np.r_[np.c_[ones, zeros, -at * points[:, :1]], np.c_[zeros, ones, -at * points[:, 1:]]]
    weights = np.tile(trust, 2)
    return np.r_[np.linalg.lstsq(terms * weights[:, None], points.T.ravel() * weights)[0], 1].reshape(3, 3)


def projected(view: Float[np.ndarray, "3 3"], at: Points) -> Points:
    rays = at @ view[:, :2].T + view[:, 2]
    return rays[..., :2] / rays[..., 2:]


def square_on(at: Points, points: Points, trust: Float[np.ndarray, " _"], extent: Vector) -> Basis:
    """The basis as a camera would have seen it from straight above the cloth, without being turned."""
    focal_length = _FOCAL_LENGTH * float(np.hypot(*extent))
    rays = homography(at - np.average(at, 0, trust), (points - extent / 2) / focal_length, trust)
    normal = np.cross(rays[:, 0], rays[:, 1])
    normal *= math.copysign(1 / float(np.linalg.norm(normal)), normal[2])
    # The least rotation that brings the cloth's normal to the camera's axis.
    return (rays[:2, :2] - np.outer(normal[:2], rays[2, :2]) / (1 + normal[2])).T * focal_length
