"""Smooth fields from the share of each pixel that each ink covers, and flat artwork that stands for such fields."""

import functools
import math

import numpy as np
import scipy
from jaxtyping import Int, Int16
from PIL import Image

from sp_batik_jax import images, symmetry
from sp_batik_jax.inks import palettes
from sp_batik_jax.inks.flat import Flat, Labels, Planes
from sp_batik_jax.symmetry import detection, seams, units
from sp_batik_jax.symmetry.units import BLOCK, Cells

# A picture that would need more than this is so fine that its pixels can stand for its fields.
MAX_SAMPLES = 8 * 1024**2
_SMOOTHED_SAMPLES = 6 * 512**2
# In pixels: the blurs that turn stairs into curves, and the one that shows which way a stair faces.
_BLURS = (1.5, 3.0)
_STAIRS = 0.8
# The share of an edge's slope that survives a blur, where the blur begins to apply and where it fully does.
_AGREEMENT = (0.88, 0.94)
# A blur shrinks a curve. Taking this much of a second blur away again puts it back.
_UNSHRINK = 1 + math.sqrt(2)


def _sharpened(planes: Planes) -> Planes:
    """Undoes enough of the spline's blur for a dot of one pixel to show. It uses up a border one sample wide."""
    for _ in range(2):
        planes = (1.25 * planes[:, 1:-1] - (planes[:, :-2] + planes[:, 2:]) / 8).swapaxes(1, 2)
    return planes


def fit(covers: Planes, edges: str, operations: symmetry.Group) -> Int16[np.ndarray, "_height _width _channels"]:
    """Fields for the share of each pixel that each ink covers. `edges` is "wrap" or "reflect".

    A lone, gently curved edge is smoothed along its length. Corners, dots and thin lines stay sharp, since round them
    the edges face different ways, and their slopes cancel when blurred.
    """

    def blurred(planes: np.ndarray, blur: float | int) -> np.ndarray:
        return scipy.ndimage.gaussian_filter(planes, blur, mode=edges, truncate=3, axes=(-2, -1))

    def slope(plane: np.ndarray) -> np.ndarray:
        return np.hypot(*(scipy.ndimage.correlate1d(plane, [-0.5, 0, 0.5], axis, mode=edges) for axis in (0, 1)))

    fields = _sharpened(np.pad(covers, ((0, 0), (1, 1), (1, 1)), "wrap" if edges == "wrap" else "symmetric"))
    steepness = np.sum([slope(blurred(cover, _STAIRS)) for cover in covers], axis=0)
    on_edge = scipy.ndimage.morphological_gradient(covers.argmax(axis=0), 3, mode=edges) > 0
    for blur in _BLURS:
        soft = blurred(covers, blur)
        agreement = sum(map(slope, soft)) / (blurred(steepness, math.sqrt(blur**2 - _STAIRS**2)) + 1e-4)
        least = scipy.ndimage.minimum_filter(np.where(on_edge, agreement, 1), round(3 * blur) | 1, mode=edges)
        weight = blurred(np.interp(least, _AGREEMENT, (0, 1)).astype(np.float32), 1)
        for field, plane in zip(fields, soft, strict=True):
            field += weight * (plane + _UNSHRINK * (plane - blurred(plane, blur)) - field)
    levels = np.rint(127.5 * fields + 64).clip(0, 255).astype(np.int16).transpose(1, 2, 0)  # a byte each, in the file
    # Rounding may differ in two places that the symmetry joins.
    return np.ascontiguousarray(functools.reduce(np.maximum, (operation(levels) for operation in operations)))


def edges_of(pixels: images.Artwork) -> str:
    """How filters should read past the tile's edges: a tile that doesn't repeat can only be mirrored."""
    return "reflect" if seams.along(pixels, test=seams.shows) else "wrap"


def _covers(labels: Labels, inks: Int[np.ndarray, " _fields"]) -> Planes:
    return (labels == inks[:, None, None]).astype(np.float32)


class Painted(Flat):
    """Flat artwork. `fields` has one channel, each pixel's place in the palette, and stands for the fields fitted."""

    is_painted = True

    @functools.cached_property
    def levels(self) -> Int16[np.ndarray, "_height _width _channels"]:
        """The fitted fields, worked out only once they are needed."""
        labels = self.fields[..., 0]
        covers = _covers(labels, np.arange(len(self.palette)))
        return fit(covers, edges_of(self.palette[labels]), detection.exact(self.fields))

    def _controls(self, cells: Cells, rows: range, columns: range) -> tuple[Int[np.ndarray, " _fields"], Planes]:
        if self.fields.size * len(self.palette) <= _SMOOTHED_SAMPLES:
            return super()._controls(cells, rows, columns)
        # Its stairs are too fine to see, so no more than a patch of its fields need ever exist.
        labels = units.piece(self.fields[..., 0], cells, *(range(s.start - 1, s.stop + 1) for s in (rows, columns)))
        present = np.flatnonzero(np.bincount(labels.ravel()))
        return present, 64 * _sharpened(_covers(labels, present)).astype(float)

    def strongest(self, shape: tuple[int, int], cells: Cells = BLOCK) -> Labels:
        """At its own size, exactly the pixels that it came with."""
        return self.fields[..., 0] if shape == self.shape else super().strongest(shape, cells)


def painted(pixels: images.Artwork) -> Painted | None:
    """The picture as it is, if it has few colours and none is translucent."""
    colours = np.array([each for _, each in Image.fromarray(pixels).getcolors(palettes.MAX_INKS + 1) or []], np.uint8)
    if not len(colours) or (colours[:, 3:] % 255).any() or len(colours[colours[:, 3:].all(axis=1)]) > palettes.MAX_INKS:
        return None
    palette = np.unique(colours, axis=0)
    labels, planes = np.zeros(pixels.shape[:2], np.uint8), np.moveaxis(pixels, -1, 0).copy()
    for label, colour in enumerate(palette):
        labels[(planes == colour[:, None, None]).all(axis=0)] = label
    return Painted(labels[..., None], palette)
