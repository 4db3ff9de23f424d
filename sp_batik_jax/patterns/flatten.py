"""Finding a tile's few flat colours, and how much of each pixel they cover.

Every choice depends only on a pixel's colour and on its neighbours taken as a set, wrapping round the edges, so no
direction and no edge of the tile is treated apart.
"""

import itertools

import numpy as np
from jaxtyping import Float, Int, UInt8, UInt32
from scipy import ndimage

from sp_batik_jax import images
from sp_batik_jax.flat import Labels, Planes
from sp_batik_jax.patterns import palettes

Colours = Float[np.ndarray, "_ 3"]

HALF = 128
_SAMPLE = 8000
_RESTARTS = 4
_ITERATIONS = 30
# A pixel counts half as much once its neighbours differ by this much in Oklab: edges are mixtures, not inks.
_EDGE = 0.04
# A colour is a mixture of two inks if it lies this near the line between them, as a share of its length.
_MIXTURE = 0.15
_MOSTLY_FRINGE = 0.7
# Fringes are counted in this many patches each way, of this side.
_PATCHES = 8
_PATCH = 32
# Opacity up to this is nothing, and a change of opacity within this many pixels of the cloth is an edge.
_TRACE = 25
_SOFT_EDGE = 5
# In grey levels: variation up to this may be grain, and more is the design.
_GRAIN = 6
# Of five inks, two this near in Oklab may be one dye in uneven light. They are two dyes if the colours midway between
# them are this much rarer than their own.
_SHADE = 0.11
_DIP = 0.4
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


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


def without_grain(pixels: images.Picture, edges: str) -> images.Picture:
    """Lee's filter: blurs wherever the picture varies little more than its calmest parts do, and leaves its edges."""

    def blurred(plane: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(plane, max(1.5, min(plane.shape) / 300), mode=edges, truncate=3)

    planes = np.moveaxis(pixels, -1, 0).astype(np.float32)
    means = [blurred(plane) for plane in planes]
    variance = (blurred(np.square(planes).mean(axis=0)) - sum(mean**2 for mean in means) / 3).clip(0)
    grain = 4 * min(float(np.quantile(variance[::3, ::3], 0.05)), _GRAIN**2)
    kept = variance**2 / (variance**2 + grain**2 + 1e-3)
    return np.dstack([(m + kept * (plane - m) + 0.5).astype(np.uint8) for plane, m in zip(planes, means, strict=True)])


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


def _dyes(colours: Colours, weights: np.ndarray, labels: np.ndarray, count: int) -> Int[np.ndarray, "_"]:
    """Joins similar clusters that fade into each other, since their border would be a blotch. Two always remain."""
    centres, into = _means(colours, weights, labels, count), np.arange(count)
    apart, limit = np.sqrt(_distances(centres, centres)), _SHADE * min(1, 5 / count)
    for a, b in sorted(itertools.combinations(np.unique(labels), 2), key=lambda pair: apart[pair]):
        joined, theirs = np.isin(into, into[[a, b]]), (labels == a) | (labels == b)
        if apart[a, b] < limit and apart[joined][:, joined].max() < 1.5 * limit and len(set(into[labels])) > 2:
            along = (colours[theirs] - centres[a]) @ (centres[b] - centres[a]) / apart[a, b] ** 2
            first, midway, second = np.histogram(along, 3, (-0.25, 1.25), weights=weights[theirs])[0]
            if midway > _DIP * min(first, second):
                into[joined] = into[a]
    return into[labels]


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
    labels = _dyes(colours, weights**2, labels, count)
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


def _assigned(pixels: images.Picture, inks: palettes.Inks) -> tuple[Labels, Labels]:
    """Each pixel's nearest ink, and its ink once fringes are tidied."""
    lab, centres = palettes.oklab(pixels.reshape(-1, 3)), palettes.oklab(inks)
    nearest = _nearest(lab, centres, np.full(len(lab), 2 ** len(inks) - 1, np.uint32)).reshape(pixels.shape[:2])
    return nearest, _tidy(nearest, lab.reshape(pixels.shape), centres)


def assign(pixels: images.Picture, inks: palettes.Inks) -> Labels:
    return _assigned(pixels, inks)[1]


def solid_inks(pixels: images.Artwork, count: int) -> palettes.Inks:
    """Up to `count` inks. One found mostly in fringes is left out: it is two others blurred, not worth a screen."""
    inks = find_inks(pixels, count)
    rows, columns = (
        (np.linspace(0, side - _PATCH, _PATCHES).astype(int)[:, None] + np.arange(_PATCH)).ravel()
        if side > _PATCHES * _PATCH
        else np.arange(side)
        for side in pixels.shape[:2]
    )
    patches = pixels[rows][:, columns, :3]
    while len(inks) > 2:
        nearest, labels = _assigned(patches, inks)
        fringe = np.bincount(nearest[nearest != labels], minlength=len(inks))
        shares = fringe / np.maximum(np.bincount(nearest.ravel(), minlength=len(inks)), 1)
        if shares.max() <= _MOSTLY_FRINGE:
            break
        inks = np.delete(inks, shares.argmax(), axis=0)
    return inks


def covers(labels: Labels, pixels: images.Picture, inks: palettes.Inks, edges: str) -> Planes:
    """Each ink's share of each pixel, which says where between the pixels an edge lies.

    A pixel is taken for a mixture of its own ink and one found near it, the nearer the better, so no halo comes back.
    """
    colours = inks.astype(np.float32)
    own = colours[labels]
    offset = pixels - own
    shares, others = np.zeros(labels.shape, np.float32), labels.copy()
    least = np.full(labels.shape, np.inf, np.float32)
    for ink, colour in enumerate(colours):
        beside, near = (ndimage.maximum_filter(labels == ink, size, mode=edges) for size in (3, 5))
        where = np.nonzero(near & (labels != ink))
        span = colour - own[where]
        share = ((offset[where] * span).sum(axis=1) / np.maximum((span**2).sum(axis=1), 1)).clip(0, 1)
        misfit = ((offset[where] - share[:, None] * span) ** 2).sum(axis=1) + 1e6 * ~beside[where]
        better = misfit < least[where]
        chosen = where[0][better], where[1][better]
        least[chosen], shares[chosen], others[chosen] = misfit[better], share[better], ink
    return np.stack([(labels == ink) * (1 - shares) + (others == ink) * shares for ink in range(len(inks))])
