"""Images that are one tile: a seamless file, or a photo of a symmetric tile, perhaps off-centre on a backdrop."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import fft, ndimage, optimize

from sp_batik_jax import images, symmetry
from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import cutting, similarity
from sp_batik_jax.prepare.cutting import UNIT_CORNERS, Corners, Cut
from sp_batik_jax.prepare.similarity import Planes, Vector, extent_of
from sp_batik_jax.symmetry import detection, seams

Bends = Float[np.ndarray, " bends"]

# The sides, in pixels, at which an image is searched, and at which its fine detail is judged.
_SIDE = 128
_FINE_SIDE = 256

_SEAM_SHARE = 0.08  # of the image's contrast
_CONTRAST_STRIDE = 8  # pixels
_BLANK_VARIANCE = 25  # squared grey levels
_EDGE_MISMATCH = 0.7  # of an edge's variance; unrelated edges have 2

_SHADING = _SIDE / 16  # the blur that leaves only broad shading
_COPY_SPACING = 5  # pixels
_COPY_MATCH = 0.6
# In a vignette the corners are darker than this share of the sides, and that is darker than this share of the middle.
_DARK_CORNERS = 0.97
_DARK_SIDES = 0.94

_OFF_BACKDROP = 24  # grey levels
_LEAST_CONTENT = 0.1  # of a row or column of the tile
_RIM_PARTS = 12  # a box's rim is one of so many parts of its side
_NARROWEST_RIM = 2
# The share of that rim which a tile fills. On a white backdrop, its own white parts are lost.
_FILLED = 0.8
_FILLED_ON_WHITE = 0.4
_WHITE = 240
_SMALLEST_TILE = 24  # pixels
_MIXED_EDGE = 0.008  # of the tile's side, and one pixel more

_LIGHTING = 1 / 10  # of the side: anything broader is taken for lighting
_HALF_TURN_BLUR = 1.5  # pixels
_HALF_TURN_OVERLAP = 0.4  # of the image
_HALF_TURN_NEEDED = 0.3
# A tile is straightened on so many samples a side, coarse and then fine, over this share of its side.
_SAMPLES = (20, 44)
_COMPARED = 0.92
# In samples: the blur that lets it be sampled so, and the one that leaves only its outlines.
_SAMPLING_BLUR = 0.6
_OUTLINE_BLUR = 1.2
_MOST_TRIES = 12
_SETTLED = 1e-3  # the share by which a try must lessen the asymmetry
_PERIOD_EXCESS = 1.1  # times the room about the centre
# Correlations: by how much a later guess must win, and past which none is tried.
_CLEARLY_BETTER = 0.1
_GOOD_ENOUGH = 0.8

# The ways a photo bends a square, as moves of its corners along x and y. Symmetry says nothing about scale.
_X, _Y = UNIT_CORNERS.T
_ALL, _NONE, _TWIST = np.ones(4), np.zeros(4), 2 * _X * _Y
_BENDS = np.transpose(
    [
        (_ALL, _NONE),  # two shifts
        (_NONE, _ALL),
        (-_Y, _X),  # a turn
        (_X, -_Y),  # two shears
        (_Y, _X),
        (_TWIST, _NONE),  # two tilts
        (_NONE, _TWIST),
    ]
)


def edges_meet(image: Picture) -> bool:
    """Whether the pattern visibly runs on across the edges. Blank edges and noise meet too, but prove nothing."""
    if seams.seam(image) > max(seams.LIMIT, _SEAM_SHARE * image[::_CONTRAST_STRIDE, ::_CONTRAST_STRIDE].std()):
        return False
    for lines in (image, image.swapaxes(0, 1)):
        last, first = lines[[-1, 0]].astype(np.float32)
        variance = first.var(axis=0).mean()
        if variance > _BLANK_VARIANCE and np.mean((first - last) ** 2) < _EDGE_MISMATCH * variance:
            return True
    return False


def has_many_copies(image: Picture, least: int) -> bool:
    """A quick test of whether an image holds some motif this often."""
    planes, _ = similarity.reduced(image, _SIDE)
    matches = fft.irfft2(similarity.power_spectrum(planes - similarity.blurred(planes, _SHADING)))
    tops = matches[matches == ndimage.maximum_filter(matches, _COPY_SPACING, mode="wrap")]
    return int(np.sum(tops > _COPY_MATCH * matches[0, 0])) >= least


def is_symmetric(image: Picture) -> bool:
    """To the last detail, so that it can't be carrying a watermark."""
    return len(detection.near(similarity.at_most(image, _FINE_SIDE))) > 1


def has_dark_corners(image: Picture) -> bool:
    """As a lens leaves them, which marks the image as a photo."""
    light = images.resize(image, 3).mean(axis=2)
    corners, sides, middle = light[::2, ::2], light[1, ::2], light[1, 1]
    return bool(corners.max() < _DARK_CORNERS * sides.min() < _DARK_SIDES * middle)


def _longest_run(content: Bool[np.ndarray, "_lines _along"]) -> slice:
    """Of lines that have some content; if none has, all of them."""
    runs = ndimage.find_objects(ndimage.label(content.mean(axis=1) > _LEAST_CONTENT)[0])
    return max((run for (run,) in runs), key=lambda run: run.stop - run.start, default=slice(0, len(content)))


