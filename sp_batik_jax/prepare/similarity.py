"""Images as planes of numbers, how well they match themselves under every shift, and where they match best.

Throughout this package a point or vector is (x, y) in pixels, and pixel i covers i to i + 1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Inexact, Int, Real, Shaped
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from sp_batik_jax import images
from sp_batik_jax.images import Picture

Planes = Float[np.ndarray, "3 _rows _columns"]
Surface = Float[np.ndarray, "_down _across"]
"""A value for every shift, with no shift in the middle."""
Vector = Float[np.ndarray, "2"]
Points = Float[np.ndarray, "... 2"]
Shifts = Float[np.ndarray, "_shifts 2"]
Pair = Int[np.ndarray, "2"]
Raster = Shaped[np.ndarray, "_rows _columns ..."]

_LONGEST_SHIFT = 0.88  # of a side
_FAINTEST_POWER = 0.1  # of the mean, so that evening the contrast doesn't raise a blank part's noise
_MOST_PEAKS = 400
_LEAST_CURVATURE = 1e-4  # of the total, since stripes have none along their length
_SCATTERED = 2000  # pixels that stand for a whole image
# A peak is placed by the polynomial through the samples within this reach, read at these offsets in pixels.
_PEAK_REACH = 3
_PEAK_SAMPLES = 2 * _PEAK_REACH + 1
_FINE = np.linspace(-1, 1, 65)
_TO_FINE = np.vander(_FINE, _PEAK_SAMPLES) @ np.linalg.inv(np.vander(np.arange(_PEAK_SAMPLES) - _PEAK_REACH))
# The weights of the samples at -1, 0, 1 and 2, as polynomials in the place between 0 and 1.
_CUBIC = np.linalg.inv(np.vander(np.arange(-1, 3)))


class Peaks(NamedTuple):
    """Shifts that match better than their neighbours, shortest first, with one of each pair ±t."""

    shifts: Float[np.ndarray, "peaks 2"]
    mismatch: Float[np.ndarray, " peaks"]
    """The mean squared difference between the image and its shifted self."""
    sharpness: Float[np.ndarray, " peaks"]
    """The peak's curvature over that at no shift, where it is least: near 0 on a ridge or a blank overlap."""


def extent_of(image: Raster) -> Pair:
    """Its width and height, in the order of a point's coordinates."""
    return np.array(image.shape[1::-1])


def lengths(vectors: Real[np.ndarray, "count 2"]) -> Float[np.ndarray, " count"]:
    """Of each row."""
    return np.hypot(*vectors.T)


def cropped(image: Picture, low: Pair, high: Pair) -> Picture:
    """From a top left point up to a bottom right one."""
    (left, top), (right, bottom) = low, high
    return image[top:bottom, left:right]


def border(image: Raster) -> Shaped[np.ndarray, "_around _channels"]:
    """The first and last rows and columns, end to end."""
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def in_sight(image: Raster, points: Real[np.ndarray, "*grid 2"], margin: float = 0.0) -> Bool[np.ndarray, "*grid"]:
    """Which points lie further than `margin` inside the image."""
    x, y, (width, height) = points[..., 0], points[..., 1], extent_of(image)
    return (x > margin) & (y > margin) & (x < width - margin) & (y < height - margin)


def bilinear(planes: Real[np.ndarray, "planes _rows _columns"], places: Points) -> Float[np.ndarray, "planes ..."]:
    """Each plane at (x, y) places, counted from its first pixel's centre. Past its edge, the edge goes on."""
    where = np.moveaxis(places, -1, 0)[::-1]
    return np.stack([ndimage.map_coordinates(plane, where, float, order=1, mode="nearest") for plane in planes])


def at_most(image: Picture, longest: int) -> Picture:
    """Shrunk if its longer side is over `longest`, but never enlarged."""
    return images.fit(image, min(longest, max(image.shape[:2])))


def reduced(image: Picture, side: int) -> tuple[Planes, Vector]:
    """Colour planes of at most side² pixels, and the image's pixels to each of theirs."""
    extent = extent_of(image)
    scale = max(1.0, math.sqrt(extent.prod()) / side)
    width, height = (max(1, round(length / scale)) for length in extent)
    small = images.resize(images.coarsened(image, side), (height, width))
    return np.ascontiguousarray(small.transpose(2, 0, 1), np.float32), extent / (width, height)


