"""Ink fields from pixels, and the inks that a tile's fields print in."""

import functools
import math

import numpy as np
import scipy
from jaxtyping import Float, Int, Int16, UInt8
from PIL import Image

from sp_batik_jax import images, symmetry
from sp_batik_jax.inks import flat, palettes
from sp_batik_jax.inks.flat import Cells, Flat, Labels, Planes
from sp_batik_jax.patterns import layouts
from sp_batik_jax.symmetry import detection, seams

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
# An ink with less than this share (2 mm² at 10 cm) is only specks.
_SPECKS = 2e-4
_SURVEYED_SIDE = 256


def _sharpened(planes: Planes) -> Planes:
    """Undoes enough of the spline's blur for a dot of one pixel to show. It uses up a border one sample wide."""
    for _ in range(2):
        planes = (1.25 * planes[:, 1:-1] - (planes[:, :-2] + planes[:, 2:]) / 8).swapaxes(1, 2)
    return planes


def fit(covers: Planes, edges: str, operations: symmetry.Group) -> Int16[np.ndarray, "_ _ _"]:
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
    return "reflect" if layouts.seams(pixels, "block", seams.shows) else "wrap"


def _covers(labels: Labels, inks: Int[np.ndarray, "_"]) -> Planes:
    return (labels == inks[:, None, None]).astype(np.float32)


class Painted(Flat):
    """Flat artwork. `fields` has one channel, each pixel's place in the palette, and stands for the fields fitted."""

    @functools.cached_property
    def levels(self) -> Int16[np.ndarray, "_ _ _"]:
        labels = self.fields[..., 0]
        covers = _covers(labels, np.arange(len(self.palette)))
        return fit(covers, edges_of(self.palette[labels]), detection.exact(self.fields))

    def _controls(self, cells: Cells, rows: range, columns: range) -> tuple[Int[np.ndarray, "_"], Planes]:
        if self.fields.size * len(self.palette) <= _SMOOTHED_SAMPLES:
            return super()._controls(cells, rows, columns)
        # Its stairs are too fine to see, so no more than a patch of its fields need ever exist.
        labels = flat.piece(self.fields[..., 0], cells, *(range(s.start - 1, s.stop + 1) for s in (rows, columns)))
        present = np.flatnonzero(np.bincount(labels.ravel()))
        return present, 64 * _sharpened(_covers(labels, present)).astype(float)

    def strongest(self, shape: tuple[int, int], cells: Cells = flat.BLOCK) -> Labels:
        return self.fields[..., 0] if shape == self.fields.shape[:2] else super().strongest(shape, cells)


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


def inks(tile: Flat) -> tuple[palettes.Inks, UInt8[np.ndarray, "_"]]:
    """The inks from dark to light, and each field's place among them. The place after the last is the bare cloth."""
    found = palettes.dark_to_light(np.unique(tile.palette[tile.palette[:, 3:].all(axis=1), :3], axis=0))
    return found, places(tile, found)


def places(tile: Flat, colours: palettes.Inks) -> UInt8[np.ndarray, "_"]:
    """Each field's place among colours that include the tile's, or the place after the last if it is bare cloth."""
    same = (tile.palette[:, None, :3] == colours).all(axis=2) & tile.palette[:, None, 3:].all(axis=2)
    return np.insert(same, len(colours), True, axis=1).argmax(axis=1).astype(np.uint8)


def colour_table(colours: palettes.Inks, channels: int) -> UInt8[np.ndarray, "_ _"]:
    """Each place's pixel, in RGB or with transparency."""
    if channels == 3:
        return colours
    return np.vstack([np.insert(colours, 3, 255, axis=1), np.array(images.CLEAR, np.uint8)])


def recoloured(tile: Flat, colours: palettes.Inks) -> Flat:
    """The same fields, with a new colour for each ink. Inks given the same colour become one, and no curve moves."""
    return type(tile)(tile.fields, colour_table(colours, tile.palette.shape[1])[inks(tile)[1]])


def _areas(tile: Flat) -> Float[np.ndarray, "_"]:
    """Each field's share of the tile, whatever size that is drawn at."""
    height, width = (side * max(1, _SURVEYED_SIDE // max(tile.fields.shape[:2])) for side in tile.fields.shape[:2])
    return np.bincount(tile.strongest((height, width)).ravel(), minlength=len(tile.palette)) / (height * width)


def without_unused(tile: Flat, least: float = 0.0) -> Flat:
    used = _areas(tile) > least
    return Flat(np.ascontiguousarray(tile.levels[..., used]), tile.palette[used])


def merged(tile: Flat, count: int) -> Flat:
    """Joins the inks that look alike, then those that change the picture least, until `count` or fewer are left."""
    colours, places = inks(tile)
    areas = np.bincount(places, _areas(tile))[: len(colours)] + 1e-9
    lab = palettes.on_cloth(colours)
    distances, into = np.linalg.norm(lab[:, None] - lab, axis=2), np.arange(len(colours))
    distinct = distances > palettes.ALIKE
    while len(left := np.unique(into)) > 1:
        pairs = [(a, b) for a in left for b in left if (areas[a], a) < (areas[b], b)]
        small, large = min(pairs, key=lambda pair: (distinct[pair], areas[pair[0]] * distances[pair] ** 2))
        if len(left) <= count and distinct[small, large]:
            break
        into[into == small] = large  # which keeps its colour, since a mean of two dyes is muddy
        areas[large] += areas[small]
    return recoloured(tile, colours[into])


def printable(drawn: Flat) -> Flat:
    """A model's tile with only the inks that are worth a screen."""
    return merged(without_unused(drawn, _SPECKS), palettes.MAX_INKS)
