"""From a picture to a flat tile: how much of each pixel its inks cover, and the fields that follow from that.

Every choice depends only on a pixel's colour and on its neighbours taken as a set, wrapping round the edges, so no
direction and no edge of the tile is treated apart.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, UInt8, UInt32

from sp_batik_jax import images, symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import finding, merging, palettes, smoothing, texture
from sp_batik_jax.inks.flat import Flat, Labels, Planes, colour_table
from sp_batik_jax.symmetry import detection

Colours = Float[np.ndarray, "_colours 3"]

MAX_SIDE = 4096
NOTHING = "Nothing in the tile is opaque enough to print; strengthen its motif, or leave out --symmetry."
_HALF = 128
# A colour is a mixture of two inks if it lies this near the line between them, as a share of its length.
_MIXTURE = 0.15
# Opacity up to this is nothing, and a change of opacity within this many pixels of the cloth is an edge.
_TRACE = 25
_SOFT_EDGE = 5
# Flat artwork has at least this share in areas of one colour, and at most this share that its inks would not show.
_PLAIN_SHARE = 0.4
_LOST_SHARE = 0.002
_ROUNDING = 3  # grey levels


def _separate_cloth(pixels: images.Artwork) -> images.Artwork:
    """A transparent picture as solid colours, and in the fourth channel the share of each pixel that they cover.

    A translucent wash becomes a pale colour, while a soft edge keeps its full one. The cloth takes the nearest colour,
    so that no ink is found in it and no fringe along it.
    """
    opacity = pixels[..., 3]
    inside = scipy.ndimage.minimum_filter(opacity, _SOFT_EDGE, mode="wrap") > _TRACE
    strength = np.where(inside, opacity, scipy.ndimage.maximum_filter(opacity, _SOFT_EDGE, mode="wrap"))
    cover = (opacity * np.uint16(255) // np.maximum(strength, 1) * (strength > _TRACE)).astype(np.uint8)
    nearest = scipy.ndimage.distance_transform_edt(cover < _HALF, return_distances=False, return_indices=True)
    return np.dstack([images.on_ground(np.dstack([pixels[..., :3], strength]), 255)[tuple(nearest)], cover])


def _nearest(
    colours: Colours, inks: Colours, allowed: UInt32[np.ndarray, " _colours"]
) -> UInt8[np.ndarray, " _colours"]:
    """For each colour, the nearest of the inks whose bit is set in `allowed`."""
    labels, least = np.zeros(len(colours), np.uint8), np.full(len(colours), np.inf, np.float32)
    for label in range(len(inks)):
        distance = palettes.squared_distances(colours, inks[label, None])[:, 0]
        nearer = (distance < least) & (allowed >> label & 1 == 1)
        np.putmask(labels, nearer, label)
        np.putmask(least, nearer, distance)
    return labels


def _as_mixture(colours: Colours, low: Colours, high: Colours) -> Float[np.ndarray, " _colours"]:
    """The squared distance from each colour to the nearest mixture of two others."""
    offset, span = colours - low, high - low
    share = ((offset * span).sum(axis=1) / ((span**2).sum(axis=1) + 1e-12)).clip(0, 1)
    return ((offset - share[:, None] * span) ** 2).sum(axis=1)


def _unmixed(labels: Labels, lab: Float[np.ndarray, "_height _width 3"], inks: Colours) -> Labels:
    """A pixel that is plainly a mixture of two inks, of which one is found pure near it, goes to one of those.

    In a notch or on a thin line, such a pixel may lie nearest a third ink, as its neighbours do.
    """
    as_itself = np.square(lab - inks[labels]).sum(axis=2)
    pure = as_itself < palettes.ALIKE**2
    mixed = np.nonzero(~pure)
    near = [scipy.ndimage.maximum_filter(pure & (labels == ink), 7, mode="wrap")[mixed] for ink in range(len(inks))]
    colours, least, allowed = lab[mixed], as_itself[mixed] / 4, np.uint32(1) << labels[mixed]
    for first, second in itertools.combinations(range(len(inks)), 2):
        (tried,) = np.nonzero(near[first] | near[second])
        misfit = _as_mixture(colours[tried], inks[first, None], inks[second, None])
        misfit += palettes.ALIKE**2 / 4 * ~(near[first] & near[second])[tried]
        better = misfit < least[tried]
        least[tried[better]], allowed[tried[better]] = misfit[better], 1 << first | 1 << second
    unmixed = labels.copy()
    unmixed[mixed] = _nearest(colours, inks, allowed)
    return unmixed


def _tidy(labels: Labels, lab: Float[np.ndarray, "_height _width 3"], inks: Colours) -> Labels:
    """Gives fringes and lone pixels to a neighbouring ink.

    A soft edge between dark and light passes through the middle inks, which would print as a halo. Such a pixel lies
    between two other inks on the cloth, and is explained at least as well by mixing them as by its own.
    """
    allowed = np.zeros(labels.shape, np.uint32)  # one bit for each ink that the pixel may move to
    around = np.zeros(labels.shape, np.uint32)
    for reach in (1, 2):
        for dy, dx in texture.DIRECTIONS[: 4 // reach].tolist():
            ahead, behind = (np.roll(labels, (sign * dy, sign * dx), (0, 1)) for sign in (reach, -reach))
            pair = np.uint32(1) << ahead | np.uint32(1) << behind
            if reach == 1:
                around |= pair
            where = np.nonzero((ahead != labels) & (behind != labels) & (ahead != behind))
            low, high = inks[np.minimum(ahead, behind)[where]], inks[np.maximum(ahead, behind)[where]]
            length = ((high - low) ** 2).sum(axis=1)
            as_itself = ((lab[where] - inks[labels[where]]) ** 2).sum(axis=1)
            limit = np.maximum(as_itself, _MIXTURE**2 * length) if reach == 1 else as_itself
            is_inside = np.abs(((2 * lab[where] - low - high) * (high - low)).sum(axis=1)) < length
            allowed[where] |= pair[where] * (is_inside & (_as_mixture(lab[where], low, high) < limit))
    lone = around >> labels & 1 == 0
    allowed[lone] = around[lone]
    tidied, moving = labels.copy(), allowed != 0
    tidied[moving] = _nearest(lab[moving], inks, allowed[moving])
    return tidied


def _assigned(pixels: images.Picture, inks: palettes.Inks, is_artwork: bool) -> Labels:
    """Each pixel's nearest ink, with fringes tidied."""
    lab, centres = palettes.on_cloth(pixels.reshape(-1, 3)), palettes.on_cloth(inks)
    nearest = _nearest(lab, centres, np.full(len(lab), 2 ** len(inks) - 1, np.uint32)).reshape(pixels.shape[:2])
    lab = lab.reshape(pixels.shape)
    return _tidy(_unmixed(nearest, lab, centres) if is_artwork else nearest, lab, centres)


