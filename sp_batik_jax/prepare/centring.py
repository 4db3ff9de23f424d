"""Finding where a seamless cell is most symmetric, moving that point to the centre, and making the symmetry exact."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import fft, ndimage

from sp_batik_jax import images, symmetry
from sp_batik_jax.images import Picture, resampling
from sp_batik_jax.prepare import cutting, similarity
from sp_batik_jax.prepare.similarity import Planes, Vector
from sp_batik_jax.symmetry import GROUPS, IDENTITY, Operation

_GRID = 128  # samples along a cell, and so the centres that are tried
# Waves to a cell: the most that are compared, and where the finer and the broader ones begin to count for less.
_FINEST = 31
_FINE = 24
_BROAD = 1.5
_WAVES = np.arange(-_FINEST, _FINEST + 1)
_PAIRS = np.stack(np.meshgrid(_WAVES, _WAVES, indexing="ij"), axis=2)

_STARTS = 5
_AROUND_START = np.arange(-2, 3)  # samples, from which no other start is made
_REFINING_GAIN = 0.12  # the most that a correlation rises between the grid's samples
_PERFECT = 0.9999
# The correlation that a centre loses for each cell from the middle, to break ties: on the grid, and once refined.
_COARSE_PULL = 1e-3
_FINE_PULL = 2e-4
_NEWTON_STEPS = 6
_LONGEST_STEP = 0.5 / _GRID  # cells
_SETTLED = 2e-5  # cells
_RIDGE = 1e-3  # of the greater curvature: a centre can slide along a mirror

# An operation may fall short of exact by so many times what the best symmetry does, down to a share of it, or a floor.
_SHORTFALL = 3
_SHARE_OF_BEST = 0.6
_LEAST_MATCH = 0.4
_WEAKEST_SLACK = 0.1  # of that shortfall again, for a group's weakest operation
_HALF_SHIFT_WORTH = 0.004  # enough to break a tie
_CLEARLY_BETTER = 0.002

_NEARLY_REPEATS = 0.9  # a correlation
_NEARLY_WHOLE = 0.03  # pixels
_FADE = 1 / 160  # of a tile's side
_THUMBNAIL = 64


class Fit(NamedTuple):
    """A group about a point. `offset` leads to it, as (x, y) in cells, from the middle or a hexagonal corner."""

    group: str
    offset: Vector
    matches: Float[np.ndarray, " operations"]
    """The correlation under each of the group's operations: 1 when exact."""

    @property
    def match(self) -> float:
        """Their mean, or 1 for p1, which has none."""
        return float(self.matches.mean()) if len(self.matches) else 1.0


def _linear(op: Operation) -> Operation:
    return op._replace(shift_y=False, shift_x=False)


def _half_shift(op: Operation) -> Vector:
    """As (y, x) in cells."""
    return np.array([op.shift_y, op.shift_x]) / 2


def _lever(op: Operation) -> Float[np.ndarray, "2 2"]:
    """About another centre, an operation is the same one followed by a shift: this times the way to that centre."""
    return np.eye(2) - op.matrix


@functools.cache
def _weights(hexagonal: bool) -> Float[np.ndarray, "waves waves"]:
    """A slight blur forgives a hand's wobble, and the broadest waves, where lighting lives, count for less."""
    down, across = _PAIRS.transpose(2, 0, 1)
    radii = np.sqrt(down**2 + across**2 + hexagonal * down * across)
    weights = np.exp(-((radii / _FINE) ** 2)) * radii / (radii + _BROAD)
    stays_when_turned = hexagonal * np.abs(down + across) <= _FINEST
    return (weights * stays_when_turned).astype(np.float32)


@functools.cache
def _moved_waves(op: Operation) -> Int[np.ndarray, "waves waves"]:
    """The operation on a spectrum, as flat indices. Those that leave the spectrum have no weight."""
    moved = _PAIRS @ op.matrix + _FINEST
    return np.ravel_multi_index(tuple(moved.transpose(2, 0, 1)), _PAIRS.shape[:2], mode="clip")


def _members(group: str) -> list[Operation]:
    return sorted(symmetry.group(group) - {IDENTITY})


def _repeats(group: str) -> int:
    """How many its cell holds: two if it has a half shift."""
    return sum(_linear(op) == IDENTITY for op in GROUPS[group])


