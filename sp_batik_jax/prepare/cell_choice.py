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
from sp_batik_jax.prepare import lattice, similarity
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.prepare.similarity import Pair, Vector, lengths
from sp_batik_jax.symmetry.cell import HEXAGONAL, Cell

Steps = Int[np.ndarray, "2 2"]
"""A cell's two sides, each as so many of the basis's two vectors."""

# Degrees, up to which a tilt and a shear are taken for the photographer's.
ASKEW = 13
_SHEAR = 9.0
_UPRIGHT_SHEAR = 4.0  # degrees, past which a cell has no upright to be turned to
_FALLING_BIAS = 5  # degrees
_NEARLY_HEXAGONAL = 0.1  # a strain
# What a rectangle's tilt and skew cost, in repeats that it could hold instead.
_TILT_COST = 4
_SKEW_COST = 6
_MOST_RECTANGLES = 2
# Of the usual play, how much may go to squaring the corners: where the group proves them square, and elsewhere.
_PROVEN_PLAY = 2
_UNPROVEN_PLAY = 1 / 3
# Differences too slight to put in words: in degrees, and as a share of a side.
_SLIGHT_ANGLE = 0.5
_SLIGHT_LENGTH = 0.005

_BAND_SIDE = 48  # pixels
# Bands hold this share of the contrast, or the second where the repeat is an upright rectangle anyway,
# and so many times as much as lines in any other direction.
_BAND_SHARE = 0.04
_UPRIGHT_BAND_SHARE = 0.25
_BAND_LEAD = 1.6
# Keeps the common ratios, such as 5 to 2, off the point where photos of one cloth would round apart.
_ROUNDING_BIAS = 0.15
# The lattice's short steps, with one for each direction.
_DIRECTIONS = np.array([(i, j) for i in range(3) for j in range(-2, 3) if (i, j) > (0, 0) and math.gcd(i, j) == 1])


class Choice(NamedTuple):
    """A cell, and what about the pattern suggested it."""

    steps: Steps
    form: str
    """One of "bands", "hexagonal" or "plain"."""


def slope(vector: Vector) -> float:
    """Degrees anticlockwise from level as seen on the page, from −90 to 90."""
    return (90 - math.degrees(math.atan2(vector[1], vector[0]))) % 180 - 90


def _tilt(side: Vector) -> float:
    """For ranking sides from the most level; of two that are about equal, the falling one has less."""
    return abs(slope(side) + _FALLING_BIAS)


def _is_square_cornered(cell: Basis, within: float = _SHEAR) -> bool:
    return lattice.skew(cell) < math.sin(math.radians(within))


def _facing_right(steps: Steps, basis: Basis) -> Steps:
    """The same cell with its first side pointing right and its second clockwise from that, so nothing is mirrored."""
    first, second = steps
    first = first if first @ basis[:, 0] > 0 else -first
    return np.stack([first, second if np.linalg.det([first, second] @ basis) > 0 else -second])


def _level_first(steps: Steps, basis: Basis) -> Steps:
    return _facing_right(steps[np.argsort([_tilt(side) for side in steps @ basis])], basis)


def _band_direction(pixels: Picture, basis: Basis) -> Pair | None:
    """The lattice's step along diagonal bands, such as parang's: the one way in which averaging leaves a pattern."""
    planes = images.resize(pixels, _BAND_SIDE, wrap=True).transpose(2, 0, 1).astype(np.float32)
    power = np.sum(np.abs(fft.fft2(similarity.centred(planes))) ** 2, axis=0)
    waves = np.rint(fft.fftfreq(_BAND_SIDE) * _BAND_SIDE)
    # Averaging along a step leaves the waves whose crests run that way.
    shares = np.array([power[np.add.outer(down * waves, across * waves) == 0].sum() for across, down in _DIRECTIONS])
    shares /= power.sum() + 1
    # Strokes that cross a band line up too, but only over a longer step.
    steps = _DIRECTIONS @ basis
    shares *= (lengths(basis).min() / lengths(steps)) ** 2
    second, first = np.argsort(shares)[-2:]

    plain = plain_cells(basis)[0] @ basis
    upright = abs(slope(plain[0])) <= ASKEW and _is_square_cornered(plain)
    needed = max(_UPRIGHT_BAND_SHARE if upright else _BAND_SHARE, _BAND_LEAD * shares[second])
    diagonal = ASKEW < abs(slope(steps[first])) < 90 - ASKEW
    return _DIRECTIONS[first] if diagonal and shares[first] > needed else None


def _repeats(*steps: Pair) -> int:
    """How many the cell on two steps holds."""
    return round(lattice.area(np.array(steps)))


