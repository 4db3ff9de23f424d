"""Cleaning a tile for a screen, which can hold nothing narrower than some limit.

Lines and dots are thickened to that limit. Specks go to the ink round them, and so do fringes: slivers of an
in-between colour along the edge where two others meet. Every rule is local, so the repeat stays seamless.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float

from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.inks.flat import Cells, Flat, Labels, colour_table
from sp_batik_jax.printing import discs
from sp_batik_jax.symmetry import detection, units

Mask = Bool[np.ndarray, "_height _width"]
Plane = Float[np.ndarray, "_height _width"]

# Samples are 0.1 mm apart, so long as the limit is this many of them wide and the grid has room.
_SPACING = 0.01
_SAMPLES = (7, 15)
_LARGEST_SIDE = 2560
# These lengths are in limits.
_BODY = 1.5  # the width from which a shape is neither a line nor a fringe
_BESIDE = 1.25  # how far a fringe can be from the inks that it lies between
_SHORTEST_LINE = 2.0
_SMALLEST_DOT = 0.7
_THICKENED = 1.08  # a little over, for the grid's rounding
_MARGIN = 6.0  # of the neighbouring tiles, which is as far as any rule looks
# A band is a line, whatever lies beside it, if this much of it is as wide as the limit.
_STEADY = 0.85
_SAME_TONE = 0.08  # in Oklab
# An ink is there only as a fringe if this much of it lies between two others and is under the limit.
_FRINGE_INK = 0.35
# Past these shares of the tile, what would be spoilt is the drawing.
_MOST_TOO_FINE = 0.05
_MOST_REMOVED = 0.15


class Changes(NamedTuple):
    """As shares of the tile."""

    thickened: float = 0.0
    removed: float = 0.0
    too_fine: float = 0.0  # lines that are still under the limit, for want of room


@dataclasses.dataclass(frozen=True, eq=False)
class _Grid:
    """Filters that are round on the page. The columns of `steps` are a sample's two sides there, in limits."""

    steps: Float[np.ndarray, "2 2"]
    shape: tuple[int, ...]
    _kernels: dict[tuple[float, float], Plane] = dataclasses.field(default_factory=dict)

    def near(self, mask: Mask, distance: float) -> Mask:
        """A disc is a stack of runs, and each run is one sample longer than another, which is quicker than libvips."""
        disc = discs.disc(distance, self.steps)
        starts, lengths = np.arange(len(disc)) * self.shape[1] + disc.argmax(axis=1), disc.sum(axis=1)
        run = np.pad(
            mask.ravel(), len(disc) // 2 * self.shape[1] + disc.shape[1] // 2
        )  # the margins take any overspill
        found = np.zeros(mask.size, bool)
        for length in range(1, lengths.max() + 1):
            for start in starts[lengths == length]:
                found |= run[start : start + mask.size]
            run = run[:-1] | run[1:]
        return found.reshape(mask.shape)

    def wide(self, mask: Mask, width: float) -> Mask:
        """Wherever a disc of that width can lie within the mask."""
        return self.near(~self.near(~mask, width / 2), width / 2)

    @functools.cached_property
    def _frequencies(self) -> Plane:
        """Squared, in radians for each limit."""
        down, across = np.fft.fftfreq(self.shape[0])[:, None], np.fft.rfftfreq(self.shape[1])
        on_page = 2 * np.pi * np.linalg.inv(self.steps).T
        return sum((a * across + b * down) ** 2 for a, b in on_page).astype(np.float32)  # type: ignore[union-attr]

    def blurred(self, plane: Mask | Plane, blur: float, tail: float = 0.0) -> Plane:
        """By a Gaussian, with a `tail` of one that is five times as wide."""
        if (blur, tail) not in self._kernels:
            exponent = self._frequencies * np.float32(-(blur**2) / 2)
            self._kernels[blur, tail] = np.exp(exponent) + tail * np.exp(25 * exponent)
        return scipy.fft.irfft2(scipy.fft.rfft2(plane.astype(np.float32)) * self._kernels[blur, tail], self.shape)

    def peaks(self, plane: Plane, distance: float) -> Plane:
        """The largest value within about that distance."""
        return scipy.ndimage.maximum_filter(plane, discs.disc(distance, self.steps).shape)

    def drawing(self, parts: Mask, ink: Mask) -> Mask:
        """The connected parts of an ink that are long, and those that are whole dots of nearly the limit."""
        numbered, _ = scipy.ndimage.label(parts, np.ones((3, 3)))
        rows, columns = np.nonzero(parts)
        numbers = numbered[rows, columns] - 1
        counts = np.bincount(numbers)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(numbers, values) / counts

        variance = sum(mean(place**2) - mean(place) ** 2 for place in self.steps @ (columns, rows))
        is_long = 12 * variance >= _SHORTEST_LINE**2
        is_whole = mean(self.near(ink & ~parts, 2 * np.abs(self.steps).max())[rows, columns]) == 0
        is_dot = is_whole & (counts * abs(np.linalg.det(self.steps)) >= np.pi / 4 * _SMALLEST_DOT**2)
        return np.append(False, is_long | is_dot)[numbered]

    def thickened(self, lines: Mask) -> Mask:
        """Blurred, a line's peak tells its width, and so how much of that peak is left at half the limit from it."""
        blur, half_widths = 1 / 2, np.linspace(0.01, _BODY / 2, 32)

        def profile(distance: float) -> np.ndarray:
            far, near = (scipy.special.ndtr((distance + side) / blur) for side in (half_widths, -half_widths))
            return far - near

        soft = self.blurred(lines, blur)
        around = self.near(lines, _THICKENED / 2)
        grown = lines.copy()
        grown[around] |= soft[around] >= np.interp(self.peaks(soft, 0.6)[around], profile(0.0), profile(_THICKENED / 2))
        return grown


