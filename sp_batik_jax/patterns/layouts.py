"""The ways to lay tiles side by side, and whether their joins show."""

import numpy as np
from jaxtyping import Int, Shaped

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import measure
from sp_batik_jax.symmetry import IDENTITY, OPERATIONS, Operation

# Each layout's unit, the smallest block that repeats plainly: rows of cells, each the tile under an operation.
LAYOUTS: dict[str, list[list[Operation]]] = {
    "block": [[IDENTITY]],
    "half-drop": [[IDENTITY, OPERATIONS["y"]]],
    "brick": [[IDENTITY], [OPERATIONS["x"]]],
    "mirror": [[IDENTITY, OPERATIONS["h"]], [OPERATIONS["v"], OPERATIONS["r180"]]],
}
_ROWS_COMPARED = 1024
_DESCRIBED_SIDE = 256
# In grey levels, averaged along a join.
_VISIBLE = 1.5
_CUT_MOTIFS = 5


def cells(layout: str) -> list[list[Operation]]:
    if layout not in LAYOUTS:
        raise UserError(f"There is no layout {layout!r}; choose one of {', '.join(LAYOUTS)}.")
    return LAYOUTS[layout]


def unit(tile: Shaped[np.ndarray, "_ _ channels"], layout: str) -> Shaped[np.ndarray, "_ _ channels"]:
    return np.vstack([np.hstack([operation(tile) for operation in row]) for row in cells(layout)])


def unit_rows(tile: Shaped[np.ndarray, "_ _ ..."], layout: str, rows: Int[np.ndarray, "_"]) -> np.ndarray:
    """Some rows of the unit, without building the rest, which for a large tile would take much memory."""
    height, width = tile.shape[:2]
    from_row = unit(np.arange(height)[:, None, None], layout)[rows, :, 0]
    from_column = unit(np.arange(width)[None, :, None], layout)[rows // height, :, 0]
    return tile[from_row.repeat(width, axis=1), from_column]


def _side_join_shows(pixels: images.Picture, neighbour: images.Picture) -> bool:
    """Whether a line shows between the tile and the one to its right."""
    pixels, neighbour = (each[:: max(1, len(each) // _ROWS_COMPARED)] for each in (pixels, neighbour))
    first, second, inner, last, beyond = (
        column.astype(np.int16)
        for column in (pixels[:, 0], pixels[:, 1], pixels[:, -2], pixels[:, -1], neighbour[:, 0])
    )
    jumps = np.abs(beyond - last)
    usual = max(np.abs(second - first).mean(), np.abs(last - inner).mean())
    if np.abs(first - last).mean() <= _VISIBLE + usual / 4 and jumps.mean() > _CUT_MOTIFS + usual / 4:
        return True  # the edge is a mirror, so it halves motifs, and their other halves have moved away
    if jumps.mean() <= 1.25 * usual + _VISIBLE:
        return False
    # A hard edge that also runs inside the tile, as in a check or a stripe, is part of the design.
    steps = np.maximum(pixels[:, 1:], pixels[:, :-1]) - np.minimum(pixels[:, 1:], pixels[:, :-1])
    alike = steps[:, np.abs(steps.mean(axis=(0, 2)) / jumps.mean() - 1) < 0.05]
    misfit = np.abs(np.sort(alike, axis=0) - np.sort(jumps, axis=0)[:, None]).mean(axis=(0, 2))
    return not (misfit < 0.05 * jumps.mean()).any()


def seams(pixels: images.Picture, layout: str) -> list[str]:
    """Which of the tile's edges would show as a line."""
    grid = cells(layout)
    beside, below = grid[0][-1](pixels), grid[-1][0](pixels)
    joins = {
        "left and right": (pixels, beside),
        "top and bottom": (pixels.swapaxes(0, 1), below.swapaxes(0, 1)),
    }
    return [edges for edges, pair in joins.items() if _side_join_shows(*pair)]


def seam_warning(pixels: images.Picture, layout: str) -> str:
    """A sentence on where and why the layout shows a seam and which would not; "" if it shows none."""
    edges = seams(pixels, layout)
    if not edges:
        return ""
    clean = [other for other in LAYOUTS if not seams(pixels, other)]
    shrink = max(1, min(pixels.shape[:2]) // _DESCRIBED_SIDE)
    small = images.resize(pixels, (pixels.shape[0] // shrink, pixels.shape[1] // shrink))
    group = measure.describe(measure.near_symmetry(small))
    subject = f"this {group} tile" if group else "this tile"
    cause = "meet only when they are level" if "block" in clean else "don't match"
    where = edges[0] if len(edges) == 1 else "four"
    return f"{layout.capitalize()} shows a seam: the {where} edges of {subject} {cause}. Use {' or '.join(clean)}."
