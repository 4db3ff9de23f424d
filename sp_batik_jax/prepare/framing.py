"""Images that are one tile: a seamless file, or a photo of a symmetric tile, perhaps off-centre on a backdrop."""

import numpy as np
from jaxtyping import Float
from scipy import fft, ndimage, optimize

from sp_batik_jax import images, symmetry
from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import cutting, similarity
from sp_batik_jax.prepare.cutting import UNIT_CORNERS, Corners, Cut
from sp_batik_jax.prepare.similarity import Planes, Vector
from sp_batik_jax.symmetry import detection, seams

_SIDE = 128
_HALF_TURN_NEEDED = 0.3
# The ways a photo bends a square, as moves of its corners: two shifts, a turn, two shears and two tilts. Scale is left
# out, since symmetry says nothing about it.
_X, _Y = UNIT_CORNERS.T
_BENDS = np.array(
    [(_X**0, 0 * _X), (0 * _X, _X**0), (-_Y, _X), (_X, -_Y), (_Y, _X), (2 * _X * _Y, 0 * _X), (0 * _X, 2 * _X * _Y)]
).transpose(1, 2, 0)


def edges_meet(image: Picture) -> bool:
    """Whether the pattern visibly runs on across the edges. Blank edges and noise meet too, but prove nothing."""
    if seams.seam(image) > max(seams.LIMIT, 0.08 * image[::8, ::8].std()):
        return False
    for lines in (image, image.swapaxes(0, 1)):
        last, first = lines[[-1, 0]].astype(np.float32)
        variance = float(first.var(axis=0).mean())
        if variance > 25 and np.mean((first - last) ** 2) < 0.7 * variance:
            return True
    return False


def has_many_copies(image: Picture, least: int) -> bool:
    """A quick test of whether an image holds some motif this often."""
    planes, _ = similarity.reduced(image, _SIDE)
    planes = planes - similarity.blurred(planes, _SIDE / 16)
    matches = fft.irfft2(np.sum(np.abs(fft.rfft2(planes)) ** 2, axis=0))
    tops = (matches == ndimage.maximum_filter(matches, 5, mode="wrap")) & (matches > 0.6 * matches[0, 0])
    return int(tops.sum()) >= least


def is_symmetric(image: Picture) -> bool:
    """To the last detail, so that it can't be carrying a watermark."""
    return len(detection.near(images.fit(image, min(max(image.shape[:2]), 2 * _SIDE)))) > 1


def has_dark_corners(image: Picture) -> bool:
    light = images.resize(image, 3).mean(axis=2)
    return bool(light[::2, ::2].max() < 0.97 * light[1, ::2].min() < 0.94 * light[1, 1])


def _longest_run(flags: np.ndarray) -> slice:
    runs = ndimage.find_objects(ndimage.label(flags)[0])
    return max((run[0] for run in runs), key=lambda run: run.stop - run.start, default=slice(0, len(flags)))


