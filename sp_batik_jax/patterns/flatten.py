"""Finding a tile's few flat colours, and which of them each pixel is.

Every choice depends only on a pixel's colour and on its neighbours taken as a set, wrapping round the edges, so no
direction and no edge of the tile is treated apart.
"""

from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt8, UInt32
from PIL import Image
from scipy import ndimage

from sp_batik_jax import images
from sp_batik_jax.patterns import palettes

Colours = Float[np.ndarray, "_ 3"]
# Each pixel's ink. The number after the last ink is the bare cloth.
Labels = UInt8[np.ndarray, "_ _"]

HALF = 128
_SAMPLE = 8000
_RESTARTS = 4
_ITERATIONS = 30
# A pixel counts half as much once its neighbours differ by this much in Oklab: edges are mixtures, not inks.
_EDGE = 0.04
# A colour is a mixture of two inks if it lies this near the line between them, as a share of its length.
_MIXTURE = 0.15
_MOSTLY_FRINGE = 0.7
# Opacity up to this is nothing, and a change of opacity within this many pixels of the cloth is an edge.
_TRACE = 25
_SOFT_EDGE = 5
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


def as_flat(pixels: images.Artwork) -> tuple[palettes.Inks, Labels] | None:
    """The picture's inks from dark to light, and each pixel's place among them; None if it is shaded or translucent."""
    counted: list[tuple[int, Any]] = Image.fromarray(pixels).getcolors(palettes.MAX_INKS + 1) or []
    colours = [colour for _, colour in sorted(counted, reverse=True) if colour != images.CLEAR]
    if not 1 <= len(colours) <= palettes.MAX_INKS or any(colour[3:] not in ((), (255,)) for colour in colours):
        return None
    inks = palettes.dark_to_light(np.array(colours, np.uint8)[:, :3])
    labels, planes = np.zeros(pixels.shape[:2], np.uint8), np.moveaxis(pixels, -1, 0).copy()
    for label, colour in enumerate(colour_table(inks, pixels.shape[2])):
        labels[(planes == colour[:, None, None]).all(axis=0)] = label
    return inks, labels


def colour_table(inks: palettes.Inks, channels: int) -> UInt8[np.ndarray, "_ _"]:
    """Each label's pixel, in RGB or with transparency."""
    return inks if channels == 3 else np.vstack([np.insert(inks, 3, 255, axis=1), np.array(images.CLEAR, np.uint8)])


