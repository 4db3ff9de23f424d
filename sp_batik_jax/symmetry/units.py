"""The layouts, which are ways to lay tiles side by side. A layout's unit is the smallest block that repeats plainly."""

import math

import numpy as np
from jaxtyping import Shaped

from sp_batik_jax.errors import UserError
from sp_batik_jax.symmetry import IDENTITY, OPERATIONS, Operation
from sp_batik_jax.symmetry.cell import Cell

# A unit: rows of cells, each the tile under an operation.
Cells = list[list[Operation]]

BLOCK = [[IDENTITY]]
LAYOUTS: dict[str, Cells] = {
    "block": BLOCK,
    "half-drop": [[IDENTITY, OPERATIONS["y"]]],
    "brick": [[IDENTITY], [OPERATIONS["x"]]],
    "mirror": [[IDENTITY, OPERATIONS["h"]], [OPERATIONS["v"], OPERATIONS["r180"]]],
}
# A border repeats along its length only. Across it, it is mirrored into the bleed.
BORDER = "border"
_UNITS = LAYOUTS | {BORDER: [[IDENTITY], [OPERATIONS["v"]]]}
_SQUARE_CORNER = math.sin(math.radians(3))


def cells(layout: str) -> Cells:
    """The unit of a layout, by its name."""
    if layout not in _UNITS:
        raise UserError(f"There is no layout {layout!r}; choose one of {', '.join(LAYOUTS)}.")
    return _UNITS[layout]


def counts(layout: str) -> tuple[int, int]:
    """The tiles across and down its unit."""
    return len(cells(layout)[0]), len(cells(layout))


def suited(cell: Cell) -> list[str]:
    """The layouts that keep shapes true. Flipping a slanting cell would skew them."""
    is_square_cornered = abs(np.dot(cell.across, cell.down)) <= _SQUARE_CORNER * math.hypot(*cell.down)
    return [name for name in LAYOUTS if name != "mirror" or is_square_cornered]


def unit(
    tile: Shaped[np.ndarray, "_height _width channels"], cells: Cells
) -> Shaped[np.ndarray, "_rows _columns channels"]:
    """The tile laid out as one unit."""
    return np.vstack([np.hstack([operation(tile) for operation in row]) for row in cells])


def piece(tile: Shaped[np.ndarray, "_height _width ..."], cells: Cells, rows: range, columns: range) -> np.ndarray:
    """A rectangle of the endless cloth that the layout makes of the tile, without building the rest."""
    height, width = tile.shape[:2]
    if min(rows.start, columns.start) >= 0 and rows.stop <= height and columns.stop <= width:
        return tile[rows.start : rows.stop, columns.start : columns.stop]
    y, x = np.arange(rows.start, rows.stop), np.arange(columns.start, columns.stop)
    if cells == BLOCK:
        return tile[y % height][:, x % width]
    # Laying out one column of row numbers, and one row of column numbers, says where every pixel comes from.
    from_row = unit(np.arange(height)[:, None, None], cells)[y % (height * len(cells)), :, 0]
    from_column = unit(np.arange(width)[None, :, None], cells)[:, x % (width * len(cells[0])), 0]
    return tile[from_row[:, x // width % len(cells[0])], from_column[y // height % len(cells)]]
