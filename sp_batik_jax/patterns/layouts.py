"""The ways to lay tiles side by side, and whether their joins show."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Int, Shaped

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.symmetry import IDENTITY, OPERATIONS, Operation, detection
from sp_batik_jax.symmetry.cell import SQUARE, Cell
from sp_batik_jax.symmetry.seams import is_flaw

# Each layout's unit, the smallest block that repeats plainly: rows of cells, each the tile under an operation.
LAYOUTS: dict[str, list[list[Operation]]] = {
    "block": [[IDENTITY]],
    "half-drop": [[IDENTITY, OPERATIONS["y"]]],
    "brick": [[IDENTITY], [OPERATIONS["x"]]],
    "mirror": [[IDENTITY, OPERATIONS["h"]], [OPERATIONS["v"], OPERATIONS["r180"]]],
}
# A border repeats along its length only. Across it, it is mirrored into the bleed.
BORDER = "border"
_UNITS = LAYOUTS | {BORDER: [[IDENTITY], [OPERATIONS["v"]]]}
_DESCRIBED_SIDE = 256
_SQUARE = math.sin(math.radians(3))


def cells(layout: str) -> list[list[Operation]]:
    if layout not in _UNITS:
        raise UserError(f"There is no layout {layout!r}; choose one of {', '.join(LAYOUTS)}.")
    return _UNITS[layout]


def counts(layout: str) -> tuple[int, int]:
    """The tiles across and down its unit."""
    return len(cells(layout)[0]), len(cells(layout))


def suited(cell: Cell) -> list[str]:
    """The layouts that keep shapes true. Flipping a slanting cell would skew them."""
    (x, y), (u, v) = cell
    return [name for name in LAYOUTS if name != "mirror" or abs(x * u + y * v) <= _SQUARE * math.hypot(u, v)]


def unit(tile: Shaped[np.ndarray, "_ _ channels"], layout: str) -> Shaped[np.ndarray, "_ _ channels"]:
    return np.vstack([np.hstack([operation(tile) for operation in row]) for row in cells(layout)])


def unit_rows(tile: Shaped[np.ndarray, "_ _ ..."], layout: str, rows: Int[np.ndarray, "_"]) -> np.ndarray:
    """Some rows of the unit, without building the rest, which for a large tile would take much memory."""
    height, width = tile.shape[:2]
    from_row = unit(np.arange(height)[:, None, None], layout)[rows, :, 0]
    from_column = unit(np.arange(width)[None, :, None], layout)[rows // height, :, 0]
    return tile[from_row.repeat(width, axis=1), from_column]


def seams(pixels: images.Artwork, layout: str, shows: Callable[..., bool] = is_flaw) -> list[str]:
    """Which of the tile's edges would show as a line."""
    grid = cells(layout)
    beside, below = grid[0][-1](pixels), grid[-1][0](pixels)
    joins = {
        "left and right": (pixels, beside),
        "top and bottom": (pixels.swapaxes(0, 1), below.swapaxes(0, 1)),
    }
    return [edges for edges, pair in joins.items() if shows(*pair)]


def seam_warning(pixels: images.Artwork, layout: str, cell: Cell = SQUARE) -> str:
    """A sentence on where and why the layout shows a seam and which would not; "" if it shows none."""
    edges = seams(pixels, layout)
    if not edges:
        return ""
    clean = [other for other in suited(cell) if not seams(pixels, other)]
    shrink = max(1, min(pixels.shape[:2]) // _DESCRIBED_SIDE)
    small = images.resize(images.opaque(pixels), (pixels.shape[0] // shrink, pixels.shape[1] // shrink))
    group = detection.name(detection.near(small))
    subject = "this tile" if group == "p1" else f"this {group} tile"
    cause = "meet only when they are level" if "block" in clean else "don't match"
    where = edges[0] if len(edges) == 1 else "four"
    advice = f"Use {' or '.join(clean)}." if clean else "Cut the repeat again."
    return f"{layout.capitalize()} shows a seam: the {where} edges of {subject} {cause}. {advice}"