def _in_between(narrow: Mask, ink: int, beside: list[Mask], tones: Float[np.ndarray, " inks"]) -> Mask:
    """Where the ink has two others beside it, of which one is no lighter and one no darker."""
    found = np.array([each[narrow] & (other != ink) for other, each in enumerate(beside)])
    darker, lighter = found[tones < tones[ink] + _SAME_TONE], found[tones > tones[ink] - _SAME_TONE]
    between = np.zeros_like(narrow)
    between[narrow] = darker.any(axis=0) & lighter.any(axis=0) & (found.sum(axis=0) > 1)
    return between


def _fringes(grid: _Grid, own: Mask, between: Mask, narrow: Mask) -> Mask:
    """Of an ink's narrow parts that lie between two others, those that are no line."""
    wide = grid.wide(own, 1.0)
    if (between & ~wide).sum() > _FRINGE_INK * own.sum():  # the rest of it nearby is where fringes swell or meet
        return narrow & grid.near(between, _SHORTEST_LINE)
    # Here and there a fringe is as wide as the limit, and those beads must go with it.
    fringes = between & (grid.blurred(narrow * (wide - np.float32(_STEADY)), _SHORTEST_LINE) < 0)
    # Two inks also lie beside the end of a line, and beside a shape's corner.
    return fringes & ~grid.near(grid.drawing(narrow & ~fringes, own) | (own & ~narrow), _BESIDE)


def _shared_out(grid: _Grid, labels: Labels, gone: Mask) -> Labels:
    """What goes joins the ink that is most near it, which leaves a smooth edge down a fringe's middle."""
    staying, shared = np.unique(labels[~gone]), labels.copy()
    if gone.any() and len(staying):
        nearness = [grid.blurred((labels == ink) & ~gone, 1 / 2, tail=0.01)[gone] for ink in staying]
        shared[gone] = staying[np.argmax(nearness, axis=0)]
    return shared


def _without_fringes(grid: _Grid, labels: Labels, tones: Float[np.ndarray, " inks"]) -> Labels:
    beside, gone = [grid.near(labels == ink, _BESIDE) for ink in range(len(tones))], np.zeros(labels.shape, bool)
    for ink in range(len(tones)):
        own = labels == ink
        narrow = own & ~grid.wide(own, _BODY)
        if (between := _in_between(narrow, ink, beside, tones)).any():
            gone |= _fringes(grid, own, between, narrow)
    return _shared_out(grid, labels, gone)


