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


def signature(thumbnail: UInt8[np.ndarray, "64 64 3"]) -> Signature:
    """Blurred enough that it can be shifted by any fraction of a pixel."""
    return np.rint(ndimage.gaussian_filter(thumbnail.astype(np.float32), (1.2, 1.2, 0), mode="wrap")[::2, ::2]).astype(
        np.uint8
    )


def _allowance(image: Picture) -> float:
    return _TOLERANCE * float(np.sqrt(image.var(axis=(0, 1)).mean())) + 0.5


def _aligned(image: Signature, target: Signature) -> np.ndarray:
    """The image, shifted round to where it best matches the target."""
    spectrum = fft.fft2(image, axes=(0, 1))
    cross = (fft.fft2(target, axes=(0, 1)) * spectrum.conj()).sum(axis=2)
    shifts = np.arange(384) / 12
    waves = np.exp(2j * np.pi * np.outer(shifts, fft.fftfreq(32)))
    y, x = np.unravel_index(np.argmax((waves @ cross @ waves.T).real), (len(shifts),) * 2)
    return fft.ifft2(spectrum * np.outer(waves[y], waves[x]).conj()[..., None], axes=(0, 1)).real


def alike(first: Signature, second: Signature, any_phase: bool = False) -> bool:
    difference = (_aligned(first, second) if any_phase else first.astype(np.float32)) - second
    return bool(np.sqrt(np.mean(difference**2)) <= _allowance(second) and np.abs(difference).max() <= _LOCAL_LIMIT)


class Seen:
    """The distinct images so far, at about 4 kB each."""

    def __init__(self, capacity: int, any_phase: bool) -> None:
        self._any_phase = any_phase
        self._names: list[str] = []
        self._signatures = np.empty((capacity, 32, 32, 3), np.uint8)
        self._keys = np.empty((capacity, len(_FREQUENCIES) * 6 * 3), np.float32)
        self._colours = np.empty((capacity, 3), np.float32)

    def original_of(self, name: str, image: Signature) -> str | None:
        """The name of an earlier copy of the image. If there is none, the image is remembered."""
        count, limit = len(self._names), _allowance(image)
        # No phase changes the mean colour or the spectrum's magnitudes, and copies must be close in both.
        colour = image.mean(axis=(0, 1))
        key = np.abs(fft.rfft2(image, axes=(0, 1), norm="forward")[_FREQUENCIES, :6]).ravel() / np.sqrt(3)
        near = np.flatnonzero(np.abs(self._colours[:count] - colour).max(axis=1) <= 2 * limit)
        distances = np.linalg.norm(self._keys[near] - key, axis=1)
        for index in np.argsort(distances, kind="stable")[:8]:
            if distances[index] <= limit and alike(self._signatures[near[index]], image, self._any_phase):
                return self._names[near[index]]
        self._names.append(name)
        self._signatures[count], self._keys[count], self._colours[count] = image, key, colour
        return None
