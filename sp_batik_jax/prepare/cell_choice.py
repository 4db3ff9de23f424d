"""Choosing which cell of a lattice becomes the patch, and the shape in which it lies on the page.

Alike patterns get alike cells, since a run learns one cell for its whole set.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy import fft

from sp_batik_jax import images, symmetry
from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import lattice
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.prepare.similarity import Vector
from sp_batik_jax.symmetry.cell import HEXAGONAL, Cell

Steps = Int[np.ndarray, "2 2"]
"""A cell's two sides, each as so many of the basis's two vectors."""

# Degrees, up to which a tilt and a shear are taken for the photographer's.
ASKEW = 13
_SHEAR = 9.0
_NEARLY_HEXAGONAL = 0.1
# Bands hold this share of the contrast, or the second where the repeat is an upright rectangle anyway,
# and so many times as much as lines in any other direction.
_BAND_SHARES = (0.04, 0.25)
_BAND_LEAD = 1.6
_DIRECTIONS = np.array([(i, j) for i in range(3) for j in range(-2, 3) if (i, j) > (0, 0) and math.gcd(i, j) == 1])


class Choice(NamedTuple):
    steps: Steps
    form: str
    """One of "bands", "hexagonal" or "plain"."""


def slope(vector: Vector) -> float:
    """Degrees anticlockwise from level as seen on the page, from −90 to 90."""
    return (90 - math.degrees(math.atan2(vector[1], vector[0]))) % 180 - 90


def _is_square_cornered(cell: Basis, within: float = _SHEAR) -> bool:
    return lattice.skew(cell) < math.sin(math.radians(within))


def _facing_right(steps: Steps, basis: Basis) -> Steps:
    """The same cell with its first side pointing right and its second clockwise from that, so nothing is mirrored."""
    first = steps[0] if steps[0] @ basis[:, 0] > 0 else -steps[0]
    return np.stack([first, steps[1] if np.linalg.det([first @ basis, steps[1] @ basis]) > 0 else -steps[1]])


def _level_first(steps: Steps, basis: Basis) -> Steps:
    """The most level side comes first; of two that are about equal, the falling one."""
    return _facing_right(steps[np.argsort([abs(slope(side) + 5) for side in steps @ basis])], basis)


def band_direction(pixels: Picture, basis: Basis) -> Int[np.ndarray, "2"] | None:
    """The lattice's step along diagonal bands, such as parang's: the one way in which averaging leaves a pattern."""
    small = images.resize(pixels, 48, wrap=True).astype(np.float32)
    power = np.sum(np.abs(fft.fft2(small - small.mean(axis=(0, 1)), axes=(0, 1))) ** 2, axis=2)
    down, across = np.meshgrid(*[np.rint(fft.fftfreq(48) * 48)] * 2, indexing="ij")
    shares = np.array([power[i * across + j * down == 0].sum() for i, j in _DIRECTIONS]) / (power.sum() + 1)
    # Strokes that cross a band line up too, but only over a longer step.
    shares *= (lattice.lengths(basis).min() / np.hypot(*(_DIRECTIONS @ basis).T)) ** 2
    second, first = np.argsort(shares)[-2:]
    plain = plain_cells(basis)[0] @ basis
    upright = abs(slope(plain[0])) <= ASKEW and _is_square_cornered(plain)
    diagonal = ASKEW < abs(slope(_DIRECTIONS[first] @ basis)) < 90 - ASKEW
    return (
        _DIRECTIONS[first]
        if diagonal and shares[first] > max(_BAND_SHARES[upright], _BAND_LEAD * shares[second])
        else None
    )


def _banded(along: Int[np.ndarray, "2"], basis: Basis) -> Steps:
    """Bands run level in the array, and repeats are stacked until the cell is about square, as a whole set's can be."""
    length = float(np.hypot(*along @ basis))
    ratio = lattice.area(basis) / length**2
    over = max(1, round(1 / ratio)) * next(
        step for step in _DIRECTIONS if abs(round(np.linalg.det([along, step]))) == 1
    )
    over -= round(float((over @ basis) @ (along @ basis)) / length**2) * along
    # The 0.15 keeps the common ratios, such as 5 to 2, off the point where photos of one cloth would round apart.
    return _facing_right(np.stack([max(1, round(ratio + 0.15)) * along, over]), basis)