def _without_specks(grid: _Grid, labels: Labels) -> tuple[Labels, dict[int, Mask]]:
    """And each ink's lines and dots, from the darkest."""
    lines, kept = {}, np.zeros(labels.shape, bool)
    for ink in np.unique(labels).tolist():
        own = labels == ink
        lines[ink] = grid.drawing(own & ~grid.wide(own, _BODY), own)
        kept |= lines[ink] | grid.wide(own, 1.0)
    return _shared_out(grid, labels, ~kept), lines


def _thickened(grid: _Grid, labels: Labels, lines: dict[int, Mask]) -> Labels:
    """No line grows over another, and where two meet the darker wins."""
    free, thickened = ~np.logical_or.reduce([*lines.values()]), labels.copy()
    for ink in reversed(lines):
        if lines[ink].any():
            thickened[grid.thickened(lines[ink]) & free] = ink
    return thickened


def _too_fine(grid: _Grid, labels: Labels) -> Mask:
    inks = (labels == ink for ink in range(labels.max() + 1))
    return np.logical_or.reduce([grid.drawing(own & ~grid.wide(own, 0.85), own) for own in inks])


def cleaned(tile: Flat, cells: Cells, sides: Float[np.ndarray, "2 2"], smallest: float) -> tuple[Flat, Changes]:
    """The tile with nothing narrower than `smallest`, and what that took. Other edges stay in place.

    The columns of `sides` are the tile's sides on the page. Lengths are in centimetres.
    """
    inks, places = tile.inks, tile.places()
    too_fine = UserError(
        f"Too much of the tile is finer than {10 * smallest:g} mm to thicken; lower --smallest, or print it larger."
    )
    if smallest > np.linalg.norm(sides, axis=0).min():
        raise too_fine
    wanted = np.linalg.norm(sides, axis=0) * np.clip(smallest / _SPACING, *_SAMPLES) / smallest
    wanted *= min(1, _LARGEST_SIDE / math.sqrt(wanted.prod()))
    hexagonal = cells == units.BLOCK and tile.is_threefold
    width, height = (2 * max(1, round(side / 2)) for side in (wanted[[0, 0]] if hexagonal else wanted))
    steps, before = sides / (width, height) / smallest, places[tile.strongest((height, width), cells)]
    top, left = (side // 2 + 1 for side in discs.disc(_MARGIN, steps).shape)
    shape = scipy.fft.next_fast_len(height + 2 * top, True), scipy.fft.next_fast_len(width + 2 * left, True)
    grid, inside = _Grid(steps, shape), np.s_[top : top + height, left : left + width]
    around = units.piece(before, cells, range(-top, shape[0] - top), range(-left, shape[1] - left))
    tones = np.append(palettes.on_cloth(inks)[:, 0], 1)[: before.max() + 1]  # bare cloth counts as white
    cleared, lines = _without_specks(grid, _without_fringes(grid, around, tones) if len(tones) > 2 else around)
    labels = _thickened(grid, cleared, lines)
    after, moved, grown = labels[inside], (labels != around)[inside], (labels != cleared)[inside]
    changed = moved & grown, moved & ~grown, _too_fine(grid, labels)[inside]
    changes = Changes(*(float(each.mean()) for each in changed))
    if changes.too_fine > _MOST_TOO_FINE or changes.removed > _MOST_REMOVED or after.min() == len(inks):
        raise too_fine
    if not moved.any():
        return tile, changes
    # Four points in each sample say where within it an edge lies.
    fine = places[tile.strongest((2 * height, 2 * width), cells)]
    as_drawn = ~scipy.ndimage.maximum_filter(moved, 3, mode="wrap")
    quarters = [np.where(as_drawn, fine[down::2, across::2], after) for down in (0, 1) for across in (0, 1)]
    used = np.unique(after)
    levels = np.empty((height, width, len(used)), np.int16)
    for index, ink in enumerate(used):
        levels[..., index] = sum((each == ink) * np.int16(256) for each in quarters)
    if cells == units.BLOCK:  # rounding may differ in two places that the symmetry joins
        levels = symmetry.average(levels, detection.exact(before[..., None])).astype(np.int16)
    return Flat(levels, colour_table(inks, tile.palette.shape[1])[used]), changes
