"""How well an image matches itself under every shift, and the shifts where it matches best.

Throughout this package a point or vector is (x, y) in pixels, and pixel i covers i to i + 1.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import fft, ndimage

from sp_batik_jax import images
from sp_batik_jax.images import Picture

Planes = Float[np.ndarray, "3 _ _"]
Surface = Float[np.ndarray, "_ _"]
Vector = Float[np.ndarray, "2"]
Points = Float[np.ndarray, "... 2"]

_LONGEST_SHIFT = 0.88
_MOST_PEAKS = 400
# Interpolation through seven samples, at 65 positions within a pixel either side of the middle one.
_FINE = np.linspace(-1, 1, 65)
_THROUGH_SEVEN = np.vander(_FINE, 7) @ np.linalg.inv(np.vander(np.arange(-3.0, 4), 7))


class Peaks(NamedTuple):
    """Shifts that match better than their neighbours, shortest first, with one of each pair ±t."""

    shifts: Float[np.ndarray, "peaks 2"]
    mismatch: Float[np.ndarray, " peaks"]
    """The mean squared difference between the image and its shifted self."""
    sharpness: Float[np.ndarray, " peaks"]
    """The peak's curvature over that at no shift, where it is least: near 0 on a ridge or a blank overlap."""


def reduced(image: Picture, side: int) -> tuple[Planes, Vector]:
    """Colour planes of at most side² pixels, and the image's pixels to each of theirs."""
    height, width = image.shape[:2]
    scale = max(1.0, math.sqrt(height * width) / side)
    small = images.resize(images.coarsened(image, side), (max(1, round(height / scale)), max(1, round(width / scale))))
    planes = np.ascontiguousarray(small.transpose(2, 0, 1), np.float32)
    return planes, np.array([width / small.shape[1], height / small.shape[0]])


def blurred(planes: Planes, sigma: float) -> Planes:
    return ndimage.gaussian_filter(planes, (0, sigma, sigma), truncate=3)


