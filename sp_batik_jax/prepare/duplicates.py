"""Recognising an image that has been seen before, resized, recompressed or (for a repeat) cut at another phase."""

import numpy as np
from jaxtyping import UInt8
from scipy import fft, ndimage

from sp_batik_jax.images import Picture

Signature = UInt8[np.ndarray, "32 32 3"]

# Copies differ by under this share of their contrast, and nowhere by more than so many grey levels.
_TOLERANCE = 0.12
_LOCAL_LIMIT = 14
_FREQUENCIES = np.r_[0:6, -5:0]
_LEADING = 36  # of a key's numbers rule out nearly all of a similar colour
_MOST_COMPARED = 3
_SHIFTS = [
    np.exp(2j * np.pi * np.outer(shifts, fft.fftfreq(32))).astype(np.complex64)
    for shifts in (np.arange(96) / 3, np.arange(-5, 6) / 20)
]


def signature(thumbnail: UInt8[np.ndarray, "64 64 3"]) -> Signature:
    """Blurred enough that it can be shifted by any fraction of a pixel."""
    blurred = ndimage.gaussian_filter(thumbnail.astype(np.float32), (1.2, 1.2, 0), mode="wrap")
    return np.rint(blurred[::2, ::2]).astype(np.uint8)


def _allowance(image: Picture) -> float:
    return _TOLERANCE * float(np.sqrt(image.var(axis=(0, 1)).mean())) + 0.5


def _aligned(image: Signature, target: Signature) -> np.ndarray:
    """The image, shifted round to where it best matches the target: to a third of a pixel, then to a twentieth."""
    spectrum, wanted = (fft.fft2(each.astype(np.float32), axes=(0, 1)) for each in (image, target))
    cross = np.einsum("yxc,yxc->yx", wanted, spectrum.conj())
    down = across = np.ones(32, np.complex64)
    for waves in _SHIFTS:
        rows, columns = waves * down, waves * across
        # Not matrix products, for which BLAS would wake threads that cost ten times the arithmetic.
        matches = np.einsum("ix,jx->ij", np.einsum("iy,yx->ix", rows, cross), columns).real
        y, x = divmod(int(matches.argmax()), len(waves))
        down, across = rows[y], columns[x]
    return fft.ifft2(spectrum * np.outer(down, across).conj()[..., None], axes=(0, 1)).real


def alike(first: Signature, second: Signature, any_phase: bool = False) -> bool:
    difference = (_aligned(first, second) if any_phase else first.astype(np.float32)) - second
    return bool(np.abs(difference).max() <= _LOCAL_LIMIT and np.sqrt(np.mean(difference**2)) <= _allowance(second))


class Seen:
    """The distinct images so far, at about 4 kB each."""

    def __init__(self, capacity: int, any_phase: bool) -> None:
        self._any_phase = any_phase
        self._names: list[str] = []
        self._signatures = np.empty((capacity, 32, 32, 3), np.uint8)
        self._keys = np.empty((capacity, len(_FREQUENCIES) * 6 * 3), np.float32)
        self._means = np.empty((3, capacity), np.float32)

    def original_of(self, name: str, image: Signature) -> str | None:
        """The name of an earlier copy of the image. If there is none, the image is remembered."""
        count, limit = len(self._names), _allowance(image)
        # No phase changes the spectrum's magnitudes, and they differ by no more than the images do.
        key = np.abs(fft.rfft2(image, axes=(0, 1), norm="forward")[_FREQUENCIES, :6]).ravel() / np.sqrt(3)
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
