"""The one cell that stands for a set of tiles, and how to flip each tile so that it lies in that cell as the rest do.

One cloth can be cut along either of its steps first, and parang leans both ways. So cells are compared only after each
tile has taken the flip, and the mirror image, that bring its cell and its bands nearest to the others'.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from sp_batik_jax import symmetry
from sp_batik_jax.symmetry import IDENTITY, Group, Operation
from sp_batik_jax.symmetry.cell import HEXAGONAL, SQUARE, Cell

Matrices = Float[np.ndarray, "*count 2 2"]

# The (row, column) steps that bands can follow in a compact cell.
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_SIDE = 32
_CANDIDATES = 200
# What a flip and a mirror image must gain, in radians or the like. A set that already agrees is left as it is.
_FLIP_COST, _MIRROR_COST = 0.05, 0.1
_TRANSPOSE_COST = 0.2  # `prepare` lays bands along the rows, and faint ones should stay there
# Further than this from the most central tile, in radians or log length, a cell is of another kind and has no say.
_SAME_KIND = 0.5
# This near a plain cell, the difference is the camera's.
_PLAIN = 0.03
_MIRRORED = np.diag([-1.0, 1.0])


class Typical(NamedTuple):
    """What a set's tiles have in common on the page."""

    cell: Cell = SQUARE
    bands: tuple[int, int] | None = None  # the (row, column) step that the set's bands follow, if it has any

    def allows(self, operation: Operation) -> bool:
        """Whether an augmentation leaves circles round, and bands at their slope."""
        return self.cell.allows(operation) and (not self.bands or _parallel(operation.matrix @ self.bands, self.bands))


def _parallel(first: np.ndarray, second: tuple[int, int]) -> bool:
    return bool(first[0] * second[1] == first[1] * second[0])


def _grain(tile: UInt8[np.ndarray, "s s 3"]) -> Float[np.ndarray, "4"]:
    """How much of the contrast that lies in stripes runs along each direction."""
    at, steps = np.arange(_SIDE) * len(tile) // _SIDE, np.arange(_SIDE)
    grey = tile[at][:, at].mean(axis=2)
    stripes = [
        grey[(steps[:, None] * (not down) + steps * down) % _SIDE, (steps[:, None] * down + steps * across) % _SIDE]
        for down, across in _DIRECTIONS
    ]
    variances = np.mean(stripes, axis=2).var(axis=1)
    return variances / (variances.sum() + 0.05 * grey.var() + 1)


def _moved_grain(grains: Float[np.ndarray, "count 4"], operation: Operation) -> Float[np.ndarray, "count 4"]:
    back = np.linalg.inv(operation.matrix)
    return grains @ np.array([[_parallel(back @ new, old) for new in _DIRECTIONS] for old in _DIRECTIONS])


def _shape(matrices: Matrices) -> Float[np.ndarray, "*count 3"]:
    """The angles of the two steps, and the log of their ratio."""
    steps = matrices[..., 0, :] + 1j * matrices[..., 1, :]
    return np.concat([np.angle(steps), np.diff(np.log(np.abs(steps)))], axis=-1)


def _median(shapes: Float[np.ndarray, "count 3"], centre: Float[np.ndarray, "3"]) -> Float[np.ndarray, "2 2"]:
    offsets = shapes - centre
    offsets[:, :2] = (offsets[:, :2] + math.pi) % math.tau - math.pi
    *angles, ratio = centre + [np.median(each[np.abs(each) < _SAME_KIND]) for each in offsets.T]
    return np.array([np.cos(angles), np.sin(angles)]) * (1, math.exp(ratio))


def of(
    tiles: UInt8[np.ndarray, "count s s 3"], cells: Sequence[Cell | None], group: Group
) -> tuple[Typical, list[Operation]]:
    """The set's cell, made to suit a group, and for each tile an operation that keeps that group."""
    plain = SQUARE.suited(group)
    if {*cells} <= {None, SQUARE}:
        return Typical(plain), [IDENTITY] * len(cells)
    matrices = np.array([(cell or plain).matrix for cell in cells])
    grains = np.array([*map(_grain, tiles)]) * (not symmetry.is_hexagonal(group))
    flips = [op for op in symmetry.preserving(group) if not (op.shift_y or op.shift_x)]
    choices = [*itertools.product((False, True), flips)]
    moved = np.stack([matrices @ np.linalg.inv(op.matrix[::-1, ::-1]) for _, op in choices], axis=1)
    moved[:, len(flips) :] = _MIRRORED @ moved[:, len(flips) :]
    shapes, grain = _shape(moved), np.stack([_moved_grain(grains, op) for _, op in choices], axis=1)
    points = np.concat([np.cos(shapes[..., :2]), np.sin(shapes[..., :2]), shapes[..., 2:] / 2, 2 * grain], axis=-1)
    costs = [
        mirrored * _MIRROR_COST + (op != IDENTITY) * _FLIP_COST + op.transpose * _TRANSPOSE_COST
        for mirrored, op in choices
    ]

    def distances(rows: np.ndarray | slice, centre: int) -> Float[np.ndarray, "_tiles _choices"]:
        return np.linalg.norm(points[rows] - points[centre, 0], axis=-1) + costs

    some = np.random.default_rng(0).permutation(len(cells))[:_CANDIDATES]
    centre = min(some.tolist(), key=lambda each: distances(some, each).min(axis=1).sum())
    chosen = distances(slice(None), centre).argmin(axis=1)
    picked = np.arange(len(cells)), chosen
    matrix = _median(shapes[picked], shapes[centre, 0])
    if np.mean(chosen >= len(flips)) > 0.5:  # most lean the other way
        matrix = _MIRRORED @ matrix
    cell = (cells[0] if len({*cells}) == 1 and not chosen.any() else None) or Cell.of(matrix)
    cell = cell.suited(group)
    if len({*cells}) > 1:
        cell = next((each for each in (SQUARE, HEXAGONAL) if np.abs(each.matrix - cell.matrix).max() < _PLAIN), cell)
    mean = grain[picked].mean(axis=0)
    bands = _DIRECTIONS[mean.argmax()] if mean.max() > 2 * np.sort(mean)[-2] + 0.1 else None
    return Typical(cell, bands), [choices[index][1] for index in chosen]