def _covers(labels: Labels, pixels: images.Picture, inks: palettes.Inks, edges: str) -> Planes:
    """Each ink's share of each pixel, which says where between the pixels an edge lies.

    A pixel is taken for a mixture of its own ink and one found near it, the nearer the better, so no halo comes back.
    """
    colours = inks.astype(np.float32)
    own = colours[labels]
    offset = pixels - own
    shares, others = np.zeros(labels.shape, np.float32), labels.copy()
    least = np.full(labels.shape, np.inf, np.float32)
    for ink, colour in enumerate(colours):
        beside, near = (scipy.ndimage.maximum_filter(labels == ink, size, mode=edges) for size in (3, 5))
        where = np.nonzero(near & (labels != ink))
        span = colour - own[where]
        share = ((offset[where] * span).sum(axis=1) / np.maximum((span**2).sum(axis=1), 1)).clip(0, 1)
        misfit = ((offset[where] - share[:, None] * span) ** 2).sum(axis=1) + 1e6 * ~beside[where]
        better = misfit < least[where]
        chosen = where[0][better], where[1][better]
        least[chosen], shares[chosen], others[chosen] = misfit[better], share[better], ink
    return np.stack([(labels == ink) * (1 - shares) + (others == ink) * shares for ink in range(len(inks))])


def _is_plain(picture: images.Artwork) -> bool:
    """Whether it is largely in areas of one colour, as artwork is and photos are not."""
    return bool((texture.steps(picture) == 0).mean() >= _PLAIN_SHARE)


