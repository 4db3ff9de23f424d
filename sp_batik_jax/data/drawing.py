"""Drawing p4m tiles. Shapes are signed distances, negative inside, on the eighth of a tile that all the rest mirrors.

A point is a complex number: the tile's centre is 0, the middle of an edge is 1 and a corner is 1 + 1j.
"""

import functools
import math

import numpy as np
from jaxtyping import Complex, Float, Int

from sp_batik_jax.images import Picture

Points = Complex[np.ndarray, " points"]
Shape = Float[np.ndarray, " points"]
Colour = Float[np.ndarray, "3"]

DIAGONAL = complex(math.sqrt(0.5), math.sqrt(0.5))
# Smaller tiles are sampled four times a pixel, since their dots and lines are finer than one.
_SUPERSAMPLE_BELOW = 128


@functools.cache
def _eighth(size: int) -> tuple[Points, Int[np.ndarray, "size size"], int]:
    """The points to draw, which of them each pixel shows, and the samples a pixel has along each side."""
    offsets = np.abs(2 * np.arange(size) + 1 - size)
    pairs, shown = np.unique(
        np.maximum.outer(offsets, offsets) + 1j * np.minimum.outer(offsets, offsets), return_inverse=True
    )
    samples = 2 if size < _SUPERSAMPLE_BELOW else 1
    within = np.array([0.5 + 0.5j, 0.5 - 0.5j, -0.5 + 0.5j, -0.5 - 0.5j] if samples == 2 else [0])
    points = mirror(((pairs + within[:, None]) / size).astype(np.complex64).ravel())
    return points, shown.reshape(size, size), samples


class Canvas:
    """One tile. `centre`, `corner` and `edge` are the same points, as seen from each kind of mirror crossing."""

    def __init__(self, size: int, ground: Colour) -> None:
        self.centre, self._shown, self._samples = _eighth(size)
        self.corner = mirror(self.centre - (1 + 1j))
        self.edge = mirror(self.centre - 1)
        self._pixel = 2 / size / self._samples
        self._colours = np.repeat(ground.astype(np.float32)[:, None], len(self.centre), axis=1)

    def fill(self, shape: Shape, colour: Colour) -> None:
        cover = np.minimum(np.maximum(0.5 - shape / self._pixel, 0), 1)
        self._colours += (colour[:, None] - self._colours) * cover

    def outlined(self, shape: Shape, colour: Colour, line: Colour, width: float = 0.022) -> None:
        self.fill(shape, line)
        self.fill(shape + width, colour)

    def stipple(self, region: Shape, spacing: float, radius: float, colour: Colour) -> None:
        """Fills a region with dots (cecek) on a diagonal grid, unless they are too close for the pixels to show."""
        if spacing > 2.5 * self._pixel * self._samples:
            cells = self.centre * (DIAGONAL / spacing)
            self.fill(np.maximum(np.abs(cells - np.rint(cells)) * spacing - radius, region), colour)

    def picture(self) -> Picture:
        colours = self._colours.reshape(3, self._samples**2, -1).mean(axis=1).T
        return np.take(np.rint(colours).astype(np.uint8), self._shown, axis=0)


def mirror(points: Points) -> Points:
    """Folds points by the four flips into the wedge between the level axis and the diagonal."""
    x, y = np.abs(points.real), np.abs(points.imag)
    return np.maximum(x, y) + 1j * np.minimum(x, y)


def around(points: Points, count: int, between: bool = False) -> Points:
    """Folds points so that one shape on the level axis appears `count` times round 0, on the axes or between them."""
    step = 2 * math.pi / count
    angle = np.angle(points) + (step / 2 if between else 0)
    angle = np.abs(angle - step * np.rint(angle / step))
    radius = np.abs(points)
    return radius * np.cos(angle) + 1j * (radius * np.sin(angle))


def disc(points: Points, radius: float) -> Shape:
    return np.abs(points) - radius


def square(points: Points, radius: float) -> Shape:
    return np.maximum(np.abs(points.real), np.abs(points.imag)) - radius


def diamond(points: Points, radius: float) -> Shape:
    return (np.abs(points.real) + np.abs(points.imag) - radius) * DIAGONAL.real


def line(shape: Shape, width: float) -> Shape:
    """A shape's outline."""
    return np.abs(shape) - width / 2


def oval(points: Points, start: float, end: float, width: float) -> Shape:
    """An ellipse along the level axis."""
    a, b = (end - start) / 2, width / 2
    x, y = (points.real - (start + a)) / a, points.imag / b
    level = np.sqrt(x * x + y * y) + 1e-6
    return (level - 1) * level / (np.sqrt((x / a) ** 2 + (y / b) ** 2) + 1e-6 / b)


def leaf(points: Points, start: float, end: float, width: float) -> Shape:
    """A lens with two sharp tips, along the level axis."""
    a, b = (end - start) / 2, width / 2
    radius = (a * a + b * b) / (2 * b)
    return np.sqrt((points.real - (start + a)) ** 2 + (np.abs(points.imag) + (radius - b)) ** 2) - radius


def kite(points: Points, start: float, end: float, width: float) -> Shape:
    """A rhombus along the level axis."""
    a, b = (end - start) / 2, width / 2
    return (np.abs(points.real - (start + a)) * b + np.abs(points.imag) * a - a * b) / math.hypot(a, b)


def beads(points: Points, ring: float, radius: float) -> Shape:
    """A circle of dots, as many as fit."""
    return disc(around(points, 4 * max(2, round(ring / radius / 2))) - ring, radius)
