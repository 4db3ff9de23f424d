"""Finding where a seamless cell is most symmetric, moving that point to the centre, and making the symmetry exact."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import fft, ndimage

from sp_batik_jax import images, symmetry
from sp_batik_jax.images import Picture, resampling
from sp_batik_jax.prepare.similarity import Vector
from sp_batik_jax.symmetry import Operation

_GRID = 128
_WAVES = np.arange(-31, 32)
_PAIRS = np.stack(np.meshgrid(_WAVES, _WAVES, indexing="ij"), axis=2)
_STARTS = 5


class Fit(NamedTuple):
    """A group about a point. `offset` leads to it, as (x, y) in cells, from the middle or a hexagonal corner."""

    group: str
    offset: Vector
    matches: Float[np.ndarray, " operations"]
    """The correlation under each of the group's operations: 1 when exact."""

    @property
    def match(self) -> float:
        return float(self.matches.mean()) if len(self.matches) else 1.0


def _linear(op: Operation) -> Operation:
    return op._replace(shift_y=False, shift_x=False)


@functools.cache
def _weights(hexagonal: bool) -> Float[np.ndarray, "waves waves"]:
    """A slight blur forgives a hand's wobble, and the broadest waves, where lighting lives, count for less."""
    down, across = _PAIRS.transpose(2, 0, 1)
    radii = np.sqrt(down**2 + across**2 + hexagonal * down * across)
    weights = np.exp(-((radii / 24) ** 2)) * radii / (radii + 1.5)
    return (weights * (hexagonal * np.abs(down + across) <= _WAVES[-1])).astype(np.float32)


@functools.cache
def _moved_waves(op: Operation) -> np.ndarray:
    """The operation on a spectrum, as flat indices. Those that leave the spectrum have no weight."""
    return np.ravel_multi_index(
        tuple((_PAIRS @ op.matrix - _WAVES[0]).transpose(2, 0, 1)), _PAIRS.shape[:2], mode="clip"
    )


def _members(group: str) -> list[Operation]:
    return sorted(symmetry.group(group) - {symmetry.IDENTITY})


def _repeats(group: str) -> int:
    return sum(_linear(op) == symmetry.IDENTITY for op in symmetry.group(group))


@functools.cache
def _lookup(op: Operation) -> np.ndarray:
    """For each centre on the grid, the flat index of the shift that the operation about that centre amounts to."""
    centres = np.indices((_GRID, _GRID)).reshape(2, -1)
    shifts = (np.eye(2) - op.matrix) @ centres + np.array([[op.shift_y], [op.shift_x]]) * _GRID // 2
    return np.ravel_multi_index(tuple(shifts.astype(int)), (_GRID, _GRID), mode="wrap").reshape(_GRID, _GRID)


def _on_grid(cell: Picture) -> Float[np.ndarray, "grid grid 3"]:
    return recentred(cell, np.zeros(2), _GRID).astype(np.float32)