def hexagonal(basis: Basis, keep_first: bool = False) -> Choice:
    """Two of the three shortest steps, about 120° apart."""
    three = np.array([[1, 0], [0, 1], [1, -1 if basis[0] @ basis[1] > 0 else 1]])
    first = 0 if keep_first else min(range(3), key=lambda index: abs(slope(three[index] @ basis) + 5))
    pairs = (_facing_right(three[[first, other]], basis) for other in range(3) if other != first)
    return Choice(min(pairs, key=lambda steps: float(np.dot(*steps @ basis))), "hexagonal")


def _strain(cell: Cell, other: Cell) -> float:
    """By what share one is stretched from the other, each way."""
    return math.sqrt(np.linalg.cond(cell.matrix @ np.linalg.inv(other.matrix))) - 1


def is_nearly_hexagonal(sides: Basis) -> bool:
    return _strain(Cell.of(sides.T), HEXAGONAL) < _NEARLY_HEXAGONAL


def plain_cells(basis: Basis) -> list[Steps]:
    """Rectangles of one or two repeats, an upright one first; then, if it is not among them, the basis itself."""

    def cost(steps: Steps) -> float:
        tilted = abs(slope(steps[0] @ basis)) > ASKEW
        return abs(np.linalg.det(steps)) + 4 * tilted + 6 * lattice.skew(steps @ basis)

    small = (pair for pair in itertools.combinations(_DIRECTIONS, 2) if abs(pair[0] @ (pair[1][::-1] * (1, -1))) <= 2)
    rectangles = [_level_first(steps, basis) for steps in map(np.array, small) if _is_square_cornered(steps @ basis)]
    oblique = [] if _is_square_cornered(basis) else [_level_first(np.eye(2, dtype=int), basis)]
    return sorted(rectangles, key=cost)[:2] + oblique


def choices(pixels: Picture, basis: Basis) -> list[Choice]:
    """Cells for a repeat that was cut on its shortest vectors, best first. The last is the hexagonal one."""
    along = band_direction(pixels, basis)
    bands = [] if along is None else [Choice(_banded(along, basis), "bands")]
    return [*bands, *(Choice(steps, "plain") for steps in plain_cells(basis)), hexagonal(basis)]


def settled(sides: Basis, group: str, play: float) -> Cell:
    """The cell without the photographer's slight stretch, shear and tilt. `play` is the stretch that may be theirs."""
    cell, members = Cell.of(sides.T), symmetry.GROUPS[group]
    # Upright mirrors and quarter turns prove that the corners are square, even where the sides differ.
    square_cornered = any(op.flip_x != op.flip_y for op in members)
    for regular, limit in ((members, play), (symmetry.GROUPS["pmm"], 2 * play if square_cornered else play / 3)):
        if 1e-6 < _strain(cell, suited := cell.suited(regular)) <= limit:
            cell = suited
    step = 30 if cell.is_hexagonal else 90
    tilt = (slope(cell.matrix[:, 0]) + step / 2) % step - step / 2
    return (
        cell.turned(-tilt)
        if abs(tilt) <= ASKEW and (cell.is_hexagonal or _is_square_cornered(cell.matrix.T, 4.0))
        else cell
    )


def described(cell: Cell) -> str:
    """Such as "hexagonal" or "a rectangle, 1 by 1.4, rising at 30°"."""
    sides = cell.matrix.T
    length, turn = math.hypot(*cell.down), slope(sides[0])
    angle = math.degrees(math.acos(sides[0] @ sides[1] / length))
    if cell.is_hexagonal:
        shape = "hexagonal"
    elif abs(angle - 90) > 0.5:
        shape = f"oblique, 1 by {length:.2f} with a corner of {min(angle, 180 - angle):.0f}°"
    else:
        shape = "square" if abs(length - 1) < 0.005 else f"a rectangle, 1 by {length:.2f}"
    return shape if abs(turn) < 0.5 else f"{shape}, {'rising' if turn > 0 else 'falling'} at {abs(turn):.0f}°"