class _Cleaned(NamedTuple):
    """A picture that is exactly symmetric, without grain, and with the cloth in its fourth channel."""

    pixels: images.Artwork
    operations: symmetry.Group
    edges: str

    @classmethod
    def of(cls, picture: images.Artwork, operations: symmetry.Group) -> "_Cleaned":
        pixels = picture if picture.shape[2] == 3 else _separate_cloth(picture)
        pixels = np.rint(symmetry.average(pixels.astype(np.uint16), operations)).astype(np.uint8)
        if (pixels[..., 3:] < _HALF).any(axis=2).all():
            raise UserError(NOTHING)
        edges = smoothing.edges_of(pixels)
        pixels[..., :3] = texture.without_grain(pixels[..., :3], edges, texture.is_dithered(picture))
        return cls(pixels, operations, edges)

    def in_inks(self, inks: palettes.Inks) -> Flat:
        pixels, solid = self.pixels, self.pixels[..., :3]
        labels, palette = _assigned(solid, inks, _is_plain(solid)), colour_table(inks, pixels.shape[2])
        if labels.size * len(palette) > smoothing.MAX_SAMPLES:
            labels[(pixels[..., 3:] < _HALF).any(axis=2)] = len(inks)
            # Rounding may settle a tie differently in two places that the symmetry joins.
            labels = functools.reduce(np.minimum, (each(labels[..., None]) for each in self.operations))[..., 0]
            used = np.bincount(labels.ravel(), minlength=len(palette)) > 0
            return smoothing.Painted((np.cumsum(used) - 1).astype(np.uint8)[labels][..., None], palette[used])
        covers = _covers(labels, solid, inks, self.edges)
        if pixels.shape[2] == 4:
            printed = pixels[..., 3] / np.float32(255)
            covers = np.concatenate([covers * printed, [1 - printed]])
        return merging.without_unused(Flat(smoothing.fit(covers, self.edges, self.operations), palette))


def fitted(picture: images.Artwork, inks: palettes.Inks | int | None, operations: symmetry.Group) -> Flat:
    """Any picture in these inks, or in those found for it under this limit, with these symmetries exact."""
    if max(picture.shape) > MAX_SIDE:
        raise UserError(f"Can't flatten a tile over {MAX_SIDE:,} px a side; shrink it, and let `repeat` enlarge it.")
    cleaned = _Cleaned.of(picture, operations)
    return cleaned.in_inks(inks if isinstance(inks, np.ndarray) else finding.find(cleaned.pixels, inks).inks)


def _loses_nothing(picture: images.Artwork, fit: finding.Fit) -> bool:
    """Whether it has no wash, no shading, and no line too faint to be drawn in its ink."""
    samples = fit.samples
    shaded = samples.calm & (np.abs(samples.colours - fit.inks[fit.labels].astype(int)).max(axis=1) > _ROUNDING)
    faint = (fit.strengths < 0.5) & (fit.distances.min(axis=1) > samples.slack)
    lost = samples.weights[shaded | faint | ~fit.explained.any(axis=1)].sum()
    if picture.shape[2] == 4:
        lost += np.count_nonzero((texture.steps(picture[..., 3:]) <= _TRACE) & (picture[..., 3] % 255 > 0))
    return bool(lost <= _LOST_SHARE * samples.area)


def artwork(picture: images.Artwork) -> Flat | None:
    """The picture as a flat tile, if it is in flat inks already, with hard edges or antialiased ones."""
    painted = smoothing.painted(picture)
    if painted and texture.is_hard_edged(painted.fields[..., 0], painted.palette):
        return painted
    area = picture.shape[0] * picture.shape[1]
    # A picture with too many pixels for fields is sharp enough as it is.
    if 2 * area > smoothing.MAX_SAMPLES or not _is_plain(picture):
        return None
    if picture.shape[2] == 4 and picture[..., 3].max() < 255:
        return None
    cleaned = _Cleaned.of(picture, detection.near(picture))
    fit = finding.find(cleaned.pixels)
    fits = area * (len(fit.inks) + picture.shape[2] - 3) <= smoothing.MAX_SAMPLES
    return cleaned.in_inks(fit.inks) if fits and _loses_nothing(picture, fit) else None