@functools.cache
def _lookup(op: Operation) -> Int[np.ndarray, "grid grid"]:
    """For each centre on the grid, the flat index of the shift that the operation about that centre amounts to."""
    grid = _GRID, _GRID
    shifts = _lever(op) @ np.indices(grid).reshape(2, -1) + _GRID * _half_shift(op)[:, None]
    return np.ravel_multi_index(tuple(shifts.astype(int)), grid, mode="wrap").reshape(grid)


def _on_grid(cell: Picture) -> Planes:
    return recentred(cell, np.zeros(2), _GRID).transpose(2, 0, 1).astype(np.float32)


class Symmetries:
    """A cell's correlation with itself under every square, or every hexagonal, operation about every point."""

    def __init__(self, cell: Picture, hexagonal: bool = False) -> None:
        self._hexagonal = hexagonal
        # Measured from the cell's middle, a flip or turn of the cell is the same flip or turn of its spectrum.
        middle = 0 if hexagonal else _GRID / 2
        to_middle = np.exp(2j * np.pi * _WAVES * (middle - 0.5) / _GRID)
        spectrum = fft.fft2(_on_grid(cell))[:, *np.ix_(_WAVES, _WAVES)]
        spectrum *= np.outer(to_middle, to_middle) * _weights(hexagonal)
        spectrum /= np.linalg.norm(spectrum) + 1e-6
        conjugate = spectrum.reshape(3, -1).conj()
        # For each flip or turn, the correlation at every shift: as a Fourier series, and summed on the grid.
        self._series, self._maps = {}, {}
        kind = symmetry.HEXAGONAL_OPERATIONS if hexagonal else symmetry.SQUARE_OPERATIONS
        for op in set(map(_linear, kind.values())):
            self._series[op] = series = np.einsum("cyx,cyx->yx", spectrum, conjugate.take(_moved_waves(op), axis=1))
            half = np.zeros((_GRID, _FINEST + 1), np.complex64)
            half[_WAVES] = series[:, _FINEST:]
            self._maps[op] = fft.irfft2(half, (_GRID, _GRID), norm="forward")

    def _scores(self, group: str) -> Float[np.ndarray, "grid grid"]:
        """The mean correlation under the group's operations, about each centre on the grid."""
        return np.mean([self._maps[_linear(op)].take(_lookup(op)) for op in _members(group)], axis=0)

    def _refined(self, group: str, centre: Vector) -> Fit:
        """Newton's method on the correlations' Fourier series, from a centre that is given as (y, x)."""
        members = _members(group)
        series = np.stack([self._series[_linear(op)] for op in members])
        levers, halves = np.stack([_lever(op) for op in members]), np.stack([_half_shift(op) for op in members])
        rates = 2j * np.pi * _WAVES
        derivatives = np.vander(rates, 3, increasing=True).T  # differentiating a wave multiplies it by its rate
        for _ in range(_NEWTON_STEPS):
            shifts = levers @ centre + halves
            down, across = (np.exp(shifts.T[..., None, None] * rates) * derivatives).astype(np.complex64)
            # Each operation's correlation, and its derivatives by the shift: a row for each order in y.
            (matches, dx, dxx), (dy, dxy, _), (dyy, _, _) = (down @ series @ across.mT).real.transpose(1, 2, 0)
            # By the chain rule, those of their sum by the centre.
            gradient = np.einsum("oij,io->j", levers, [dy, dx])
            hessian = np.sum(levers.mT @ np.transpose([[dyy, dxy], [dxy, dxx]]) @ levers, axis=0)
            curvatures, axes = np.linalg.eigh(-hessian)
            peaked = curvatures > _RIDGE * abs(curvatures[1]) + 1e-6
            step = axes[:, peaked] @ (gradient @ axes[:, peaked] / curvatures[peaked])
            if np.abs(step).max() < _SETTLED:
                break
            centre = centre + step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        return Fit(group, centre[::-1], matches)

    def fit(self, group: str) -> Fit:
        """The group's best centre; of equally good ones, that nearest the middle."""
        if group == "p1":
            return Fit(group, np.zeros(2), np.ones(0))
        scores = self._scores(group)
        along = fft.fftfreq(_GRID)
        down, across = np.ix_(np.abs(along), np.abs(along))
        if not self._hexagonal:  # half a period along the diagonal, every group is as good again
            scores[down + across > 0.5 + 1 / _GRID] = -1
        scores -= _COARSE_PULL * np.hypot(down, across).astype(np.float32)
        fits: list[Fit] = []
        floor = scores.max() - _REFINING_GAIN
        while len(fits) < _STARTS and scores.max() >= floor:
            start = np.array(np.unravel_index(scores.argmax(), scores.shape))
            fits.append(self._refined(group, along[start]))
            scores[np.ix_(*np.add.outer(start, _AROUND_START) % _GRID)] = -np.inf
            if fits[-1].match > _PERFECT:
                break
        return max(fits, key=lambda fit: fit.match - _FINE_PULL * np.hypot(*fit.offset))

    def best(self, exact: float) -> Fit:
        """The largest group that holds about as well as the cell's best single symmetry, or else by `exact`."""
        coarse = {
            group: float(self._scores(group).max())
            for group, members in GROUPS.items()
            if group != "p1" and symmetry.is_hexagonal(members) == self._hexagonal
        }
        # A cell of two repeats has its half shift exactly, which says nothing of how well its mirrors hold.
        clearest = max((group for group in coarse if _repeats(group) == 1), key=coarse.__getitem__)
        top = min(1.0, self.fit(clearest).match)
        needed = max(exact - _SHORTFALL * (1 - top), _SHARE_OF_BEST * top, _LEAST_MATCH)
        best, most = self.fit("p1"), 0.0
        for group in sorted(coarse, key=lambda name: (-len(GROUPS[name]), -coarse[name])):
            members, repeats = _members(group), _repeats(group)
            hope = len(members) * (min(top, coarse[group] + _REFINING_GAIN) - needed)
            if hope > most:
                fit = self.fit(group)
                # A group is worth what its flips and turns match beyond what is needed.
                turning = [_linear(op) != IDENTITY for op in members]
                worth = float(np.sum(fit.matches[turning] - needed)) / repeats + _HALF_SHIFT_WORTH * (repeats - 1)
                if worth > most + _CLEARLY_BETTER and fit.matches.min() > needed - _WEAKEST_SLACK * (1 - needed):
                    best, most = fit, worth
        return best