def _banded(along: Pair, basis: Basis) -> Steps:
    """Bands run level in the array, and repeats are stacked until the cell is about square, as a whole set's can be."""
    band = along @ basis
    ratio = lattice.area(basis) / (band @ band)  # of the bands' spacing to the step along them
    to_next = next(step for step in _DIRECTIONS if _repeats(along, step) == 1)
    over = max(1, round(1 / ratio)) * to_next
    over -= round(over @ basis @ band / (band @ band)) * along  # as straight across as the lattice allows
    return _facing_right(np.stack([max(1, round(ratio + _ROUNDING_BIAS)) * along, over]), basis)


def hexagonal(basis: Basis, keep_first: bool = False) -> Choice:
    """Two of the three shortest steps, about 120° apart."""
    three = np.array([[1, 0], [0, 1], [1, -1 if np.dot(*basis) > 0 else 1]])
    first = 0 if keep_first else int(np.argmin([_tilt(side) for side in three @ basis]))
    pairs = (_facing_right(three[[first, other]], basis) for other in range(3) if other != first)
    return Choice(min(pairs, key=lambda steps: np.dot(*steps @ basis)), "hexagonal")


def _strain(cell: Cell, other: Cell) -> float:
    """By what share one is stretched from the other, each way."""
    return math.sqrt(np.linalg.cond(cell.matrix @ np.linalg.inv(other.matrix))) - 1


def is_nearly_hexagonal(sides: Basis) -> bool:
    """Whether a slight stretch would make it the hexagonal cell, turned any way."""
    return _strain(Cell.of(sides.T), HEXAGONAL) < _NEARLY_HEXAGONAL


def plain_cells(basis: Basis) -> list[Steps]:
    """Rectangles of one or two repeats, an upright one first; then, if it is not among them, the basis itself."""

    def cost(steps: Steps) -> float:
        tilted = abs(slope(steps[0] @ basis)) > ASKEW
        return lattice.area(steps) + _TILT_COST * tilted + _SKEW_COST * lattice.skew(steps @ basis)

    small = (np.array(pair) for pair in itertools.combinations(_DIRECTIONS, 2) if _repeats(*pair) <= 2)
    rectangles = [_level_first(steps, basis) for steps in small if _is_square_cornered(steps @ basis)]
    oblique = [] if _is_square_cornered(basis) else [_level_first(np.eye(2, dtype=int), basis)]
    return sorted(rectangles, key=cost)[:_MOST_RECTANGLES] + oblique


def choices(pixels: Picture, basis: Basis) -> list[Choice]:
    """Cells for a repeat that was cut on its shortest vectors, best first. The last is the hexagonal one."""
    along = _band_direction(pixels, basis)
    bands = [] if along is None else [Choice(_banded(along, basis), "bands")]
    return [*bands, *(Choice(steps, "plain") for steps in plain_cells(basis)), hexagonal(basis)]


def settled(sides: Basis, group: str, play: float) -> Cell:
    """The cell without the photographer's slight stretch, shear and tilt. `play` is the stretch that may be theirs."""
    cell, members = Cell.of(sides.T), symmetry.GROUPS[group]
    # Upright mirrors and quarter turns prove that the corners are square, even where the sides differ.
    square_cornered = any(op.flip_x != op.flip_y for op in members)
    corner_play = play * (_PROVEN_PLAY if square_cornered else _UNPROVEN_PLAY)
    for regular, limit in ((members, play), (symmetry.GROUPS["pmm"], corner_play)):
        if 1e-6 < _strain(cell, suited := cell.suited(regular)) <= limit:
            cell = suited
    tilt = math.remainder(slope(cell.matrix[:, 0]), 30 if cell.is_hexagonal else 90)  # from the nearest upright
    has_upright = cell.is_hexagonal or _is_square_cornered(cell.matrix.T, _UPRIGHT_SHEAR)
    return cell.turned(-tilt) if has_upright and abs(tilt) <= ASKEW else cell


def described(cell: Cell) -> str:
    """Such as "hexagonal" or "a rectangle, 1 by 1.4, rising at 30°"."""
    across, down = cell.matrix.T
    length, turn = math.hypot(*down), slope(across)
    corner = math.degrees(math.acos(abs(across @ down) / length))  # the sharper one
    if cell.is_hexagonal:
        shape = "hexagonal"
    elif 90 - corner > _SLIGHT_ANGLE:
        shape = f"oblique, 1 by {length:.2f} with a corner of {corner:.0f}°"
    else:
        shape = "square" if abs(length - 1) < _SLIGHT_LENGTH else f"a rectangle, 1 by {length:.2f}"
    return shape if abs(turn) < _SLIGHT_ANGLE else f"{shape}, {'rising' if turn > 0 else 'falling'} at {abs(turn):.0f}°"
