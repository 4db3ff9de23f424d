"""Recognising an image that has been seen before, resized, recompressed or (for a repeat) cut at another phase."""

import math

import numpy as np
from jaxtyping import Float, UInt8
from scipy import fft, ndimage

from sp_batik_jax.images import Picture

Signature = UInt8[np.ndarray, "32 32 3"]

# Copies differ by under this share of their contrast, and nowhere by more than so many grey levels.
_TOLERANCE = 0.12
_LOCAL_LIMIT = 14
_LEAST_ALLOWANCE = 0.5  # grey levels, for rounding
_SIDE = 32
_BLUR = 1.2  # of a thumbnail's pixels
# A key is the strength of an image's broadest waves, up to so many to a side.
_WAVES = 6
_FREQUENCIES = np.r_[:_WAVES, 1 - _WAVES : 0]
_LEADING = 36  # of a key's numbers rule out nearly all of a similar colour
_MOST_COMPARED = 3
# What each shift does to a spectrum: every third of a pixel all the way round, then twentieths close by.
_SHIFTS = [
    np.exp(2j * np.pi * np.outer(shifts, fft.fftfreq(_SIDE))).astype(np.complex64)
    for shifts in (np.arange(3 * _SIDE) / 3, np.arange(-5, 6) / 20)
]


def signature(thumbnail: UInt8[np.ndarray, "64 64 3"]) -> Signature:
    """Blurred enough that it can be shifted by any fraction of a pixel."""
    blurred = ndimage.gaussian_filter(thumbnail.astype(np.float32), (_BLUR, _BLUR, 0), mode="wrap")
    return np.rint(blurred[::2, ::2]).astype(np.uint8)


def _allowance(image: Picture) -> float:
    return _TOLERANCE * math.sqrt(image.var(axis=(0, 1)).mean()) + _LEAST_ALLOWANCE


def _aligned(image: Signature, target: Signature) -> Float[np.ndarray, "32 32 3"]:
    """The image, shifted round to where it best matches the target: to a third of a pixel, then to a twentieth."""
    spectrum, wanted = (fft.fft2(each.astype(np.float32), axes=(0, 1)) for each in (image, target))
    cross = np.einsum("yxc,yxc->yx", wanted, spectrum.conj())
    down = across = np.ones(_SIDE, np.complex64)
    for waves in _SHIFTS:
        rows, columns = waves * down, waves * across
        # Not matrix products, for which BLAS would wake threads that cost ten times the arithmetic.
        matches = np.einsum("ix,jx->ij", np.einsum("iy,yx->ix", rows, cross), columns).real
        y, x = divmod(int(matches.argmax()), len(waves))
        down, across = rows[y], columns[x]
    return fft.ifft2(spectrum * np.outer(down, across).conj()[..., None], axes=(0, 1)).real


def alike(first: Signature, second: Signature, any_phase: bool = False) -> bool:
    """Whether one is a copy of the other, both overall and at every spot."""
    difference = (_aligned(first, second) if any_phase else first.astype(np.float32)) - second
    return bool(np.abs(difference).max() <= _LOCAL_LIMIT and np.sqrt(np.mean(difference**2)) <= _allowance(second))


class Seen:
    """The distinct images so far, at about 4 kB each."""

    def __init__(self, capacity: int, any_phase: bool) -> None:
        self._any_phase = any_phase
        self._names: list[str] = []
        self._signatures = np.empty((capacity, _SIDE, _SIDE, 3), np.uint8)
        self._keys = np.empty((capacity, len(_FREQUENCIES) * _WAVES * 3), np.float32)
        self._means = np.empty((3, capacity), np.float32)

    def original_of(self, name: str, image: Signature) -> str | None:
        """The name of an earlier copy of the image. If there is none, the image is remembered."""
        count, limit = len(self._names), _allowance(image)
        # No phase changes the spectrum's magnitudes, and they differ by no more than the images do.
        key = np.abs(fft.rfft2(image, axes=(0, 1), norm="forward")[_FREQUENCIES, :_WAVES]).ravel() / np.sqrt(3)
        # The first three are the mean colour, which rules out most images at a glance.
        near = np.flatnonzero((np.abs(self._means[:, :count] - key[:3, None]) <= limit).all(axis=0))
        near = near[np.linalg.norm(self._keys[near, :_LEADING] - key[:_LEADING], axis=1) <= limit]
        distances = np.linalg.norm(self._keys[near] - key, axis=1)
        for index in np.argsort(distances, kind="stable")[:_MOST_COMPARED]:
            if distances[index] <= limit and alike(self._signatures[near[index]], image, self._any_phase):
                return self._names[near[index]]
        self._names.append(name)
        self._signatures[count], self._keys[count], self._means[:, count] = image, key, key[:3]
        return None