def _without_backdrop(planes: Planes) -> tuple[Vector, Vector]:
    """The top left and bottom right of the tile, without a plain surround or a caption on it."""
    border = np.concatenate([planes[:, [0, -1]].reshape(3, -1), planes[:, :, [0, -1]].reshape(3, -1)], axis=1)
    backdrop = np.median(border, axis=1)
    content = np.abs(planes - backdrop[:, None, None]).max(axis=0) > 24
    rows = _longest_run(content.mean(axis=1) > 0.1)
    columns = _longest_run(content[rows].mean(axis=0) > 0.1)
    box = content[rows, columns]
    # A motif on the tile's own ground is not a tile on a backdrop, which fills its box to the corners.
    rim = np.ones_like(box)
    inset = max(2, min(box.shape) // 12)
    rim[inset:-inset, inset:-inset] = False
    if box[rim].mean() < (0.4 if backdrop.min() > 240 else 0.8) or min(box.shape) < 24:
        return np.zeros(2), np.array(planes.shape[:0:-1], float)
    low, high = np.array([columns.start, rows.start]), np.array([columns.stop, rows.stop])
    trim = 1 + 0.008 * min(box.shape)  # the tile's very edge is mixed with the backdrop, and would show as a line
    return low + trim * (low > 0), high - trim * (high < planes.shape[:0:-1])


def has_backdrop(image: Picture) -> bool:
    planes, _ = similarity.reduced(image, 2 * _SIDE)
    low, high = _without_backdrop(planes)
    return bool(np.prod(high - low) < planes[0].size)


def _half_turn_centre(planes: Planes) -> tuple[Vector, float]:
    """The point in the middle part of the image about which a half turn matches best, and how well."""
    shape = [2 * side for side in planes.shape[1:]]
    turned = fft.irfft2(np.sum(fft.rfft2(planes, shape) ** 2, axis=0), shape)
    flat = fft.rfft2(np.ones_like(planes[0]), shape)
    energy, overlap = (fft.irfft2(part * flat, shape) for part in (fft.rfft2(np.sum(planes**2, axis=0), shape), flat))
    overlap /= planes[0].size
    scores = np.where(overlap > 0.4, turned / (np.abs(energy) + 1e-3), -1)
    y, x = np.unravel_index(np.argmax(scores * overlap.clip(0) ** 0.5), scores.shape)
    return np.array([x + 1, y + 1]) / 2, float(scores[y, x])


def _straightened(planes: Planes, centre: Vector, extent: Vector, group: str) -> tuple[Corners, float]:
    """The quadrilateral near the given rectangle whose contents best fit the group, and their mean correlation."""
    members = symmetry.group(group)

    def corners(bends: Float[np.ndarray, "7"]) -> Corners:
        return centre + (UNIT_CORNERS + (_BENDS @ bends).T) * extent

    def residuals(bends: Float[np.ndarray, "7"], smooth: Planes, side: int) -> np.ndarray:
        spots = ((np.indices((side, side))[::-1].reshape(2, -1).T + 0.5) / side - 0.5) * 0.92
        where = cutting.between(corners(bends), spots).T[::-1] - 0.5
        view = np.stack([ndimage.map_coordinates(plane, where, float, 1, "nearest") for plane in smooth], axis=1)
        view = (view - view.mean(axis=0)).reshape(side, side, 3)
        stray = (view - symmetry.average(view, members)) / (np.linalg.norm(view) + 1e-6)
        return np.r_[stray.ravel(), bends]  # the bends count too, so that none is made for nothing

    bends = np.zeros(7)
    for side in (20, 44):
        smooth = similarity.blurred(planes, 0.6 * float(extent.min()) / side)
        bends = optimize.least_squares(residuals, bends, args=(smooth, side), max_nfev=12, ftol=1e-3).x
    # It is judged on its finer lines alone: in outline, any round flower or plate is symmetric.
    lines = smooth - similarity.blurred(smooth, 1.2 * float(extent.min()) / side)
    stray = float(np.sum(residuals(bends, lines, side)[:-7] ** 2))
    return corners(bends), 1 - stray * len(members) / (len(members) - 1)


def from_tile_photo(image: Picture, size: int, period: Vector | None = None) -> Cut | None:
    """A centred, straightened view of a tile with a symmetry of four parts or more, and how symmetric it is.

    It is as large as the image allows, unless the tile's width and height are known as `period`.
    """
    planes, scale = similarity.reduced(image, 2 * _SIDE)
    low, high = (corner * scale for corner in _without_backdrop(planes))
    tile = image[round(low[1]) : round(high[1]), round(low[0]) : round(high[0])]
    planes, scale = similarity.reduced(tile, _SIDE)
    planes = similarity.evenly_lit(planes, min(planes.shape[1:]) / 10)
    centre, match = _half_turn_centre(similarity.blurred(planes, 1.5))
    if match < _HALF_TURN_NEEDED:
        return None
    bounds = np.array(planes.shape[:0:-1])
    room = 2 * np.minimum(centre, bounds - centre)
    square = np.full(2, room.min())
    best = np.zeros((4, 2)), -1.0
    guesses = [(square, "p4m"), (room, "p4m"), (square, "p4"), (room, "pmm")]
    known = period is not None and bool(np.all(period / scale < 1.1 * room))
    for extent, group in [(np.minimum(period / scale, room), "pmm")] if known and period is not None else guesses:
        tried = _straightened(planes, centre, extent, group)
        best = tried if tried[1] > best[1] + 0.1 else best
        if best[1] > 0.8:
            break
    corners, match = best
    middle = corners.mean(axis=0)
    free = np.where(corners > middle, bounds - middle, middle) / (np.abs(corners - middle) + 1e-6)
    corners = (middle + (corners - middle) * (free.min(axis=0).clip(max=1) if known else free.min())) * scale
    return Cut(
        cutting.sample(tile, cutting.between(corners, cutting.spots((size, size)))), corners + np.rint(low), match
    )
