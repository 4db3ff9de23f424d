"""Drawing symmetric tiles. Shapes are signed distances, negative inside, on the part that all the rest repeats.

A point is a complex number, in true proportion. A square's or hexagon's centre is 0, and the middle of an edge is 1.
"""

import cmath
import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int

from sp_batik_jax import symmetry
from sp_batik_jax.images import Picture

Points = Complex[np.ndarray, " points"]
Shape = Float[np.ndarray, " points"]
Curve = Complex[np.ndarray, " vertices"]
Colour = Float[np.ndarray, "3"]

DIAGONAL = complex(math.sqrt(0.5), math.sqrt(0.5))
TWELFTH = cmath.rect(1, math.pi / 6)  # of a whole turn
# Smaller tiles are sampled four times a pixel, since their dots and lines are finer than one.
_SUPERSAMPLE_BELOW = 128
_PROBED = 36  # probes from the centre to an edge
_GRID = np.array([complex(x, y) / _PROBED for x in range(_PROBED + 1) for y in range(x + 1)], np.complex64)
# A p2 tile's bands run along the level axis: the step from one motif to the next, and to the next band.
PITCH, NEXT_BAND = 1.0, -0.25 + 2.5j
Offsets = Complex[np.ndarray, " samples"]  # within a pixel, in half pixels
Samples = tuple[Points, Int[np.ndarray, "size size"]]


class Wedge(NamedTuple):
    """The triangle that mirrors bound. Every shape begins with its values at the probes, which suit every size."""

    probes: Points
    apart: Float[np.ndarray, " points"]  # from the nearest mirror that a probe does not lie on
    mirrored: Int[np.ndarray, " points"]  # how many it lies on
    slope: complex = 1  # of the slanting side


def _wedge(probes: Points, to_slant: Shape, slope: complex) -> Wedge:
    mirrors = np.array([probes.imag, 1 - probes.real, to_slant])
    apart = np.where(mirrors > 0, mirrors, 2).min(axis=0)
    return Wedge(probes, np.where(to_slant < 0, -1, apart), (mirrors == 0).sum(axis=0), slope)


def _twelfth() -> Wedge:
    """The probes nearest the slanting side are moved onto it, and those beyond it only show which way shapes slope."""
    side = _GRID.real * math.tan(math.pi / 6)
    on_side = np.abs(_GRID.imag - side) < 0.5 / _PROBED
    probes = np.where(on_side, _GRID.real + 1j * side, _GRID)
    to_slant = np.where(on_side, 0, -(probes / TWELFTH).imag)
    return _wedge(np.where(to_slant < 0, probes.conj() * TWELFTH**2, probes), to_slant, TWELFTH)


def _square_samples(size: int, within: Offsets) -> Samples:
    offsets = np.abs(2 * np.arange(size) + 1 - size)
    pairs, shown = np.unique(
        np.maximum.outer(offsets, offsets) + 1j * np.minimum.outer(offsets, offsets), return_inverse=True
    )
    return mirror(((pairs + within[:, None]) / size).astype(np.complex64).ravel()), shown.reshape(size, size)


