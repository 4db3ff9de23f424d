"""Finding the two shortest shifts that repeat an image, exactly (a design file) or roughly (cloth)."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy import fft, ndimage

from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import similarity
from sp_batik_jax.prepare.similarity import Planes, Surface, Vector

Basis = Float[np.ndarray, "2 2"]
"""Two lattice vectors, as rows."""
Shifts = Float[np.ndarray, "_ 2"]

_EXACT_SIDE = 300
_ROUGH_SIDE = 224
# Compression and resampling leave true copies this far apart: RMS grey levels, and at the worst spot.
_NOISE = 2.2
_LOCAL_NOISE = 13
_TILT_SIDE = 128
_TILTS = np.linspace(-0.45, 0.45, 7).tolist()  # by what share the scale changes across a photo
# Each part of a photo that is searched: its share of the side, and its middle.
_PARTS = [(0.65, 0.5, 0.5), *((0.5, x, y) for y in (0.27, 0.73) for x in (0.27, 0.73)), (0.35, 0.5, 0.5)]


def area(basis: Basis) -> float:
    return abs(float(np.linalg.det(basis)))


def lengths(basis: Basis) -> Vector:
    return np.hypot(*basis.T)


def skew(basis: Basis) -> float:
    """The sine of the angle by which the cell is off a rectangle."""
    return abs(float(basis[0] @ basis[1] / lengths(basis).prod()))


def are_same(basis: Basis, other: Basis) -> bool:
    steps = basis @ np.linalg.inv(other)
    return bool(np.abs(steps - steps.round()).max() < 0.04 and round(area(steps)) == 1)


def shortest(basis: Basis) -> Basis:
    """The same lattice on its two shortest vectors (Gauss's reduction)."""
    a, b = basis[np.argsort(lengths(basis))]
    steps = round(float(a @ b / (a @ a)))
    shorter = np.stack([a, b - steps * a])
    return shortest(shorter) if lengths(shorter)[1] < 0.999 * np.hypot(*b) else np.stack([a, b])


def _apart(shifts: Shifts, first: Vector) -> np.ndarray:
    """Which shifts point well away from the first."""
    return np.abs(shifts @ [first[1], -first[0]]) > 0.2 * np.hypot(*shifts.T) * np.hypot(*first)


def _fitted(basis: Basis, shifts: Shifts) -> Basis:
    """The basis that best explains the peaks on its lattice; far ones pin it down most."""
    for reach in (3, 10, math.inf):
        steps = np.rint(shifts @ np.linalg.inv(basis))
        on = (np.hypot(*(shifts - steps @ basis).T) < 0.5) & (np.abs(steps).max(axis=1) <= reach)
        basis = np.linalg.lstsq(np.r_[np.eye(2), steps[on]], np.r_[basis, shifts[on]])[0]
    return basis


def _stripe_normal(planes: Planes) -> Vector | None:
    """The one direction in which the image varies, if there is only one."""
    smooth = similarity.blurred(planes[:, ::2, ::2], 1.5)[:, 5:-5, 5:-5]
    slopes = np.stack([slope.ravel() for slope in np.gradient(smooth, axis=(2, 1))])
    spread, directions = np.linalg.eigh(np.einsum("ik,jk->ij", slopes, slopes))
    return directions[:, 1].astype(np.float64) if spread[0] < 0.002 * spread[1] else None


def _seen_once(basis: Basis, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels that no step of the lattice keeps inside the image."""
    y, x = np.indices(shape, sparse=True)
    steps = np.array([step for step in itertools.product((-1, 0, 1), repeat=2) if any(step)]) @ basis
    kept = [
        (np.abs(x + dx - shape[1] / 2) < shape[1] / 2 - 4) & (np.abs(y + dy - shape[0] / 2) < shape[0] / 2 - 4)
        for dx, dy in steps
    ]
    return ~np.any(kept, axis=0)


def _exact(planes: Planes, scale: float) -> Basis | None:
    planes = similarity.blurred(planes, max(1.1, 1.6 / scale))[:, 3:-3, 3:-3]
    if min(planes.shape[1:]) < 12:
        return None
    variance = float(planes.var(axis=(1, 2)).mean())
    surface, overlap = similarity.mismatch(planes)
    found = similarity.peaks(surface, overlap, 0.12, 0.5 * variance)
    close = found.mismatch < min(0.2 * variance, max(0.04 * variance, 3 * _NOISE**2), 64)
    if not close.any():
        return None
    normal = _stripe_normal(planes) if min(planes.shape[1:]) > 32 else None
    usable = close & (found.sharpness > 0.12 if normal is None else np.abs(found.shifts @ normal) > 3)
    if not usable.any():
        return None
    # A shift that is plainly worse than the best only nearly repeats the image: say, all but one dot's colour.
    best = np.flatnonzero(usable)[found.mismatch[usable].argmin()]
    limit = max(3 * found.mismatch[best], min(_NOISE**2, 0.03 * variance))
    local_limit = max(2 * similarity.largest_difference(planes, found.shifts[best]), _LOCAL_NOISE)
    shifts = found.shifts[usable & (found.mismatch <= limit)]

    def first_true(candidates: Shifts) -> Vector | None:
        true = (shift for shift in candidates[:40] if similarity.largest_difference(planes, shift) <= local_limit)
        return next(true, None)

    if normal is not None:
        across = first_true(np.outer(np.sort(np.abs(shifts @ normal)), normal))
        return None if across is None else np.stack([across, across[::-1] * [1, -1]])

    def spanning(candidates: Shifts) -> Basis | None:
        first = first_true(candidates)
        second = None if first is None else first_true(candidates[_apart(candidates, first)])
        return None if first is None or second is None else _fitted(shortest(np.stack([first, second])), candidates)

    if (basis := spanning(shifts)) is None or not 0 < (once := _seen_once(basis, planes.shape[1:])).mean() < 0.5:
        return basis
    # Long shifts may only have stepped over a watermark. What is seen just once can't show a repeat to be larger.
    rest = (planes - planes[:, ~once].mean(axis=1)[:, None, None]) * ~once
    found = similarity.peaks(*similarity.partial_mismatch(rest), 0.12, 0.2)
    planes[:, once] = np.nan
    smaller = spanning(
        found.shifts[(found.sharpness > 0.12) & (lengths(basis).max() * 0.6 > np.hypot(*found.shifts.T))]
    )
    return basis if smaller is None else smaller


def as_good_as(mismatch: float) -> float:
    """The largest mismatch that differs from this one no more than two shifts of one lattice do."""
    return mismatch + 0.02 + 0.3 * min(mismatch, 1 - mismatch)


def best_shifts(surface: Surface, overlap: Surface, slack: float = 0.0) -> Basis | None:
    """The smallest lattice whose shifts match about as well as any. The surface is one less the correlation."""
    shifts, mismatch, sharpness = similarity.peaks(surface, overlap, 0.3, 0.8)
    # Along a stripe the match stays good all the way; between motifs it has to fail first.
    on_the_way = np.linspace(0, 1, 24)[:, None, None] * shifts
    between = similarity.at(surface, on_the_way.reshape(-1, 2)).reshape(24, -1).max(axis=0)
    usable = (between - mismatch > 0.12) & (sharpness > 0.04)
    chosen: list[Vector] = []
    for _ in range(2):
        if not usable.any():
            return None
        best = mismatch[usable].min()
        chosen.append(shifts[np.argmax(usable & (mismatch <= as_good_as(float(best)) + slack))])
        usable &= _apart(shifts, chosen[0])
    return shortest(np.stack(chosen))


def _rough(planes: Planes, _scale: float) -> Basis | None:
    if min(planes.shape[1:]) < 32:
        return None
    planes = similarity.evenly_lit(similarity.blurred(planes, 1.0), min(planes.shape[1:]) / 8)
    return best_shifts(*similarity.mismatch(planes / (np.sqrt(2) * planes.std() + 1e-6).astype(np.float32)))


def _middle(image: Picture, side: float) -> Picture:
    top, left = (max(0, round((length - side) / 2)) for length in image.shape[:2])
    return image[top : image.shape[0] - top, left : image.shape[1] - left]


def _zooming(search: Callable[[Planes, float], Basis | None], image: Picture, work: int, closest: int) -> Basis | None:
    """Searches at `work` pixels a side, and again in the middle where the repeats may be too small to see that way.

    An image that shows no repeat is not followed in below `closest` pixels, where only its texture would repeat.
    """

    def within(side: float) -> Basis | None:
        return _zooming(search, _middle(image, side), work, closest)

    planes, scale = similarity.reduced(image, work)
    side = math.sqrt(image.shape[0] * image.shape[1])
    if scale[0] > 2:
        scattered = image[*np.random.default_rng(0).integers(image.shape[:2], size=(4000, 2)).T]
        contrast = ndimage.uniform_filter(planes, (1, 3, 3)).var(axis=(1, 2)).sum()
        washed_out = contrast < 0.1 * scattered.var(axis=0).sum()
        if washed_out and (fine := within(side / 3)) is not None:
            return fine
    basis = search(planes, float(scale[0]))
    if basis is None:
        return within(side / 3) if side > 3 * closest else None
    closer = max(5 * float(lengths(basis * scale).max()), 300.0)
    fine = within(closer) if side > 1.6 * closer else None
    return basis * scale if fine is None else fine


def exact(image: Picture) -> Basis | None:
    """The smallest lattice whose shifts leave the image unchanged, but for compression."""
    return _zooming(_exact, image, _EXACT_SIDE, 1000)


def _untilted(image: Picture) -> Picture:
    """The image under the perspective that gathers its spectrum into the fewest peaks. Its middle keeps its scale."""

    def seen(picture: Image.Image, tilt: tuple[float, ...]) -> np.ndarray:
        middle = np.array([[1, 0, picture.width / 2], [0, 1, picture.height / 2], [0, 0, 1]])
        view = middle @ [[1, 0, 0], [0, 1, 0], [*np.divide(tilt, picture.size), 1]] @ np.linalg.inv(middle)
        terms, ground = (
            (view / view[2, 2]).ravel()[:8].tolist(),
            picture.resize((1, 1), Image.Resampling.BOX).getpixel((0, 0)),
        )
        return np.asarray(
            picture.transform(
                picture.size, Image.Transform.PERSPECTIVE, terms, Image.Resampling.BILINEAR, fillcolor=ground
            )
        )

    def peakiness(tilt: tuple[float, ...]) -> float:
        power = np.abs(fft.rfft2((seen(detail, tilt) - np.float32(128)) * window)) ** 2
        return float(np.sum(power**2) / (power.sum() ** 2 + 1))

    grey = similarity.evenly_lit(similarity.reduced(image, _TILT_SIDE)[0], _TILT_SIDE / 12).mean(axis=0)
    detail = Image.fromarray((128 + 40 * grey).clip(0, 255).astype(np.uint8))
    window = np.sqrt(np.outer(*map(np.hanning, grey.shape))).astype(np.float32)
    return seen(Image.fromarray(image), max(itertools.product(_TILTS, repeat=2), key=peakiness))


def rough(image: Picture) -> Iterator[tuple[Basis, Vector]]:
    """Guesses at the lattice of a photo, whatever its lighting, each with the point that it was seen about.

    After the whole image come ever smaller parts, which perspective and folds have had less room to bend.
    """
    extent = np.array(image.shape[1::-1])

    def views() -> Iterator[tuple[Picture, Vector]]:
        yield image, extent / 2
        yield _untilted(image), extent / 2
        for share, x, y in _PARTS:
            middle, reach = extent * (x, y), share * math.sqrt(extent.prod()) / 2
            (left, top), (right, bottom) = np.clip([middle - reach, middle + reach], 0, extent).astype(int)
            yield image[top:bottom, left:right], middle

    for view, middle in views():
        if (basis := _zooming(_rough, view, _ROUGH_SIDE, 500)) is not None:
            yield basis, middle
