"""The uniform cubic B-spline that turns a field's samples into a smooth field, with weights that are whole numbers."""

import functools

import numpy as np
from jaxtyping import Float, Float32

WEIGHT_SCALE = 2**14


@functools.lru_cache(maxsize=512)
def weights(
    source: int, target: int, start: int, stop: int, hexagonal: bool = False
) -> tuple[range, Float[np.ndarray, "_pixels _taps"]]:
    """The samples that reach some of `target` pixels, which may lie past the tile's edges, and their weights."""
    centres = 2 * np.arange(start, stop) * source + (0 if hexagonal else source - target)
    taps = range(centres[0] // (2 * target) - 1, centres[-1] // (2 * target) + 3)
    distance = np.abs(centres[:, None] - 2 * target * np.array(taps)) / (2 * target)
    far, near = (2 - distance).clip(0), (1 - distance).clip(0)
    return taps, np.rint((far * far * far - 4 * near * near * near) * (WEIGHT_SCALE / 6))


def matrix(source: int, target: int) -> Float32[np.ndarray, "target source"]:
    """The matrix that enlarges a periodic line of samples as the renderer does."""
    taps, by_tap = weights(source, target, 0, target)
    wrapped = by_tap @ np.eye(source)[np.array(taps) % source]
    return (wrapped / wrapped.sum(axis=1, keepdims=True)).astype(np.float32)