def separate_cloth(pixels: images.Artwork) -> images.Artwork:
    """A transparent picture as solid colours, and in the fourth channel the share of each pixel that they cover.

    A translucent wash becomes a pale colour, while a soft edge keeps its full one. The cloth takes the nearest colour,
    so that no ink is found in it and no fringe along it.
    """
    opacity = pixels[..., 3]
    inside = ndimage.minimum_filter(opacity, _SOFT_EDGE, mode="wrap") > _TRACE
    strength = np.where(inside, opacity, ndimage.maximum_filter(opacity, _SOFT_EDGE, mode="wrap"))
    cover = (opacity * np.uint16(255) // np.maximum(strength, 1) * (strength > _TRACE)).astype(np.uint8)
    nearest = ndimage.distance_transform_edt(cover < HALF, return_distances=False, return_indices=True)
    return np.dstack([images.on_ground(np.dstack([pixels[..., :3], strength]), 255)[tuple(nearest)], cover])


def _distances(colours: Colours, centres: Colours) -> Float[np.ndarray, "_ _"]:
    lightness, a, b = ((colours[:, None, axis] - centres[:, axis]) ** 2 for axis in range(3))
    return lightness + a + b


def _means(values: np.ndarray, weights: np.ndarray, labels: np.ndarray, count: int) -> Colours:
    totals = np.stack([np.bincount(labels, weights * column, count) for column in values.T], axis=1)
    return totals / np.maximum(np.bincount(labels, weights, count), 1e-12)[:, None]


def _cluster(
    colours: Colours, weights: np.ndarray, count: int, random: np.random.RandomState
) -> tuple[float, Int[np.ndarray, "_"]]:
    """Weighted k-means from a k-means++ start: its cost, and each colour's cluster."""
    centres, chance = colours[:0], weights
    while len(centres) < count and chance.any():
        centres = np.vstack([centres, colours[random.choice(len(colours), p=chance / chance.sum())]])
        chance = weights * _distances(colours, centres).min(axis=1)
    labels = _distances(colours, centres).argmin(axis=1)
    for _ in range(_ITERATIONS):
        centres = _means(colours, weights, labels, len(centres)).astype(np.float32)
        previous, labels = labels, _distances(colours, centres).argmin(axis=1)
        if np.array_equal(previous, labels):
            break
    return float((weights * ((colours - centres[labels]) ** 2).sum(axis=1)).sum()), labels


def find_inks(pixels: images.Artwork, count: int) -> palettes.Inks:
    """Up to `count` colours that stand for the tile's flat areas. The same tile always gives the same ones."""
    random = np.random.RandomState(0)
    height, width = pixels.shape[:2]
    rows, columns = random.randint(height, size=_SAMPLE), random.randint(width, size=_SAMPLE)
    if pixels.shape[2] == 4:  # only where the motif is, however small
        rows, columns = np.divmod(
            random.choice(np.flatnonzero(pixels[..., 3] > pixels[..., 3].max() // 2), _SAMPLE), width
        )
    sample, left, right, above, below = (
        pixels[(rows + dy) % height, (columns + dx) % width, :3]
        for dy, dx in ((0, 0), (0, -1), (0, 1), (-1, 0), (1, 0))
    )
    change = sum(((palettes.oklab(a) - palettes.oklab(b)) ** 2).sum(axis=1) for a, b in ((left, right), (above, below)))
    weights = 1 / (1 + np.sqrt(np.asarray(change, np.float64)) / _EDGE)
    colours = palettes.oklab(sample)
    _, labels = min((_cluster(colours, weights, count, random) for _ in range(_RESTARTS)), key=lambda run: run[0])
    inks = _means(sample, weights**2, labels, count)[np.unique(labels)]
    return np.unique(np.rint(inks).astype(np.uint8), axis=0)


def _nearest(colours: Colours, inks: Colours, allowed: UInt32[np.ndarray, "_"]) -> UInt8[np.ndarray, "_"]:
    """For each colour, the nearest of the inks whose bit is set in `allowed`."""
    labels, least = np.zeros(len(colours), np.uint8), np.full(len(colours), np.inf, np.float32)
    for label in range(len(inks)):
        distance = _distances(colours, inks[label, None])[:, 0]
        nearer = (distance < least) & (allowed >> label & 1 == 1)
        np.putmask(labels, nearer, label)
        np.putmask(least, nearer, distance)
    return labels


def _tidy(labels: Labels, lab: Float[np.ndarray, "_ _ 3"], inks: Colours) -> Labels:
    """Gives fringes and lone pixels to a neighbouring ink.

    A soft edge between dark and light passes through the middle inks, which would print as a halo. Such a pixel lies
    between two other inks on the cloth, and is explained at least as well by mixing them as by its own.
    """
    allowed = np.zeros(labels.shape, np.uint32)  # one bit for each ink that the pixel may move to
    around = np.zeros(labels.shape, np.uint32)
    for reach in (1, 2):
        for dy, dx in _DIRECTIONS[: 4 // reach]:
            ahead, behind = (np.roll(labels, (sign * dy, sign * dx), (0, 1)) for sign in (reach, -reach))
            pair = np.uint32(1) << ahead | np.uint32(1) << behind
            if reach == 1:
                around |= pair
            where = np.nonzero((ahead != labels) & (behind != labels) & (ahead != behind))
            low, high = inks[np.minimum(ahead, behind)[where]], inks[np.maximum(ahead, behind)[where]]
            offset, span = lab[where] - low, high - low
            length = (span**2).sum(axis=1)
            share = (offset * span).sum(axis=1) / length
            as_mixture = ((offset - share[:, None] * span) ** 2).sum(axis=1)
            as_itself = ((lab[where] - inks[labels[where]]) ** 2).sum(axis=1)
            limit = np.maximum(as_itself, _MIXTURE**2 * length) if reach == 1 else as_itself
            allowed[where] |= pair[where] * ((np.abs(share - 0.5) < 0.5) & (as_mixture < limit))
    lone = around >> labels & 1 == 0
    allowed[lone] = around[lone]
    tidied, moving = labels.copy(), allowed != 0
    tidied[moving] = _nearest(lab[moving], inks, allowed[moving])
    return tidied


def assign(pixels: images.Picture, inks: palettes.Inks) -> Labels:
    """Each pixel's ink. One found mostly in fringes is left out: it is two others blurred, not worth a screen."""
    lab, centres = palettes.oklab(pixels.reshape(-1, 3)), palettes.oklab(inks)
    usable = 2 ** len(inks) - 1
    while True:
        nearest = _nearest(lab, centres, np.full(len(lab), usable, np.uint32)).reshape(pixels.shape[:2])
        labels = _tidy(nearest, lab.reshape(pixels.shape), centres)
        fringe = np.bincount(nearest[nearest != labels], minlength=len(inks))
        shares = fringe / np.maximum(np.bincount(nearest.ravel(), minlength=len(inks)), 1)
        if shares.max() <= _MOSTLY_FRINGE or usable.bit_count() <= 2:
            return labels
        usable -= 1 << int(shares.argmax())


def refine(labels: Labels, enlarged: images.Picture, inks: palettes.Inks) -> Labels:
    """Labels for the tile enlarged by an even factor, with edges where its shading puts them, between its pixels.

    Each new pixel chooses among the inks of the four old ones round it, so no halo comes back.
    """
    factor = len(enlarged) // len(labels)
    allowed = np.uint32(1) << labels
    for axis in (0, 1):
        allowed = np.roll((allowed | np.roll(allowed, -1, axis)).repeat(factor, axis), factor // 2, axis)
    refined = labels.repeat(factor, 0).repeat(factor, 1)
    edges = np.bitwise_count(allowed) > 1
    refined[edges] = _nearest(palettes.oklab(enlarged[edges]), palettes.oklab(inks), allowed[edges])
    return refined
