"""Measuring the join where a tile meets its neighbour."""

from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from sp_batik_jax.symmetry import Images, difference

Tile = UInt8[np.ndarray, "_ _ _"]

# In grey levels. Runs are fingerprinted by pixels that LIMIT decides, and recipes remade by pixels that `shows` does.
LIMIT = 2.0
_VISIBLE = 1.5
_CUT_MOTIFS = 5
_ROWS_COMPARED = 1024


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
    return bool(seam(tile) < LIMIT)


def shows(tile: Tile, neighbour: Tile) -> bool:
    """Whether a line that is no part of the design shows between the tile and the one to its right."""
    tile, neighbour = (each[:: max(1, len(each) // _ROWS_COMPARED)] for each in (tile, neighbour))
    if _excess(tile, tile, 0.25) <= _VISIBLE and _excess(tile, neighbour, 0.25) > _CUT_MOTIFS:
        return True  # the edge is a mirror, so it halves motifs, and their other halves have moved away
    if _excess(tile, neighbour, 1.25) <= _VISIBLE:
        return False
    # A hard edge that also runs inside the tile, as in a check or a stripe, is part of the design.
    jumps = np.abs(neighbour[:, 0].astype(np.int16) - tile[:, -1])
    steps = np.maximum(tile[:, 1:], tile[:, :-1]) - np.minimum(tile[:, 1:], tile[:, :-1])
    alike = steps[:, np.abs(steps.mean(axis=(0, 2)) / jumps.mean() - 1) < 0.05]
    misfit = np.abs(np.sort(alike, axis=0) - np.sort(jumps, axis=0)[:, None]).mean(axis=(0, 2))
    return not (misfit < 0.05 * jumps.mean()).any()
