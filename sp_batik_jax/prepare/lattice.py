"""Finding the two shortest shifts that repeat an image, exactly (a design file) or roughly (cloth)."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Bool, Float, Real
from PIL import Image
from scipy import fft, ndimage

from sp_batik_jax.images import Picture, resampling
from sp_batik_jax.prepare import similarity
from sp_batik_jax.prepare.similarity import Planes, Points, Shifts, Surface, Vector, extent_of, lengths

Basis = Float[np.ndarray, "2 2"]
"""Two lattice vectors, as rows."""

_SAME_WITHIN = 0.04  # of a repeat
_SHORTER = 0.999  # so that rounding can't swap two equal vectors for ever
_LEAST_SINE = 0.2  # of the angle between a basis's vectors
_FITTING_REACHES = (3, 10, math.inf)  # in repeats
_ON_LATTICE = 0.5  # pixels

# Exact repeats. Blurs and sides are in pixels of the reduced image, unless they are said to be the original's.
_EXACT_SIDE = 300
_EXACT_CLOSEST = 1000  # of the original's pixels: see `_zooming`
_EXACT_BLUR = 1.1
_JPEG_BLUR = 1.6  # of the original's pixels
_EXACT_TRIM = 3
_SMALLEST_EXACT = 12
_EXACT_OVERLAP = 0.12  # of the image
_EXACT_SHARPNESS = 0.12
_MOST_TRIED = 40  # shifts, each of which takes a pass over the image
# Compression and resampling leave true copies this far apart: in squared grey levels, and in levels at the worst spot.
_NOISE = 2.2**2
_LOCAL_NOISE = 13
# Limits on a mismatch, as shares of the image's variance: to be a peak, and, whatever the noise, to be close at most
# and at least, and to be excused as noise.
_PEAK_SHARE = 0.5
_MOST_CLOSE_SHARE = 0.2
_LEAST_CLOSE_SHARE = 0.04
_NOISE_SHARE = 0.03
_MOST_CLOSE = 64  # squared grey levels
# A true shift may be so many times worse than the best one, or than noise: on average, and at the worst spot.
_LEEWAY = 3
_LOCAL_LEEWAY = 2
_SEEN_MARGIN = 4.0
_MOST_SEEN_ONCE = 0.5  # of the image
_UNMARKED_MISMATCH = 0.2  # one less the correlation
_CLEARLY_SHORTER = 0.6

_SMALLEST_STRIPED = 32
_STRIPE_BLUR = 1.5
_STRIPE_TRIM = 5
_ALONG_STRIPES = 0.002  # the squared slope along them, over that across
_NARROWEST_STRIPE = 3

# Rough repeats. A mismatch is one less the correlation.
_ROUGH_SIDE = 224
_ROUGH_CLOSEST = 500
_SMALLEST_ROUGH = 32
_ROUGH_BLUR = 1.0
_LIGHTING = 1 / 8  # of the side: anything broader is taken for lighting
_ROUGH_OVERLAP = 0.3
_ROUGH_MISMATCH = 0.8
_ROUGH_SHARPNESS = 0.04
_LEAST_RISE = 0.12  # of the mismatch, on the way to a peak
_ON_THE_WAY = np.linspace(0, 1, 24)[:, None, None]
# Two shifts of one lattice differ by this, plus this share of the way to a perfect match or to none.
_SCATTER = 0.02
_SCATTER_SHARE = 0.3
# Each part of a photo that is searched: its share of the side, and its middle.
_PARTS = [(0.65, 0.5, 0.5), *((0.5, x, y) for y in (0.27, 0.73) for x in (0.27, 0.73)), (0.35, 0.5, 0.5)]

_ZOOM = 3
_WASHING_SCALE = 2  # a reduction by less washes nothing out
_WASHED_OUT = 0.1  # the share of the variance that is left
_SCATTERED = 4000  # pixels
# A second look is at so many repeats, or pixels, a side, if that is this much closer.
_CLOSE_REPEATS = 5
_CLOSE_PIXELS = 300.0
_WORTH_ZOOMING = 1.6

_TILT_SIDE = 128
_TILT_LIGHTING = _TILT_SIDE / 12
_TILTS = np.linspace(-0.45, 0.45, 7)  # by what share the scale changes across a photo
_MID_GREY = 128
_TILT_CONTRAST = 40  # grey levels to a standard deviation


def area(basis: Real[np.ndarray, "2 2"]) -> float:
    """Of the cell that the vectors span; for a cell in steps of a basis, the repeats that it holds."""
    return abs(float(np.linalg.det(basis)))


def skew(basis: Basis) -> float:
    """The sine of the angle by which the cell is off a rectangle."""
    return abs(float(np.dot(*basis) / lengths(basis).prod()))


def stray(shifts: Points, basis: Basis) -> float:
    """The furthest that the shifts are from being whole steps of the lattice, in repeats."""
    steps = shifts @ np.linalg.inv(basis)
    return float(np.abs(steps - steps.round()).max())


def are_same(basis: Basis, other: Basis) -> bool:
    """Whether they span one lattice, near enough."""
    return stray(basis, other) < _SAME_WITHIN and round(area(basis) / area(other)) == 1


def shortest(basis: Basis) -> Basis:
    """The same lattice on its two shortest vectors (Gauss's reduction)."""
    ordered = short, long = basis[np.argsort(lengths(basis))]
    rest = long - round(short @ long / (short @ short)) * short
    return shortest(np.stack([short, rest])) if np.hypot(*rest) < _SHORTER * np.hypot(*long) else ordered


def _square_to(vector: Vector) -> Vector:
    return vector[::-1] * [1, -1]


def _apart(shifts: Shifts, first: Vector) -> Bool[np.ndarray, " _shifts"]:
    """Which shifts point well away from the first."""
    return np.abs(shifts @ _square_to(first)) > _LEAST_SINE * lengths(shifts) * np.hypot(*first)


def _fitted(basis: Basis, shifts: Shifts) -> Basis:
    """The basis that best explains the peaks on its lattice; far ones pin it down most."""
    for reach in _FITTING_REACHES:
        steps = np.rint(shifts @ np.linalg.inv(basis))
        on = (lengths(shifts - steps @ basis) < _ON_LATTICE) & (np.abs(steps).max(axis=1) <= reach)
        basis = np.linalg.lstsq(np.r_[np.eye(2), steps[on]], np.r_[basis, shifts[on]])[0]
    return basis


def _stripe_normal(planes: Planes) -> Vector | None:
    """The one direction in which the image varies, if there is only one."""
    smooth = similarity.blurred(planes[:, ::2, ::2], _STRIPE_BLUR, _STRIPE_TRIM)
    slopes = np.reshape(np.gradient(smooth, axis=(2, 1)), (2, -1))
    (along, across), directions = np.linalg.eigh(np.einsum("ik,jk->ij", slopes, slopes))
    return directions[:, 1].astype(float) if along < _ALONG_STRIPES * across else None


def _seen_once(basis: Basis, plane: Float[np.ndarray, "rows columns"]) -> Bool[np.ndarray, "rows columns"]:
    """The pixels that no step of the lattice keeps inside the image."""
    pixels = np.indices(plane.shape)[::-1].transpose(1, 2, 0)
    steps = [step for step in itertools.product((-1, 0, 1), repeat=2) if any(step)] @ basis
    return ~np.any([similarity.in_sight(plane, pixels + step, _SEEN_MARGIN) for step in steps], axis=0)


def _exact(planes: Planes, scale: float) -> Basis | None:
    planes = similarity.blurred(planes, max(_EXACT_BLUR, _JPEG_BLUR / scale), _EXACT_TRIM)
    side = min(planes.shape[1:])
    if side < _SMALLEST_EXACT:
        return None
    variance = float(planes.var(axis=(1, 2)).mean())
    shifts, mismatch, sharpness = similarity.peaks(*similarity.mismatch(planes), _EXACT_OVERLAP, _PEAK_SHARE * variance)
    tolerated = max(_LEAST_CLOSE_SHARE * variance, _LEEWAY * _NOISE)
    close = mismatch < min(tolerated, _MOST_CLOSE_SHARE * variance, _MOST_CLOSE)
    normal = _stripe_normal(planes) if close.any() and side > _SMALLEST_STRIPED else None
    usable = close & (sharpness > _EXACT_SHARPNESS if normal is None else np.abs(shifts @ normal) > _NARROWEST_STRIPE)
    if not usable.any():
        return None

    # A shift that is plainly worse than the best only nearly repeats the image: say, all but one dot's colour.
    shifts, mismatch = shifts[usable], mismatch[usable]
    limit = max(_LEEWAY * mismatch.min(), min(_NOISE, _NOISE_SHARE * variance))
    local_limit = max(_LOCAL_LEEWAY * similarity.largest_difference(planes, shifts[mismatch.argmin()]), _LOCAL_NOISE)
    shifts = shifts[mismatch <= limit]

    def first_true(candidates: Shifts) -> Vector | None:
        true = (each for each in candidates[:_MOST_TRIED] if similarity.largest_difference(planes, each) <= local_limit)
        return next(true, None)

    def spanning(candidates: Shifts) -> Basis | None:
        if (first := first_true(candidates)) is None:
            return None
        second = first_true(candidates[_apart(candidates, first)])
        return None if second is None else _fitted(shortest(np.stack([first, second])), candidates)

    if normal is not None:  # stripes get a square cell
        across = first_true(np.outer(np.sort(np.abs(shifts @ normal)), normal))
        return None if across is None else np.stack([across, _square_to(across)])
    if (basis := spanning(shifts)) is None:
        return None
    once = _seen_once(basis, planes[0])
    if not 0 < once.mean() < _MOST_SEEN_ONCE:
        return basis

    # Long shifts may only have stepped over a watermark. What is seen just once can't show a repeat to be larger.
    rest = (planes - planes.mean(axis=(1, 2), keepdims=True, where=~once)) * ~once
    shifts, _, sharpness = similarity.peaks(*similarity.partial_mismatch(rest), _EXACT_OVERLAP, _UNMARKED_MISMATCH)
    planes[:, once] = np.nan
    shorter = lengths(shifts) < _CLEARLY_SHORTER * lengths(basis).max()
    smaller = spanning(shifts[shorter & (sharpness > _EXACT_SHARPNESS)])
    return basis if smaller is None else smaller


def as_good_as(mismatch: float) -> float:
    """The largest mismatch that differs from this one no more than two shifts of one lattice do."""
    return mismatch + _SCATTER + _SCATTER_SHARE * min(mismatch, 1 - mismatch)


def best_shifts(surface: Surface, overlap: Surface, slack: float = 0.0) -> Basis | None:
    """The smallest lattice whose shifts match about as well as any. The surface is one less the correlation."""
    shifts, mismatch, sharpness = similarity.peaks(surface, overlap, _ROUGH_OVERLAP, _ROUGH_MISMATCH)
    # Along a stripe the match stays good all the way; between motifs it has to fail first.
    rise = similarity.worst_along(surface, _ON_THE_WAY * shifts) - mismatch
    usable = (rise > _LEAST_RISE) & (sharpness > _ROUGH_SHARPNESS)
    chosen: list[Vector] = []
    for _ in range(2):
        if not usable.any():
            return None
        good = usable & (mismatch <= as_good_as(mismatch[usable].min()) + slack)
        chosen.append(shifts[good][0])
        usable &= _apart(shifts, chosen[0])
    return shortest(np.stack(chosen))


def _rough(planes: Planes, _scale: float) -> Basis | None:
    side = min(planes.shape[1:])
    if side < _SMALLEST_ROUGH:
        return None
    planes = similarity.evenly_lit(similarity.blurred(planes, _ROUGH_BLUR), _LIGHTING * side)
    # At a variance of a half, the mean squared difference is one less the correlation.
    return best_shifts(*similarity.mismatch(planes / float(np.sqrt(2) * planes.std() + 1e-6)))


def _is_washed_out(planes: Planes, image: Picture) -> bool:
    """Whether the reduced planes have lost nearly all of the image's contrast."""
    contrast = ndimage.uniform_filter(planes, (1, 3, 3)).var(axis=(1, 2)).sum()
    original = similarity.scattered_variance(image, np.random.default_rng(0), _SCATTERED).sum()
    return bool(contrast < _WASHED_OUT * original)


def _zooming(search: Callable[[Planes, float], Basis | None], image: Picture, work: int, closest: int) -> Basis | None:
    """Searches at `work` pixels a side, and again in the middle where the repeats may be too small to see that way.

    An image that shows no repeat is not followed in below `closest` pixels, where only its texture would repeat.
    """
    extent = extent_of(image)
    side = math.sqrt(extent.prod())

    def within(closer: float) -> Basis | None:
        margins = np.rint((extent - closer) / 2).clip(0).astype(int)
        return _zooming(search, similarity.cropped(image, margins, extent - margins), work, closest)

    planes, scale = similarity.reduced(image, work)
    if scale[0] > _WASHING_SCALE and _is_washed_out(planes, image) and (fine := within(side / _ZOOM)) is not None:
        return fine
    if (basis := search(planes, scale[0])) is None:
        return within(side / _ZOOM) if side > _ZOOM * closest else None
    basis = basis * scale
    closer = max(_CLOSE_REPEATS * lengths(basis).max(), _CLOSE_PIXELS)
    fine = within(closer) if side > _WORTH_ZOOMING * closer else None
    return basis if fine is None else fine


def exact(image: Picture) -> Basis | None:
    """The smallest lattice whose shifts leave the image unchanged, but for compression."""
    return _zooming(_exact, image, _EXACT_SIDE, _EXACT_CLOSEST)


def _tilted(picture: Image.Image, tilt: tuple[float, ...]) -> np.ndarray:
    """In a perspective that keeps the scale of its middle, on a ground of its mean colour."""
    from_middle, perspective = np.eye(3), np.eye(3)
    from_middle[:2, 2] = np.divide(picture.size, 2)
    perspective[2, :2] = np.divide(tilt, picture.size)
    view = from_middle @ perspective @ np.linalg.inv(from_middle)
    terms = (view / view[2, 2]).ravel()[:-1].tolist()
    ground = picture.resize((1, 1), Image.Resampling.BOX).getpixel((0, 0))
    return np.asarray(
        picture.transform(picture.size, Image.Transform.PERSPECTIVE, terms, resampling.TRIANGLE, fillcolor=ground)
    )


def _untilted(image: Picture) -> Picture:
    """The image under the perspective that gathers its spectrum into the fewest peaks."""
    planes, _ = similarity.reduced(image, _TILT_SIDE)
    grey = similarity.evenly_lit(planes, _TILT_LIGHTING).mean(axis=0)
    detail = Image.fromarray((_MID_GREY + _TILT_CONTRAST * grey).clip(0, 255).astype(np.uint8))
    window = np.sqrt(np.outer(*map(np.hanning, grey.shape))).astype(np.float32)

    def peakiness(tilt: tuple[float, ...]) -> float:
        power = np.abs(fft.rfft2((_tilted(detail, tilt) - np.float32(_MID_GREY)) * window)) ** 2
        return float(np.sum(power**2) / (power.sum() ** 2 + 1))

    return _tilted(Image.fromarray(image), max(itertools.product(_TILTS, repeat=2), key=peakiness))


def _views(image: Picture) -> Iterator[tuple[Picture, Vector]]:
    """The whole image, then ever smaller parts, which perspective and folds have had less room to bend."""
    extent = extent_of(image)
    yield image, extent / 2
    yield _untilted(image), extent / 2
    for share, *place in _PARTS:
        middle, reach = extent * place, share * math.sqrt(extent.prod()) / 2
        yield similarity.cropped(image, *np.clip([middle - reach, middle + reach], 0, extent).astype(int)), middle


def rough(image: Picture) -> Iterator[tuple[Basis, Vector]]:
    """Guesses at the lattice of a photo, whatever its lighting, each with the point that it was seen about."""
    for view, middle in _views(image):
        if (basis := _zooming(_rough, view, _ROUGH_SIDE, _ROUGH_CLOSEST)) is not None:
            yield basis, middle
