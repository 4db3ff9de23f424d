"""Giving a flat tile fewer inks, without moving its curves."""

import numpy as np
from jaxtyping import Float

from sp_batik_jax.inks import palettes
from sp_batik_jax.inks.flat import Flat

# An ink with less than this share (2 mm² at 10 cm) is only specks.
_SPECKS = 2e-4
_SURVEYED_SIDE = 256


def _areas(tile: Flat) -> Float[np.ndarray, " _fields"]:
    """Each field's share of the tile, whatever size that is drawn at."""
    height, width = (side * max(1, _SURVEYED_SIDE // max(tile.shape)) for side in tile.shape)
    return np.bincount(tile.strongest((height, width)).ravel(), minlength=len(tile.palette)) / (height * width)


def without_unused(tile: Flat, least: float = 0.0) -> Flat:
    """Drops each field that is strongest in no more than this share of the tile."""
    used = _areas(tile) > least
    return Flat(np.ascontiguousarray(tile.levels[..., used]), tile.palette[used])


def merged(tile: Flat, count: int) -> Flat:
    """Joins the inks that look alike, then those that change the picture least, until `count` or fewer are left."""
    colours = tile.inks
    areas = np.bincount(tile.places(), _areas(tile))[: len(colours)] + 1e-9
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
    return tile.recoloured(colours[into])


def printable(drawn: Flat) -> Flat:
    """A model's tile with only the inks that are worth a screen."""
    return merged(without_unused(drawn, _SPECKS), palettes.MAX_INKS)