def blurred(planes: Planes, sigma: float, trim: int = 0) -> Planes:
    """By a Gaussian, and without `trim` pixels at each edge, where the blur had to guess."""
    kept = slice(trim, -trim or None)
    return ndimage.gaussian_filter(planes, (0, sigma, sigma), truncate=3)[:, kept, kept]


def evenly_lit(planes: Planes, reach: float) -> Planes:
    """Without changes of brightness and contrast that are broader than `reach`; its variance is about 1."""

    def smooth(values: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
        for _ in range(2):  # two boxes make a triangle, at a cost that doesn't grow with its reach
            values = ndimage.uniform_filter(values, 2 * round(reach) + 1, axes=(-2, -1))
        return values

    detail = planes - smooth(planes)
    power = np.mean(detail**2, axis=0)
    return detail / np.sqrt(smooth(power) + _FAINTEST_POWER * power.mean() + 1)


def centred(planes: Planes) -> Planes:
    """Less each plane's mean."""
    return planes - planes.mean(axis=(1, 2), keepdims=True)


def scattered_variance(image: Picture, rng: np.random.Generator, count: int) -> Float[np.ndarray, "3"]:
    """Each colour's, from `count` pixels, which is quick however large the image is."""
    return image[*rng.integers(image.shape[:2], size=(count, 2)).T].var(axis=0)


def power_spectrum(planes: Planes, padded: Sequence[int] | None = None) -> Float[np.ndarray, "_down _across"]:
    """Summed over the colours. Its inverse transform is their correlation with themselves, wrapping round."""
    return np.sum(np.abs(fft.rfft2(planes, padded)) ** 2, axis=0)


def _padding(planes: Planes) -> tuple[list[int], list[int]]:
    """The longest shifts down and across, and a shape for transforms in which those don't wrap round."""
    reach = [int(side * _LONGEST_SHIFT) for side in planes.shape[1:]]
    return reach, [fft.next_fast_len(side, real=True) for side in np.add(planes.shape[1:], reach)]


def _by_shift(spectrum: Inexact[np.ndarray, "_down _across"], reach: list[int], padded: list[int]) -> Surface:
    down, across = reach
    return np.roll(fft.irfft2(spectrum, padded), reach, (0, 1))[: 2 * down + 1, : 2 * across + 1]


def _overlap_sums(values: Float[np.ndarray, "_rows _columns"], reach: list[int]) -> Surface:
    """For each shift, the sum of the values that stay inside the image."""
    for longest in reach:
        totals = np.cumsum(values, axis=0, dtype=np.float64)
        values = np.concatenate([totals[-1] - totals[:longest][::-1], totals[::-1][: longest + 1]]).T
    return values.astype(np.float32)


def mismatch(planes: Planes) -> tuple[Surface, Surface]:
    """The mean squared difference at every shift, and the share that overlaps there."""
    planes = centred(planes)
    reach, padded = _padding(planes)
    products = _by_shift(power_spectrum(planes, padded), reach, padded)
    energy = _overlap_sums(np.sum(planes**2, axis=0), reach)
    distances = (np.abs(np.arange(-longest, longest + 1, dtype=np.float32)) for longest in reach)
    overlap = np.outer(*(1 - distance / side for distance, side in zip(distances, planes.shape[1:], strict=True)))
    # (a − b)² = a² + b² − 2ab, and the energy of b is that of a under the opposite shift.
    return (energy + np.flip(energy) - 2 * products) / (overlap * planes.size), overlap


def partial_mismatch(planes: Planes) -> tuple[Surface, Surface]:
    """One less the correlation at every shift, and the share that overlaps, for planes that are 0 where unseen.

    What overlaps is then no rectangle, so this takes twice the transforms of `mismatch`.
    """
    reach, padded = _padding(planes)
    squares = np.sum(planes**2, axis=0)
    energy, seen = fft.rfft2([squares, np.sign(squares)], padded)
    spectra = power_spectrum(planes, padded), (energy * seen.conj()).real, np.abs(seen) ** 2
    products, energies, overlap = (_by_shift(spectrum, reach, padded) for spectrum in spectra)
    return 1 - products / np.maximum(energies, 1), overlap / overlap.max()


def worst_along(surface: Surface, rays: Float[np.ndarray, "_steps rays 2"]) -> Float[np.ndarray, " rays"]:
    """The largest mismatch among each ray's shifts."""
    return bilinear(surface[None], rays + extent_of(surface) // 2)[0].max(axis=0)


def _curvatures(surface: Surface, spots: Int[np.ndarray, "spots 2"]) -> Float[np.ndarray, "spots 2 2"]:
    """The Hessian at each (row, column), by finite differences."""
    near = sliding_window_view(surface, (3, 3))[*(spots - 1).T]
    first, second = np.array([[-0.5, 0, 0.5], [1, -2, 1]])
    xx, xy, yy = near[:, 1] @ second, first @ near @ first, near[:, :, 1] @ second
    return np.transpose([[xx, xy], [xy, yy]])


def peaks(surface: Surface, overlap: Surface, least_overlap: float, worst: float) -> Peaks:
    """The mismatch's minima that are under `worst`, to a thirty-second of a pixel."""
    middle = row, column = np.array(surface.shape) // 2
    allowed = (surface < worst) & (overlap >= least_overlap)
    allowed[:row] = allowed[row, : column + 1] = False  # t and −t match alike
    allowed[-_PEAK_REACH:] = allowed[:, :_PEAK_REACH] = allowed[:, -_PEAK_REACH:] = False
    spots = np.argwhere(allowed)
    for step in np.ndindex(3, 3):
        spots = spots[surface[*spots.T] <= surface[*(spots + step - 1).T]]
    if len(spots) > _MOST_PEAKS:  # the nearest hold the basis, and the best set the standard
        ranks = np.argsort([lengths(spots - middle), surface[*spots.T]])
        spots = spots[np.unique(ranks[:, : _MOST_PEAKS // 2])]

    around = sliding_window_view(surface, (_PEAK_SAMPLES, _PEAK_SAMPLES))[*(spots - _PEAK_REACH).T]
    fine = (_TO_FINE @ around @ _TO_FINE.T).reshape(-1, len(_FINE) ** 2)
    offsets = _FINE[np.transpose(np.divmod(fine.argmin(axis=1), len(_FINE)))]
    shifts = (spots - middle + offsets)[:, ::-1]

    unshifted = _curvatures(surface, middle[None])[0]
    unshifted += np.eye(2) * (_LEAST_CURVATURE * np.trace(unshifted) + 1e-9)
    sharpness = np.linalg.eigvals(np.linalg.solve(unshifted, _curvatures(surface, spots))).real.min(axis=1)
    order = np.argsort(lengths(shifts), kind="stable")
    return Peaks(shifts[order], fine.min(axis=1).clip(0)[order], sharpness[order])


def match(image: Picture, shifts: Shifts) -> float:
    """The correlation between scattered pixels and those one shift along, for the worst of the shifts."""
    rng, last, planes = np.random.default_rng(0), extent_of(image) - 1, image.transpose(2, 0, 1)
    variance = scattered_variance(image, rng, _SCATTERED).mean() + 1
    worst = 0.0
    for shift in np.clip(shifts, -last, last):  # a whole tile's shift thus compares its opposite edges
        starts = np.maximum(-shift, 0) + rng.random((_SCATTERED, 2)) * (last - np.abs(shift))
        differences = bilinear(planes, starts) - bilinear(planes, starts + shift)
        worst = max(worst, float(np.mean(differences**2) / (2 * variance)))
    return max(0.0, 1 - worst)


def largest_difference(planes: Planes, shift: Vector) -> float:
    """The worst local mismatch under one shift: it shows a small motif that the mean hides. NaNs are passed over."""
    moved = fixed = planes
    for offset in shift[::-1]:  # rows, then columns, each brought to the middle axis in turn
        whole, length = math.floor(offset), fixed.shape[1]
        start, stop = max(0, 1 - whole), min(length, length - whole - 2)  # where all four samples exist
        weights = np.polyval(_CUBIC, offset - whole).tolist()
        taps = [weight * moved[:, start + step : stop + step] for step, weight in enumerate(weights, whole - 1)]
        moved, fixed = sum(taps[1:], taps[0]).mT, fixed[:, start:stop].mT
    squares = np.mean((moved - fixed) ** 2, axis=0)
    return math.sqrt(np.fmax.reduce(squares, axis=None))
