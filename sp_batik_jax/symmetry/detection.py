"""Finding the group that a set of images shares (the paper's Eq. 1), or that one tile has."""

import math
from collections.abc import Iterable

import numpy as np
import scipy
from jaxtyping import Float, Int, Shaped, UInt8

from sp_batik_jax import symmetry
from sp_batik_jax.symmetry import FLIPS, GROUPS, IDENTITY, OPERATIONS, Group, Operation, closure, difference

Tile = UInt8[np.ndarray, "_height _width _channels"]
Errors = Float[np.ndarray, "count operations"]
"""Each image's error under each of `OPERATIONS`."""

SIZE = 64
# An image has a symmetry up to this error, and a set has it if no more than this share goes without.
HAS = 0.3
ODD_SHARE = 0.1
# What JPEG or resizing leaves of a symmetry: an error this share of the contrast, and no patch off by this many levels.
_ERROR_SHARE = 0.15
_PATCH_LEVELS = 20
_PATCH = 4
_SHADING = 3  # the blur, in a thumbnail's pixels, that leaves only its broad shading

_ALL = list(OPERATIONS.values())
_PERMUTATIONS = np.stack([operation.permutation(SIZE).ravel() for operation in _ALL])
_DOWN, _ACROSS = np.fft.fftfreq(SIZE)[:, None, None], np.fft.rfftfreq(SIZE)[:, None]
# The spectrum of that blur where it is round on a hexagonal cell.
_HEXAGONAL_SHADING = np.exp(-8 / 3 * (np.pi * _SHADING) ** 2 * (_DOWN**2 + _DOWN * _ACROSS + _ACROSS**2))


def errors(small: UInt8[np.ndarray, "64 64 3"]) -> Float[np.ndarray, " operations"]:
    """A thumbnail's error under each of `OPERATIONS`: 0 if it is unchanged, about 1 if it is unrelated.

    It is the RMS change over √2 times the image's contrast. Broad shading counts for a fifth, so that a vignette,
    which has every symmetry, can't stand in for the pattern.
    """
    pixels = small.astype(np.float32)
    square = scipy.ndimage.gaussian_filter(pixels, (_SHADING, _SHADING, 0), mode="wrap")
    hexagonal = scipy.fft.irfft2(scipy.fft.rfft2(pixels, axes=(0, 1)) * _HEXAGONAL_SHADING, axes=(0, 1))
    hexagonal = hexagonal.astype(np.float32)
    count = len(symmetry.SQUARE_OPERATIONS)
    return np.concat(
        [
            _errors(pixels - 0.8 * square, _PERMUTATIONS[:count]),
            _errors(pixels - 0.8 * hexagonal, _PERMUTATIONS[count:]),
        ]
    )


def _errors(image: Float[np.ndarray, "64 64 3"], permutations: Int[np.ndarray, "n _pixels"]) -> Float[np.ndarray, " n"]:
    detail = image.reshape(-1, 3)
    detail = detail - detail.mean(axis=0)
    changes = ((np.take(detail, moved, axis=0) - detail).ravel() for moved in permutations)
    squares = np.array([np.einsum("i,i", change, change) for change in changes])
    # The 4 is two grey levels squared, so that a nearly blank image is not judged on its noise.
    return np.sqrt(squares / detail.size / (2 * (detail.var() + 4)))


def worst(measured: Errors, operations: Iterable[Operation]) -> Float[np.ndarray, " count"]:
    """Each image's largest error under these operations."""
    return measured[:, [_ALL.index(op) for op in operations if op != IDENTITY]].max(axis=1, initial=0)


def common(measured: Errors, limit: float = HAS) -> Group:
    """The group that all but a few odd images have within `limit`, grown from the operations that fit best."""

    def holds(operations: Iterable[Operation]) -> bool:
        return bool(np.mean(worst(measured, operations) > limit) <= ODD_SHARE)

    def grown(found: Group, kind: dict[str, Operation]) -> Group:
        for operation in sorted(kind.values(), key=lambda each: means[_ALL.index(each)]):
            if operation not in found and holds([operation]) and holds(larger := closure({*found, operation})):
                found = larger
        return found

    means = measured.mean(axis=0)
    square = grown(GROUPS["p1"], symmetry.SQUARE_OPERATIONS)
    hexagonal = grown(GROUPS["p3"], symmetry.HEXAGONAL_OPERATIONS) if holds(GROUPS["p3"]) else square
    return max(square, hexagonal, key=len)


def is_threefold(tile: Shaped[np.ndarray, "_height _width _channels"]) -> bool:
    """Whether it has a hexagonal group exactly. A blank tile, or a square grid of lone pixels, does not count."""
    return (
        np.array_equal(tile[0], tile[:, 0])  # which dismisses most tiles at once
        and np.array_equal(tile[0], tile.diagonal()[:, -np.arange(len(tile))].T)
        and np.array_equal(OPERATIONS["t120"](tile), tile)
        and not np.array_equal(tile[1:], tile[:0:-1])
    )


def exact(tile: Tile) -> Group:
    """The operations that leave every pixel as it is."""
    kind = symmetry.HEXAGONAL_OPERATIONS if is_threefold(tile) else symmetry.SQUARE_OPERATIONS
    return closure(op for op in kind.values() if op.fits(*tile.shape[:2]) and np.array_equal(op(tile), tile))


def _worst_patch(values: Int[np.ndarray, "_height _width _channels"]) -> float:
    side = min(_PATCH, *values.shape[:2])
    rows, columns = values.shape[0] // side, values.shape[1] // side
    patches = values[: rows * side, : columns * side].reshape(rows, side, columns, side, -1)
    return float(np.abs(patches.mean(axis=(1, 3))).max())


def near(tile: Tile) -> Group:
    """The group that a tile has but for the faint errors of JPEG and resizing. Even a small signature breaks it."""
    rows = slice(None, None, max(1, len(tile) // SIZE))  # enough to dismiss most operations
    limit = _ERROR_SHARE * float(tile[rows].std(axis=(0, 1)).mean())

    def error(moved: Tile) -> float:
        mean = float(difference(moved[rows], tile[rows]))
        faint = mean <= limit and (
            np.array_equal(moved, tile) or _worst_patch(moved.astype(np.int16) - tile) <= _PATCH_LEVELS
        )
        return mean if faint else math.inf

    return common(np.array([[error(op(tile)) if op.fits(*tile.shape[:2]) else math.inf for op in _ALL]]), limit)


def name(operations: Group) -> str:
    """The largest named group among the operations; of equals, the one with most mirrors through the centre."""
    flips = {OPERATIONS[flip] for flip in FLIPS}
    within = [group for group, members in GROUPS.items() if members <= operations]
    return max(within, key=lambda group: (len(GROUPS[group]), len(GROUPS[group] & flips)))