def may_repeat_within(cell: Picture) -> bool:
    """A quick test of whether some shift round the cell, other than none, nearly leaves it unchanged."""
    matches = fft.fftshift(fft.irfft2(similarity.power_spectrum(similarity.centred(_on_grid(cell)))))
    regions, count = ndimage.label(matches > _NEARLY_REPEATS * matches.max())
    return bool(count > 1 or regions[0].any() or regions[:, 0].any())  # stripes make one region, out to an edge


def recentred(cell: Picture, offset: Vector, size: int) -> Picture:
    """The cell at `size`, shifted round so that the point at `offset` is in the middle."""
    cell = images.coarsened(cell, 2 * size)
    extent = similarity.extent_of(cell)
    whole = np.rint(offset * extent).astype(int)
    rest = offset * extent - whole
    rest[np.abs(rest) < _NEARLY_WHOLE] = 0  # a whole shift copies pixels exactly
    kernel = resampling.TRIANGLE if extent.min() > 2 * size else resampling.CUBIC
    return images.resize(np.roll(cell, -whole, axis=(1, 0)), size, wrap=True, kernel=kernel, shift=tuple(rest))


@functools.cache
def _share(group: str, size: int) -> Float[np.ndarray, "size size 1"]:
    """1 on the part of a tile that the group copies, and 0 elsewhere, with a narrow fade between."""
    part = symmetry.representatives(group, size) == IDENTITY.permutation(size)
    soft = ndimage.gaussian_filter(part.astype(np.float32), _FADE * size, mode="wrap")[..., None]
    return soft / symmetry.average(soft, GROUPS[group])


def made_exact(patch: Picture, group: str) -> Picture:
    """The patch rebuilt from its most typical part. Averaging the parts instead would show each line several times."""
    members = sorted(symmetry.group(group))
    small = images.resize(patch, _THUMBNAIL, wrap=True, hexagonal=symmetry.is_hexagonal(members)).astype(np.float32)
    stray = np.abs(small - symmetry.average(small, members))
    typical = min(members, key=lambda op: np.sum(op(stray) * _share(group, _THUMBNAIL)))
    rebuilt = symmetry.average(typical(patch) * _share(group, len(patch)), members)
    return symmetry.copy_exact(cutting.rounded(rebuilt), group)
