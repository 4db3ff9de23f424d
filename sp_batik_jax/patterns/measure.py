"""What a single tile's pixels show: its symmetry, and whether it is in flat colours."""

import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image

from sp_batik_jax import images, symmetry

Inks = UInt8[np.ndarray, "_ 3"]
Labels = UInt8[np.ndarray, "_ _"]
Operations = frozenset[symmetry.Operation]

MAX_INKS = 32
# What JPEG or resizing leaves of a symmetry: an error this share of the contrast, and no patch off by this many levels.
_ERROR_SHARE = 0.15
_PATCH_LEVELS = 20
_PATCH = 4


def fits(operation: symmetry.Operation, height: int, width: int) -> bool:
    odd_shift = (operation.shift_y and height % 2) or (operation.shift_x and width % 2)
    return not odd_shift and (height == width or not operation.transpose)


def _generated(candidates: list[symmetry.Operation], holds: Operations) -> Operations:
    """The largest group found by adding candidates in turn, all of whose members hold."""
    found = symmetry.closure([])
    for operation in candidates:
        larger = found if operation in found else symmetry.closure([*found, operation])
        found = larger if larger <= holds else found
    return found


def exact_symmetry(pixels: images.Picture) -> Operations:
    """The operations that leave every pixel as it is."""
    fitting = [op for op in symmetry.OPERATIONS.values() if fits(op, *pixels.shape[:2])]
    return frozenset({symmetry.IDENTITY, *(op for op in fitting if np.array_equal(op(pixels), pixels))})


def _patch_means(values: Int[np.ndarray, "_ _ 3"]) -> np.ndarray:
    side = min(_PATCH, *values.shape[:2])
    rows, columns = values.shape[0] // side, values.shape[1] // side
    return values[: rows * side, : columns * side].reshape(rows, side, columns, side, 3).mean(axis=(1, 3))


def near_symmetry(pixels: images.Picture) -> Operations:
    """The group that the tile has, exactly or but for the faint errors of JPEG and resizing."""
    height, width = pixels.shape[:2]
    values = pixels.astype(np.int16)
    rows = slice(None, None, max(1, height // 64))  # enough to dismiss most operations
    allowed = _ERROR_SHARE * values[rows].std(axis=(0, 1)).mean()
    errors = {}
    for op in symmetry.OPERATIONS.values():
        if fits(op, height, width):
            moved = op(values)
            error = float(np.abs(moved[rows] - values[rows]).mean())
            if error <= allowed and (
                np.array_equal(moved, values) or np.abs(_patch_means(moved - values)).max() <= _PATCH_LEVELS
            ):
                errors[op] = error
    return _generated(sorted(errors, key=errors.__getitem__), frozenset({symmetry.IDENTITY, *errors}))


def describe(operations: Operations) -> str:
    """The largest named group among the operations, or "" for none."""
    name = max((n for n, members in symmetry.GROUPS.items() if members <= operations), key=_order)
    return "" if name == "p1" else name


def _order(name: str) -> int:
    return len(symmetry.GROUPS[name])


def pack(colours: UInt8[np.ndarray, "*shape 3"]) -> Int[np.ndarray, "*shape"]:
    """Each colour as one number, 0xRRGGBB."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    return np.asarray(red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue)


def flat_colours(pixels: images.Picture) -> tuple[Inks, Labels] | None:
    """The tile's colours, commonest first, and each pixel's place among them; None if it has more than `MAX_INKS`."""
    counted = Image.fromarray(pixels).getcolors(MAX_INKS)
    if counted is None:
        return None
    inks = np.array([colour for _, colour in sorted(counted, reverse=True)], np.uint8)
    packed, labels = pack(pixels), np.zeros(pixels.shape[:2], np.uint8)
    for label, ink in enumerate(pack(inks)):
        labels[packed == ink] = label
    return inks, labels