def _hexagonal_samples(size: int, within: Offsets) -> Samples:
    drawn, shown = np.unique(symmetry.representatives("p6m", size), return_inverse=True)
    down = cmath.rect(2, math.tau / 3)
    points = ((drawn // size * down + drawn % size * 2 + within[:, None]) / size).ravel()
    seen = points[:, None] - np.array([0, 2, down, 2 + down])
    nearest = np.take_along_axis(seen, np.abs(seen).argmin(axis=1)[:, None], axis=1)[:, 0]
    return around(nearest.astype(np.complex64), 6), shown.reshape(size, size)


def _band_samples(size: int, within: Offsets) -> Samples:
    """The half of the tile below its middle."""
    flat = np.arange(size * size)
    drawn, shown = np.unique(np.maximum(flat, flat[::-1]), return_inverse=True)
    x, y = drawn % size + (1 - size + within.real[:, None]) / 2, drawn // size + (1 - size + within.imag[:, None]) / 2
    return ((x * PITCH + y * NEXT_BAND) / size).astype(np.complex64).ravel(), shown.reshape(size, size)


@functools.cache
def _sampling(group: str, size: int) -> tuple[Wedge, Samples, int]:
    """The points to draw and which of them each pixel shows, and the samples that a pixel has along each side."""
    samples = 2 if size < _SUPERSAMPLE_BELOW else 1
    within = np.array([0.5 + 0.5j, 0.5 - 0.5j, -0.5 + 0.5j, -0.5 - 0.5j] if samples == 2 else [0j])
    if group == "p2":
        return Wedge(_GRID[:0], np.empty(0), np.empty(0, int)), _band_samples(size, within), samples
    if group == "p6m":
        return _twelfth(), _hexagonal_samples(size, within), samples
    return _wedge(_GRID, (_GRID.real - _GRID.imag) * DIAGONAL.real, DIAGONAL), _square_samples(size, within), samples


class Canvas:
    """One tile of p4m, p6m or p2. `centre`, `corner` and `edge` are the same points, seen from each mirror crossing."""

    def __init__(self, size: int, ground: Colour, group: str) -> None:
        self.wedge, (drawn, self._shown), self._samples = _sampling(group, size)
        self.centre = np.concatenate([self.wedge.probes, drawn])
        fold = mirror if group == "p4m" else functools.partial(around, count=6)
        self.corner = fold(self.centre - complex(1, self.wedge.slope.imag / self.wedge.slope.real))
        self.edge = fold(self.centre - 1)
        self._pixel = 2 / size / self._samples
        self._colours = np.repeat(ground.astype(np.float32)[:, None], len(drawn), axis=1)

    def fill(self, shape: Shape, colour: Colour) -> None:
        """Lays a colour over the shape, antialiased across one sample."""
        cover = np.minimum(np.maximum(0.5 - shape[len(self.wedge.probes) :] / self._pixel, 0), 1)
        self._colours += (colour[:, None] - self._colours) * cover

    def picture(self) -> Picture:
        """The whole tile, with the drawn part copied out by the group."""
        colours = self._colours.reshape(3, self._samples**2, -1).mean(axis=1).T
        return np.take(np.rint(colours).astype(np.uint8), self._shown, axis=0)


def turn(angle: float) -> complex:
    """What turns points about 0 when they are multiplied by it, and a shape when its points are divided by it."""
    return cmath.rect(1, angle)


def mirror(points: Points) -> Points:
    """Folds points by the four flips into the wedge between the level axis and the diagonal."""
    x, y = np.abs(points.real), np.abs(points.imag)
    return np.maximum(x, y) + 1j * np.minimum(x, y)


def around(points: Points, count: int, between: bool = False) -> Points:
    """Folds points so that one shape on the level axis appears `count` times round 0, on the axes or between them."""
    step = math.tau / count
    angle = np.angle(points) + (step / 2 if between else 0)
    angle = np.abs(angle - step * np.rint(angle / step))
    radius = np.abs(points)
    return radius * np.cos(angle) + 1j * (radius * np.sin(angle))


def disc(points: Points, radius: float) -> Shape:
    """About 0."""
    return np.abs(points) - radius


def diamond(points: Points, radius: float) -> Shape:
    """A square about 0, with its corners on the axes at `radius`."""
    return (np.abs(points.real) + np.abs(points.imag) - radius) * DIAGONAL.real


def _from_middle(points: Points, start: float, end: float, width: float) -> tuple[Shape, Shape, float, float]:
    """The points' distances x and y from a petal's two axes, and its half length a and half width b."""
    half = (end - start) / 2
    return np.abs(points.real - (start + half)), np.abs(points.imag), half, width / 2


def oval(points: Points, start: float, end: float, width: float) -> Shape:
    """An ellipse along the level axis."""
    x, y, a, b = _from_middle(points, start, end, width)
    x, y = x / a, y / b
    level = np.sqrt(x * x + y * y) + 1e-6
    return (level - 1) * level / (np.sqrt((x / a) ** 2 + (y / b) ** 2) + 1e-6 / b)


def leaf(points: Points, start: float, end: float, width: float) -> Shape:
    """A lens with two sharp tips, along the level axis."""
    x, y, a, b = _from_middle(points, start, end, width)
    radius = (a * a + b * b) / (2 * b)
    return np.sqrt(x**2 + (y + (radius - b)) ** 2) - radius


def kite(points: Points, start: float, end: float, width: float) -> Shape:
    """A rhombus along the level axis."""
    x, y, a, b = _from_middle(points, start, end, width)
    return (x * b + y * a - a * b) / math.hypot(a, b)


def drop(points: Points, start: float, end: float, width: float) -> Shape:
    """A teardrop along the level axis, with its point at the start."""
    radius = min(width / 2, (end - start) * 0.42)
    length = end - start - radius
    sine = radius / length
    cosine = math.sqrt(1 - sine * sine)
    x, y = points.real - start, np.abs(points.imag)
    nearest = (x + y * (sine / cosine)).clip(0, length)
    return np.sqrt((x - nearest) ** 2 + y * y) - nearest * sine


def halved(points: Points) -> Points:
    """Folds points so that what is on one side of the level axis appears on both."""
    return points.real + 1j * np.abs(points.imag)


def quartered(points: Points) -> Points:
    """Folds points so that what is in one quadrant appears in all four."""
    return np.abs(points.real) + 1j * np.abs(points.imag)


def veins(points: Points, spacing: float) -> Shape:
    """The distance to a midrib along the level axis, or to the veins that leave it at 45°. Points are `halved`."""
    return np.minimum(np.abs(repeated(points - points.imag, spacing).real) * 0.707, points.imag)


def repeated(points: Points, spacing: float) -> Points:
    """Folds points so that what is at 0 appears all along the level axis."""
    return points - spacing * np.rint(points.real / spacing)


def bent(points: Points, angle: float, radius: float) -> Points:
    """Bends the level axis, so that it leaves 0 at an angle and follows a circle of this radius."""
    seen = points / turn(angle) - 1j * radius
    return (np.angle(seen) + math.pi / 2) * radius + 1j * (radius - np.abs(seen))


def followed(points: Points, curve: Curve) -> tuple[Points, float]:
    """Points as their distance along a curve + 1j × their distance to its right, and the curve's length."""
    curve = curve.astype(np.complex64)
    steps, middles = np.diff(curve), (curve[1:] + curve[:-1]) / 2
    lengths = np.abs(steps)
    nearest = np.abs(points[:, None] - middles).argmin(axis=1)
    local = (points - middles[nearest]) * (lengths / steps)[nearest]
    beyond = np.maximum(np.abs(local.real) - lengths[nearest] * 0.75, 0)
    along = (lengths.cumsum() - lengths / 2)[nearest] + local.real
    return along - 1j * np.copysign(np.sqrt(local.imag**2 + beyond**2), local.imag), float(lengths.sum())


def arch(start: complex, end: complex, leaving: float, arriving: float) -> Curve:
    """A curve that leaves and arrives at these angles to its chord. Equal angles give an arc, and opposite an ogee."""
    along = np.linspace(-1, 1, 20)
    path = np.r_[0, np.exp(1j * (along * (leaving + arriving) / 2 + along**2 * (arriving - leaving) * 0.75)).cumsum()]
    return start + (end - start) * path / path[-1]


def scroll(height: float, turns: float, tail: float) -> Curve:
    """A tendril that sets out along the level axis and curls up to this height."""
    heading = np.linspace(0.05, 1, 36) ** 1.5 * (math.tau * turns)
    reach = (1 - heading * 0.088 + tail * np.exp(-3 * heading)) * np.gradient(heading)
    path = np.r_[0, (reach * np.exp(1j * heading)).cumsum()]
    return path * (height / path.imag.max())


def hook(slant: float, height: float, radius: float, turns: float) -> tuple[Curve, float]:
    """A shaft through 0 that rises at a slant and curls over at this height, and the shaft's length beyond 0."""
    turned = np.linspace(0, math.tau * turns, 26)
    curl = np.r_[0, (np.exp(1j * (slant + turned)) * (1.25 - 0.13 * turned) * radius * turned[1]).cumsum()]
    shaft = float(height - curl.imag.max()) / math.sin(slant)
    return np.r_[np.linspace(-0.2, shaft, 9)[:-1], shaft + curl / turn(slant)] * turn(slant), shaft


def dotted(wedge: Wedge, room: Shape, distance: float, spacing: float) -> list[complex]:
    """Spaced points at a distance from a shape, found by sliding the nearest probes down its slope."""
    grid = np.zeros((_PROBED + 1, _PROBED + 1))
    lower = np.tril_indices(_PROBED + 1)
    grid[lower] = grid.T[lower] = off = room[: len(wedge.probes)] - distance
    across, up = np.array(np.gradient(np.pad(grid, 1, "reflect"), 1 / _PROBED))[:, 1:-1, 1:-1]
    slope = (across + 1j * up)[lower]
    places = wedge.probes - off * slope / np.abs(slope).clip(0.5) ** 2
    # Midway between two shapes there is little slope to slide down, so a probe there must fit nearly as it is.
    reach = np.where(np.abs(slope) > 0.9, 0.7, 0.25) / _PROBED
    near = np.flatnonzero((off > -reach) & (off < 0.7 / _PROBED) & (spacing * 0.45 < wedge.apart))
    chosen: list[complex] = []
    for place in places[near[np.argsort(-wedge.mirrored[near], kind="stable")]].tolist():
        if all(abs(place - other) > spacing for other in chosen):
            chosen.append(place)
    return chosen