def _without_backdrop(planes: Planes) -> tuple[Vector, Vector]:
    """The top left and bottom right of the tile, without a plain surround or a caption on it."""
    backdrop = np.median(similarity.border(planes.T), axis=0)
    content = np.abs(planes - backdrop[:, None, None]).max(axis=0) > _OFF_BACKDROP
    rows = _longest_run(content)
    columns = _longest_run(content[rows].T)
    box, extent = content[rows, columns], extent_of(content)
    side = min(box.shape)
    # A motif on the tile's own ground is not a tile on a backdrop, which fills its box to the corners.
    rim = np.ones_like(box)
    inset = max(_NARROWEST_RIM, side // _RIM_PARTS)
    rim[inset:-inset, inset:-inset] = False
    if box[rim].mean() < (_FILLED_ON_WHITE if backdrop.min() > _WHITE else _FILLED) or side < _SMALLEST_TILE:
        return np.zeros(2), extent.astype(float)
    low, high = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
    trim = 1 + _MIXED_EDGE * side  # the tile's very edge is mixed with the backdrop, and would show as a line
    return low + trim * (low > 0), high - trim * (high < extent)


def has_backdrop(image: Picture) -> bool:
    """Whether a plain surround would be trimmed from it."""
    planes, _ = similarity.reduced(image, _FINE_SIDE)
    low, high = _without_backdrop(planes)
    return bool(np.prod(high - low) < planes[0].size)


def _half_turn_centre(planes: Planes) -> tuple[Vector, float]:
    """The point in the middle part of the image about which a half turn matches best, and how well."""
    # Convolving an image with itself compares it with its half turn, about half of each place.
    shape = np.multiply(planes.shape[1:], 2)
    colours = fft.rfft2(planes, shape)
    squares, seen = fft.rfft2([np.sum(planes**2, axis=0), np.ones_like(planes[0])], shape)
    products, energy, overlap = fft.irfft2([np.sum(colours**2, axis=0), squares * seen, seen**2], shape)
    overlap /= planes[0].size
    scores = np.where(overlap > _HALF_TURN_OVERLAP, products / (np.abs(energy) + 1e-3), -1)
    best = np.unravel_index(np.argmax(scores * np.sqrt(overlap.clip(0))), scores.shape)
    return (np.flip(best) + 1) / 2, float(scores[best])


def _straightened(planes: Planes, centre: Vector, extent: Vector, group: str) -> tuple[Corners, float]:
    """The quadrilateral near the given rectangle whose contents best fit the group, and their mean correlation."""
    members = symmetry.group(group)

    def corners(bends: Bends) -> Corners:
        return centre + (UNIT_CORNERS + _BENDS @ bends) * extent

    def asymmetry(bends: Bends, shown: Planes) -> Float[np.ndarray, "_rows _columns 3"]:
        view = similarity.centred(similarity.bilinear(shown, cutting.between(corners(bends), spots) - 0.5))
        view = view.transpose(1, 2, 0)
        return (view - symmetry.average(view, members)) / (np.linalg.norm(view) + 1e-6)

    def residuals(bends: Bends) -> Float[np.ndarray, " _residuals"]:
        return np.append(asymmetry(bends, smooth), bends)  # the bends count too, so that none is made for nothing

    bends = np.zeros(_BENDS.shape[-1])
    for side in _SAMPLES:
        spots, spacing = _COMPARED * cutting.spots((side, side)), extent.min() / side
        smooth = similarity.blurred(planes, _SAMPLING_BLUR * spacing)
        bends = optimize.least_squares(residuals, bends, max_nfev=_MOST_TRIES, ftol=_SETTLED).x
    # It is judged on its finer lines alone: in outline, any round flower or plate is symmetric.
    lines = smooth - similarity.blurred(smooth, _OUTLINE_BLUR * spacing)
    stray = np.sum(asymmetry(bends, lines) ** 2)
    return corners(bends), 1 - stray * len(members) / (len(members) - 1)  # the identity is left out of the mean


def from_tile_photo(image: Picture, size: int, period: Vector | None) -> Cut | None:
    """A centred, straightened view of a tile with a symmetry of four parts or more, and how symmetric it is.

    It is as large as the image allows, unless the tile's width and height are known as `period`.
    """
    planes, scale = similarity.reduced(image, _FINE_SIDE)
    low, high = np.rint(scale * _without_backdrop(planes)).astype(int)
    tile = similarity.cropped(image, low, high)
    planes, scale = similarity.reduced(tile, _SIDE)
    bounds = extent_of(planes[0])
    planes = similarity.evenly_lit(planes, _LIGHTING * bounds.min())
    centre, match = _half_turn_centre(similarity.blurred(planes, _HALF_TURN_BLUR))
    if match < _HALF_TURN_NEEDED:
        return None

    room = 2 * np.minimum(centre, bounds - centre)
    square = np.full(2, room.min())
    guesses, known = [(square, "p4m"), (room, "p4m"), (square, "p4"), (room, "pmm")], False
    if period is not None and np.all(period / scale < _PERIOD_EXCESS * room):
        guesses, known = [(np.minimum(period / scale, room), "pmm")], True
    corners, match = np.zeros((4, 2)), -1.0
    for extent, group in guesses:
        tried, its_match = _straightened(planes, centre, extent, group)
        if its_match > match + _CLEARLY_BETTER:
            corners, match = tried, its_match
        if match > _GOOD_ENOUGH:
            break

    middle = corners.mean(axis=0)
    arms = corners - middle
    # How many times each arm fits between the middle and the image's edge, along x and along y.
    fits = np.where(arms > 0, bounds - middle, middle) / (np.abs(arms) + 1e-6)
    corners = (middle + arms * (fits.min(axis=0, initial=1) if known else fits.min())) * scale
    return Cut(cutting.sample(tile, cutting.between(corners, cutting.spots((size, size)))), corners + low, match)