def evenly_lit(planes: Planes, reach: float) -> Planes:
    """Without changes of brightness and contrast that are broader than `reach`; its variance is about 1."""
    width = 2 * round(reach) + 1

    def smooth(values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(ndimage.uniform_filter(values, width, axes=(-2, -1)), width, axes=(-2, -1))

    detail = planes - smooth(planes)
    power = np.mean(detail**2, axis=0)
    return detail / np.sqrt(smooth(power) + 0.1 * power.mean() + 1)


def _overlap_sums(values: Surface, reach: tuple[int, int]) -> Surface:
    """For each shift, the sum of the values that stay inside the image."""
    for longest in reach:
        totals = np.cumsum(values, axis=0, dtype=np.float64)
        values = np.concatenate([totals[-1] - totals[:longest][::-1], totals[::-1][: longest + 1]]).T
    return values.astype(np.float32)


def mismatch(planes: Planes) -> tuple[Surface, Surface]:
    """The mean squared difference at every shift, with no shift in the middle, and the share that overlaps there."""
    _, height, width = planes.shape
    planes = planes - planes.mean(axis=(1, 2), keepdims=True)
    down, across = int(height * _LONGEST_SHIFT), int(width * _LONGEST_SHIFT)
    padded = fft.next_fast_len(height + down, True), fft.next_fast_len(width + across, True)
    power = sum(np.abs(fft.rfft2(plane, padded)) ** 2 for plane in planes)
    products = np.roll(fft.irfft2(power, padded), (down, across), (0, 1))[: 2 * down + 1, : 2 * across + 1]
    energy = _overlap_sums(np.einsum("cyx,cyx->yx", planes, planes), (down, across))
    rows, columns = (
        1 - np.abs(np.arange(-n, n + 1, dtype=np.float32)) / side for n, side in ((down, height), (across, width))
    )
    overlap = np.outer(rows, columns)
    return (energy + energy[::-1, ::-1] - 2 * products) / (overlap * planes.size), overlap


def partial_mismatch(planes: Planes) -> tuple[Surface, Surface]:
    """One less the correlation at every shift, and the share that overlaps, for planes that are 0 where unseen."""
    reach = [int(side * _LONGEST_SHIFT) for side in planes.shape[1:]]
    padded = [fft.next_fast_len(side + most, True) for side, most in zip(planes.shape[1:], reach, strict=True)]
    energy = np.einsum("cyx,cyx->yx", planes, planes)
    *colours, power, seen = fft.rfft2(np.stack([*planes, energy, np.sign(energy)]), padded)
    spectra = np.stack([sum(np.abs(colour) ** 2 for colour in colours), (power * seen.conj()).real, np.abs(seen) ** 2])
    products, energies, overlap = np.roll(fft.irfft2(spectra, padded), reach, (1, 2))[
        :, : 2 * reach[0] + 1, : 2 * reach[1] + 1
    ]
    return 1 - products / np.maximum(energies, 1), overlap / overlap.max()


def at(surface: Surface, shifts: Float[np.ndarray, "shifts 2"]) -> Float[np.ndarray, " shifts"]:
    return ndimage.map_coordinates(surface, (shifts[:, ::-1] + np.array(surface.shape) // 2).T, order=1, mode="nearest")


def _curvatures(around: Float[np.ndarray, "peaks 7 7"]) -> Float[np.ndarray, "peaks 2 2"]:
    xx = around[:, 3, 2] - 2 * around[:, 3, 3] + around[:, 3, 4]
    yy = around[:, 2, 3] - 2 * around[:, 3, 3] + around[:, 4, 3]
    xy = (around[:, 4, 4] + around[:, 2, 2] - around[:, 2, 4] - around[:, 4, 2]) / 4
    return np.stack([xx, xy, xy, yy], axis=1).reshape(-1, 2, 2).astype(np.float64)


def peaks(surface: Surface, overlap: Surface, least_overlap: float, worst: float) -> Peaks:
    """The mismatch's minima that are under `worst`, to a thirty-second of a pixel."""
    middle = np.array(surface.shape) // 2
    allowed = (surface < worst) & (overlap >= least_overlap)
    allowed[: middle[0]] = allowed[middle[0], : middle[1] + 1] = allowed[-3:] = allowed[:, :3] = allowed[:, -3:] = False
    spots = np.argwhere(allowed)
    for step in np.ndindex(3, 3):
        spots = spots[surface[*spots.T] <= surface[*(spots + step - 1).T]]
    if len(spots) > _MOST_PEAKS:  # the nearest hold the basis, and the best set the standard
        ranks = np.argsort(np.hypot(*(spots - middle).T)), np.argsort(surface[*spots.T])
        spots = spots[np.union1d(*(rank[: _MOST_PEAKS // 2] for rank in ranks))]

    windows = np.lib.stride_tricks.sliding_window_view(surface, (7, 7))
    around = windows[*(spots - 3).T]
    fine = (_THROUGH_SEVEN @ around @ _THROUGH_SEVEN.T).reshape(len(spots), len(_FINE) ** 2)
    offsets = _FINE[np.stack(np.divmod(fine.argmin(axis=1), len(_FINE)), axis=1)]
    shifts = (spots - middle + offsets)[:, ::-1]
    unshifted = _curvatures(windows[*(middle - 3)][None])[0]
    unshifted += np.eye(2) * (1e-4 * np.trace(unshifted) + 1e-9)
    sharpness = np.linalg.eigvals(np.linalg.solve(unshifted, _curvatures(around))).real.min(axis=1)
    order = np.argsort(np.hypot(*shifts.T), kind="stable")
    return Peaks(shifts[order], fine.min(axis=1).clip(0)[order], sharpness[order])


def match(image: Picture, shifts: Float[np.ndarray, "shifts 2"]) -> float:
    """The correlation between scattered pixels and those one shift along, for the worst of the shifts."""
    rng, last = np.random.default_rng(0), np.array(image.shape[1::-1]) - 1
    variance = image[*rng.integers(image.shape[:2], size=(2000, 2)).T].var(axis=0).mean() + 1
    worst = 0.0
    for shift in np.clip(shifts, -last, last):  # a whole tile's shift thus compares its opposite edges
        starts = np.maximum(-shift, 0) + rng.random((2000, 2)) * (last - np.abs(shift))
        here, there = (
            np.stack([ndimage.map_coordinates(image[..., c], spots.T[::-1], float, 1, "nearest") for c in range(3)])
            for spots in (starts, starts + shift)
        )
        worst = max(worst, float(np.mean((here - there) ** 2) / (2 * variance)))
    return max(0.0, 1 - worst)


def largest_difference(planes: Planes, shift: Vector) -> float:
    """The worst local mismatch under one shift: it shows a small motif that the mean hides. NaNs are passed over."""
    moved, fixed = planes, planes
    for offset in shift[::-1]:  # rows, then columns, each brought to the middle axis in turn
        whole = math.floor(offset)
        t, length = float(offset - whole), planes.shape[1]
        start, stop = max(0, 1 - whole), min(length, length - whole - 2)
        cubic = (-t * (t - 1) * (t - 2) / 6, (t * t - 1) * (t - 2) / 2, -t * (t + 1) * (t - 2) / 2, t * (t * t - 1) / 6)
        taps = [weight * moved[:, start + whole + k : stop + whole + k] for k, weight in enumerate(cubic, -1)]
        moved, fixed = (part.swapaxes(1, 2) for part in (taps[0] + taps[1] + taps[2] + taps[3], fixed[:, start:stop]))
        planes = fixed
    return float(np.sqrt(np.fmax.reduce(np.mean((moved - fixed) ** 2, axis=0), axis=None)))