class Symmetries:
    """A cell's correlation with itself under every square, or every hexagonal, operation about every point."""

    def __init__(self, cell: Picture, hexagonal: bool = False) -> None:
        self._hexagonal = hexagonal
        small = _on_grid(cell)
        # Measured from the cell's middle, a flip or turn of the cell is the same flip or turn of its spectrum.
        to_middle = np.exp(1j * np.pi * _WAVES * (_GRID * (not hexagonal) - 1) / _GRID)
        spectrum = fft.fft2(small, axes=(0, 1))[np.ix_(_WAVES, _WAVES)]
        spectrum *= (np.outer(to_middle, to_middle) * _weights(hexagonal))[..., None]
        spectrum /= np.linalg.norm(spectrum) + 1e-6
        kind = symmetry.HEXAGONAL_OPERATIONS if hexagonal else symmetry.SQUARE_OPERATIONS
        waves, linear = spectrum.reshape(-1, 3).conj(), {_linear(op) for op in kind.values()}
        self._cross = {op: np.einsum("yxc,yxc->yx", spectrum, waves.take(_moved_waves(op), axis=0)) for op in linear}
        self._maps = {}
        for op, cross in self._cross.items():
            half = np.zeros((_GRID, _GRID // 2 + 1), np.complex64)
            half[_WAVES, :32] = cross[:, 31:]
            self._maps[op] = fft.irfft2(half, norm="forward").ravel()

    def _scores(self, group: str) -> np.ndarray:
        members = _members(group)
        return functools.reduce(np.add, (self._maps[_linear(op)].take(_lookup(op)) for op in members)) / len(members)

    def _refined(self, group: str, start: Vector) -> Fit:
        """Newton's method on the correlations' Fourier series. `start` is (y, x)."""
        members = _members(group)
        crosses = np.stack([self._cross[_linear(op)] for op in members])
        levers = np.stack([np.eye(2) - op.matrix for op in members])
        halves = np.array([[op.shift_y, op.shift_x] for op in members]) / 2
        turns = 2j * np.pi * _WAVES
        derivatives = np.stack([turns**0, turns, turns**2])
        centre = start
        for _ in range(6):
            waves = (np.exp((levers @ centre + halves)[..., None, None] * turns) * derivatives).astype(np.complex64)
            moments = (waves[:, 0] @ crosses @ waves[:, 1].swapaxes(1, 2)).real
            slope = np.einsum("oij,oi->j", levers, moments[:, [1, 0], [0, 1]])
            bend = np.einsum("oij,oik,okl->jl", levers, moments[:, [[2, 1], [1, 0]], [[0, 1], [1, 2]]], levers)
            sizes, axes = np.linalg.eigh(-bend)
            step = axes @ np.where(sizes > 1e-3 * abs(sizes[1]) + 1e-6, axes.T @ slope / np.maximum(sizes, 1e-6), 0)
            if np.abs(step).max() < 2e-5:
                break
            centre = centre + step.clip(-0.5 / _GRID, 0.5 / _GRID)
        return Fit(group, centre[::-1], moments[:, 0, 0])

    def fit(self, group: str) -> Fit:
        """The group's best centre; of equally good ones, that nearest the middle."""
        if group == "p1":
            return Fit(group, np.zeros(2), np.ones(0))
        scores = self._scores(group)
        along = fft.fftfreq(_GRID)
        if not self._hexagonal:  # half a period along the diagonal, every group is as good again
            scores[np.add.outer(np.abs(along), np.abs(along)) > 0.5 + 1 / _GRID] = -1
        scores -= 1e-3 * np.hypot(*np.meshgrid(along, along)).astype(np.float32)
        fits: list[Fit] = []
        floor = scores.max() - 0.12
        while len(fits) < _STARTS and scores.max() >= floor:
            y, x = np.unravel_index(scores.argmax(), scores.shape)
            fits.append(self._refined(group, along[[y, x]]))
            scores[np.ix_(np.arange(y - 2, y + 3) % _GRID, np.arange(x - 2, x + 3) % _GRID)] = -2
            if fits[-1].match > 0.9999:
                break
        return max(fits, key=lambda fit: fit.match - 2e-4 * np.hypot(*fit.offset))

    def best(self, exact: float) -> Fit:
        """The largest group that holds about as well as the cell's best single symmetry, or else by `exact`."""
        groups = (
            name for name, members in symmetry.GROUPS.items() if symmetry.is_hexagonal(members) == self._hexagonal
        )
        coarse = {group: float(self._scores(group).max()) for group in groups if group != "p1"}
        # A cell of two repeats has its half shift exactly, which says nothing of how well its mirrors hold.
        top = min(1.0, self.fit(max((name for name in coarse if _repeats(name) == 1), key=coarse.__getitem__)).match)
        needed = max(exact - 3 * (1 - top), 0.6 * top, 0.4)
        best, most = self.fit("p1"), 0.0
        for group in sorted(coarse, key=lambda name: (-len(symmetry.GROUPS[name]), -coarse[name])):
            if len(_members(group)) * (min(top, coarse[group] + 0.12) - needed) > most:
                fit = self.fit(group)
                turning = [_linear(op) != symmetry.IDENTITY for op in _members(group)]
                worth = float(np.sum(fit.matches[turning] - needed)) / _repeats(group) + 0.004 * (_repeats(group) - 1)
                if worth > most + 0.002 and fit.matches.min() > needed - 0.1 * (1 - needed):
                    best, most = fit, worth
        return best


def may_repeat_within(cell: Picture) -> bool:
    """A quick test of whether some shift round the cell, other than none, nearly leaves it unchanged."""
    small = _on_grid(cell)
    power = np.sum(np.abs(fft.rfft2(small - small.mean(axis=(0, 1)), axes=(0, 1))) ** 2, axis=2)
    matches = fft.fftshift(fft.irfft2(power))
    regions, count = ndimage.label(matches > 0.9 * matches.max())
    return bool(count > 1 or regions[0].any() or regions[:, 0].any())


def recentred(cell: Picture, offset: Vector, size: int) -> Picture:
    """The cell at `size`, shifted round so that the point at `offset` is in the middle."""
    cell = images.coarsened(cell, 2 * size)
    extent = np.array(cell.shape[1::-1])
    shift = offset * extent
    whole = np.rint(shift).astype(int)
    rest = np.where(np.abs(shift - whole) < 0.03, 0, shift - whole)  # a whole shift copies pixels exactly
    kernel = resampling.TRIANGLE if extent.min() > 2 * size else resampling.CUBIC
    return images.resize(np.roll(cell, -whole, axis=(1, 0)), size, wrap=True, kernel=kernel, shift=tuple(rest))


@functools.cache
def _share(group: str, size: int) -> Float[np.ndarray, "size size 1"]:
    """1 on the part of a tile that the group copies, and 0 elsewhere, with a narrow fade between."""
    part = symmetry.representatives(group, size) == np.arange(size * size).reshape(size, size)
    soft = ndimage.gaussian_filter(part.astype(np.float32), size / 160, mode="wrap")[..., None]
    return soft / symmetry.average(soft, symmetry.group(group))


def made_exact(patch: Picture, group: str) -> Picture:
    """The patch rebuilt from its most typical part. Averaging the parts instead would show each line several times."""
    members, size = sorted(symmetry.group(group)), len(patch)
    small = images.resize(patch, 64, True, symmetry.is_hexagonal(members)).astype(np.float32)
    stray = np.abs(small - symmetry.average(small, members))
    typical = min(members, key=lambda op: float(np.sum(op(stray) * _share(group, 64))))
    rebuilt = symmetry.average(typical(patch) * _share(group, size), members)
    return symmetry.copy_exact(np.rint(rebuilt).clip(0, 255).astype(np.uint8), group)
