"""Finding where a seamless cell is most symmetric, moving that point to the centre, and making the symmetry exact."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy import fft, ndimage

from sp_batik_jax import images, symmetry
from sp_batik_jax.data.repeats.similarity import Vector
from sp_batik_jax.images import Picture
from sp_batik_jax.symmetry import Operation

_GRID = 128
_WAVES = np.arange(-31, 32)
_RADII = np.hypot(*np.meshgrid(_WAVES, _WAVES))
# A slight blur forgives a hand's wobble, and the broadest waves, where lighting lives, count for less.
_WEIGHTS = (np.exp(-((_RADII / 24) ** 2)) * _RADII / (_RADII + 1.5)).astype(np.float32)
_STARTS = 5


class Fit(NamedTuple):
    """A group about a point. `offset` leads from the cell's middle to it, as (x, y) in cells."""

    group: str
    offset: Vector
    matches: Float[np.ndarray, " operations"]
    """The correlation under each of the group's operations: 1 when exact."""

    @property
    def match(self) -> float:
        return float(self.matches.mean()) if len(self.matches) else 1.0


def _linear(op: Operation) -> Operation:
    return op._replace(shift_y=False, shift_x=False)


def _matrix(op: Operation) -> Float[np.ndarray, "2 2"]:
    """The operation's action on a (y, x) offset from the centre, before any shift."""
    flips = np.diag([1.0 - 2 * op.flip_y, 1.0 - 2 * op.flip_x])
    return flips[:, ::-1] if op.transpose else flips


def _members(group: str) -> list[Operation]:
    return sorted(symmetry.group(group) - {symmetry.IDENTITY})


@functools.cache
def _lookup(op: Operation) -> np.ndarray:
    """For each centre on the grid, the flat index of the shift that the operation about that centre amounts to."""
    centres = np.indices((_GRID, _GRID)).reshape(2, -1)
    shifts = (np.eye(2) - _matrix(op)) @ centres + np.array([[op.shift_y], [op.shift_x]]) * _GRID // 2
    return np.ravel_multi_index(tuple(shifts.astype(int)), (_GRID, _GRID), mode="wrap").reshape(_GRID, _GRID)


def _on_grid(cell: Picture) -> Float[np.ndarray, "grid grid 3"]:
    return images.resize(images.coarsened(cell, 2 * _GRID), _GRID, wrap=True).astype(np.float32)


class Symmetries:
    """A cell's correlation with itself under every operation about every point, from one Fourier transform."""

    def __init__(self, cell: Picture) -> None:
        small = _on_grid(cell)
        # Measured from the cell's middle, a flip or turn of the cell is the same flip or turn of its spectrum.
        to_middle = np.exp(1j * np.pi * _WAVES * (_GRID - 1) / _GRID)
        spectrum = fft.fft2(small, axes=(0, 1))[np.ix_(_WAVES, _WAVES)]
        spectrum *= (np.outer(to_middle, to_middle) * _WEIGHTS)[..., None]
        spectrum /= np.linalg.norm(spectrum) + 1e-6
        linear = {_linear(op) for op in symmetry.OPERATIONS.values()}
        self._cross = {op: np.einsum("yxc,yxc->yx", spectrum, op(spectrum).conj()) for op in linear}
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
        levers = np.stack([np.eye(2) - _matrix(op) for op in members])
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
        # Half a period along the diagonal, every group is as good again.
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

    def best(self) -> Fit:
        """The largest group that holds about as well as the cell's best single symmetry."""
        coarse = {group: float(self._scores(group).max()) for group in symmetry.GROUPS if group != "p1"}
        top = min(1.0, self.fit(max(coarse, key=coarse.__getitem__)).match)
        needed = max(0.97 - 3 * (1 - top), 0.6 * top, 0.4)
        best, most = self.fit("p1"), 0.0
        for group in sorted(coarse, key=lambda name: (-len(symmetry.GROUPS[name]), -coarse[name])):
            if len(_members(group)) * (min(top, coarse[group] + 0.12) - needed) > most:
                fit = self.fit(group)
                worth = float(np.sum(fit.matches - needed))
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
    margin = int(extent.max() // size + 4)
    rows, columns = (np.arange(-margin, extent[axis] + margin) + whole[axis] for axis in (1, 0))
    padded = cell.take(rows, axis=0, mode="wrap").take(columns, axis=1, mode="wrap")
    left, top = margin + rest
    kernel = Image.Resampling.BILINEAR if extent.min() > 2 * size else Image.Resampling.BICUBIC
    return np.array(
        Image.fromarray(padded).resize((size, size), kernel, (left, top, left + extent[0], top + extent[1]))
    )


@functools.cache
def _share(group: str, size: int) -> Float[np.ndarray, "size size 1"]:
    """1 on the part of a tile that the group copies, and 0 elsewhere, with a narrow fade between."""
    part = symmetry.representatives(group, size) == np.arange(size * size).reshape(size, size)
    soft = ndimage.gaussian_filter(part.astype(np.float32), size / 160, mode="wrap")[..., None]
    return soft / symmetry.average(soft, symmetry.group(group))


def made_exact(patch: Picture, group: str) -> Picture:
    """The patch rebuilt from its most typical part. Averaging the parts instead would show each line several times."""
    members, size = sorted(symmetry.group(group)), len(patch)
    small = images.resize(patch, 64, wrap=True).astype(np.float32)
    stray = np.abs(small - symmetry.average(small, members))
    typical = min(members, key=lambda op: float(np.sum(op(stray) * _share(group, 64))))
    rebuilt = symmetry.average(typical(patch) * _share(group, size), members)
    return symmetry.copy_exact(np.rint(rebuilt).clip(0, 255).astype(np.uint8), group)
