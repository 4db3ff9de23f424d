"""Measuring the join where a tile meets its neighbour.

`seam` is the measure. `along` and `hairlines` find what a person would notice, for a warning.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, UInt8

from sp_batik_jax.symmetry import Images, difference, units

Tile = UInt8[np.ndarray, "_height _width _channels"]

# In grey levels. Runs are fingerprinted by pixels that LIMIT decides, and recipes remade by pixels that `shows` does.
LIMIT = 2.0
_VISIBLE = 1.5
_CUT_MOTIFS = 5
# Allowances for `_excess`: a strict one, and one that forgives a slope which runs on across the join.
_STRICT, _FORGIVING = 0.25, 1.25
_SAME_JUMP = 0.05  # the share by which a line inside the tile may differ from the join, and be another like it
_ROWS_COMPARED = 1024
# These decide only what users are told, so they are free to change.
_NOTICED = 2.5
_SHORTEST_LINE = 0.2
_SAME_ROWS = 0.97
_HAIRLINE_LEVELS = 12
_SHORTEST_HAIRLINE = 0.3
_EDGE = 3  # pixels
_LEAST_SIDE = 48  # in a smaller tile, a line of one pixel is meant


def _excess(tiles: Images, neighbours: Images, allowance: float) -> Float[Any, "..."]:
    """The jump to the neighbour on the right, less `allowance` times the larger step just inside the tile's edges."""
    first, last = tiles[..., :1, :], tiles[..., -1:, :]
    inside = difference(first, tiles[..., 1:2, :]), difference(last, tiles[..., -2:-1, :])
    return difference(last, neighbours[..., :1, :]) - allowance * tiles.__array_namespace__().maximum(*inside)


def seam(tiles: Images, allowance: float = 1.5) -> Float[Any, "..."]:
    """By how many grey levels a plain repeat's worse join stands out. The default allows for antialiased lines."""
    xp, turned = tiles.__array_namespace__(), tiles.swapaxes(-3, -2)
    if min(tiles.shape[-3:-1]) < 2:
        return xp.zeros(tiles.shape[:-3])
    return xp.maximum(_excess(tiles, tiles, allowance), _excess(turned, turned, allowance)).clip(0)


def is_seamless(tile: Tile) -> bool:
    """Whether a filter may read across its edges."""
    return bool(seam(tile) < LIMIT)


def _some_rows(tile: Tile) -> Tile:
    return tile[:: max(1, len(tile) // _ROWS_COMPARED)]


def _change(first: UInt8[np.ndarray, "..."], second: UInt8[np.ndarray, "..."]) -> UInt8[np.ndarray, "..."]:
    return np.maximum(first, second) - np.minimum(first, second)


def shows(tile: Tile, neighbour: Tile) -> bool:
    """Whether a line may show between the tile and the one to its right. To warn a user, ask `is_flaw`."""
    tile, neighbour = _some_rows(tile), _some_rows(neighbour)
    if _excess(tile, tile, _STRICT) <= _VISIBLE and _excess(tile, neighbour, _STRICT) > _CUT_MOTIFS:
        return True  # the edge is a mirror, so it halves motifs, and their other halves have moved away
    if _excess(tile, neighbour, _FORGIVING) <= _VISIBLE:
        return False
    # A hard edge that also runs inside the tile, as in a check or a stripe, is part of the design.
    jumps = np.abs(neighbour[:, 0].astype(np.int16) - tile[:, -1])
    steps = _change(tile[:, 1:], tile[:, :-1])
    alike = steps[:, np.abs(steps.mean(axis=(0, 2)) / jumps.mean() - 1) < _SAME_JUMP]
    misfit = np.abs(np.sort(alike, axis=0) - np.sort(jumps, axis=0)[:, None]).mean(axis=(0, 2))
    return not (misfit < _SAME_JUMP * jumps.mean()).any()


def _has_twin(tile: Tile, neighbour: Tile) -> bool:
    """Whether a hard line inside the tile, in any colours, runs along the same rows as the join, or their mirror."""
    jumps = _change(neighbour[:, 0], tile[:, -1]).max(axis=1)
    hard = max(8, jumps.max() // 5)
    join = jumps > hard
    if join.mean() < _SHORTEST_LINE:
        return False
    lines = _change(tile[:, 2:], tile[:, :-2]).max(axis=2) > hard  # two pixels apart, to span an antialiased edge
    forms = [np.roll(rows, shift) for rows in (join, join[::-1]) for shift in (0, len(join) // 2)]
    shared = np.max([lines[form].sum(axis=0) for form in forms], axis=0)
    twins = np.flatnonzero(2 * shared > _SAME_ROWS * (lines.sum(axis=0) + join.sum()))
    # A twin just beside the join is the other side of a sliver that the cut has left.
    margin = lines.shape[1] // 48
    return bool(len(twins) and margin <= twins[0] and twins[-1] < lines.shape[1] - margin)


def is_flaw(tile: Tile, neighbour: Tile) -> bool:
    """Whether a line that is no part of the design shows between the tile and the one to its right."""
    tile, neighbour = _some_rows(tile), _some_rows(neighbour)
    return (
        shows(tile, neighbour) and bool(_excess(tile, neighbour, _STRICT) > _NOTICED) and not _has_twin(tile, neighbour)
    )


def _line_at(columns: Tile) -> Bool[np.ndarray, "_height _width"]:
    """For each column but the outer two, the rows in which it differs from both its neighbours, and they agree."""
    left, own, right = columns[:, :-2], columns[:, 1:-1], columns[:, 2:]
    stands_out = np.minimum(_change(own, left), _change(own, right)).max(axis=2)
    return stands_out > np.maximum(_HAIRLINE_LEVELS, 2 * _change(left, right).max(axis=2).astype(int))


def _has_hairline(tile: Tile) -> bool:
    """Whether the last column, the first or both make a line in the join, and nothing inside the tile is like it."""
    tile, width = _some_rows(tile), tile.shape[1]
    for before, line, after in ((-2, -1, 0), (-1, 0, 1), (-2, -1, 1), (-3, -2, 0), (-1, 1, 2)):
        rows = _line_at(tile[:, [before, line, after]])[:, 0]
        plain = _change(tile[:, [before, after]], tile[:, [before - 1, after + 1]]).max(axis=(1, 2)) <= _HAIRLINE_LEVELS
        if (rows & plain).mean() >= _SHORTEST_HAIRLINE:
            inside = (_line_at(tile[:, start : width - _EDGE : after - before - 1]) for start in (_EDGE, _EDGE + 1))
            return not any((lines.mean(axis=0) > rows.mean() / 2).any() for lines in inside)
    return False


def hairlines(tile: Tile) -> list[str]:
    """The pairs of edges that have a line of a pixel or two, as drawing programs leave round what they export."""
    joins = {"left or right": tile, "top or bottom": tile.swapaxes(0, 1)}
    return [name for name, each in joins.items() if min(tile.shape[:2]) >= _LEAST_SIDE and _has_hairline(each)]


def along(tile: Tile, cells: units.Cells = units.BLOCK, test: Callable[[Tile, Tile], bool] = is_flaw) -> list[str]:
    """The pairs of the tile's edges that would show as a line in a layout."""
    beside, below = cells[0][-1](tile), cells[-1][0](tile)
    joins = {"left and right": (tile, beside), "top and bottom": (tile.swapaxes(0, 1), below.swapaxes(0, 1))}
    return [edges for edges, pair in joins.items() if test(*pair)]
