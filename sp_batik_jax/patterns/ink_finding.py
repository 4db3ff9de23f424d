"""Finding a picture's inks, in the same way for artwork and for photographs.

Inks are added one at a time, each for the colour that those so far explain worst. A pixel on a soft edge is a blend of
its neighbours, and asks for no ink. One on a thin line is explained by any ink that was spread thinly over its ground.
"""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from sp_batik_jax import images
from sp_batik_jax.patterns import palettes, texture

Colours = Float[np.ndarray, "_ 3"]

# How many inks a shaded picture gets, unless a limit is given.
SHADED_INKS = 5
# Some pixels are sampled from every cube of colours with this side, so that the smallest accent is among them.
_CUBE = 8
_FROM_EACH_CUBE = 4
_FROM_ANYWHERE = 8000
# A pixel's neighbours lie one pixel away in a picture with this side, and further in a larger one.
_USUAL_SIDE = 512
_CALM = 8  # grey levels to its neighbours, within which a pixel is in a flat area
# Resizing and JPEG move a colour by up to these shares of the contrast round it: where it is calm, where it is
# level with a neighbour on each axis, and elsewhere.
_RINGING = (0.05, 0.1, 0.25)
# Both leave faint ripples. With up to the first of these for each pixel on an edge, there is only this much of that.
_RIPPLES = (0.05, 0.4)
_CRISP = 0.3
# A line fainter than this would go to its ground. In a photo it asks for an ink; in crisp artwork it is a flaw.
_FAINTEST = 0.55
# Where two shapes abut, a renderer lets this much of what lies behind them through.
_LEAK = 0.25
# How far from its explanation a pixel may ever be, in Oklab: among even, plain areas, and in any other picture.
_MOST_SLACK = (0.25, 0.06)
# The share of a picture that is worth an ink, if its inks are even and if they are not; and the least in pixels.
_LEAST_SHARE = (2e-5, 2e-3)
_LEAST_PIXELS = 4
_THIN_WEIGHT = 1 / 8  # of a pixel on a line that is only one wide
_SAME_COLOUR = 0.05  # in Oklab, as are the next two
_EVEN = 0.012
# Of five inks, two this near may be one dye in uneven light.
_SHADE = 0.1
# They are two dyes if the colours midway between them are this much rarer than their own.
_DIP = 0.4
_PROPOSALS = 8
_ITERATIONS = 8


# Uneven light and blur change a hue far less than a lightness, so a change of hue counts for more.
_HUE_WEIGHT = (1, 2.5, 2.5)
_GRID = np.array([*itertools.product(range(0, 256, 51), repeat=3)], np.uint8)
_NEAR_OKLAB = np.linalg.lstsq(_GRID - 127.5, palettes.on_cloth(_GRID) * _HUE_WEIGHT)[0].astype(np.float32)


def _placed(colours: UInt8[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
    """Nearly as in Oklab, but by a linear map, so that the mixtures of two colours lie on the line between them."""
    return colours @ _NEAR_OKLAB


@dataclasses.dataclass(frozen=True)
class Samples:
    """Pixels that are not blends. Each stands for `weights` of the picture's `area` pixels."""

    area: int
    faintest: float  # the thinnest coat of an ink that can explain a line
    colours: UInt8[np.ndarray, "n 3"]
    lab: Float[np.ndarray, "n 3"]
    weights: Float[np.ndarray, " n"]
    calm: Bool[np.ndarray, " n"]
    level: Bool[np.ndarray, " n"]  # whether it is calm, or on something at least two pixels wide
    grounds: Float[np.ndarray, "n 2 3"]  # if it is on a thin line, what lies on each side of that
    slack: Float[np.ndarray, " n"]  # how far it may be from what explains it


def _chosen(
    colours: images.Picture, calm: Bool[np.ndarray, "h w"], printed: Bool[np.ndarray, "h w"]
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """The places of some pixels, with rare colours more likely among them, and how many each stands for."""
    kinds = calm.astype(np.uint16)
    for channel in range(3):
        kinds = kinds * np.uint16(256 // _CUBE) + colours[..., channel] // _CUBE
    counts = np.bincount(kinds[printed], minlength=2**16)
    chances = (_FROM_EACH_CUBE / counts.clip(1) + _FROM_ANYWHERE / counts.sum()).clip(max=1).astype(np.float32)
    places = np.flatnonzero(printed & (np.random.RandomState(0).random_sample(kinds.shape) < chances[kinds]))
    return places, 1 / chances[kinds.ravel()[places]].astype(float)


def sample(pixels: images.Artwork) -> Samples:
    """The same picture always gives the same samples. They come only from where it is opaque."""
    colours, (height, width) = pixels[..., :3], pixels.shape[:2]
    printed = pixels[..., 3] > pixels[..., 3].max() // 2 if pixels.shape[2] == 4 else np.ones((height, width), bool)
    reach = max(1, round(min(height, width) / _USUAL_SIDE))
    steps = texture.steps(colours, reach)
    calm = steps <= _CALM
    ripples = np.count_nonzero(calm & (steps > 0)) / max(1, np.count_nonzero(~calm))
    places, weights = _chosen(colours, calm, printed)
    (rows, columns), calm = np.divmod(places, width), calm.ravel()[places]

    def sides(*distances: int) -> list[Float[np.ndarray, "_ n 3"]]:
        """The colours ahead of each sample and those behind it, by distance and direction."""
        offsets = np.concat([distance * reach * texture.DIRECTIONS for distance in distances])[..., None]
        return [
            _placed(colours[(rows + way[:, 0]) % height, (columns + way[:, 1]) % width]) for way in (offsets, -offsets)
        ]

    own = colours[rows, columns]
    lab, (ahead, behind) = _placed(own), sides(1, 2, 3)
    level = calm | (texture.steps(colours, reach, (np.minimum, np.maximum)).ravel()[places] <= _CALM)
    slopes, bends = (np.linalg.norm(each, axis=2) for each in (ahead - behind, ahead + behind - 2 * lab))
    # Along a line, too, a pixel may lie between its neighbours, but it stands out far more across the line.
    on_slope = texture.is_between(lab, ahead[:4], behind[:4], tolerance=0.25) & (slopes[:4] > bends[:4].max(axis=0) / 2)
    blends, across = ~calm & on_slope.any(axis=0), (bends.argmax(axis=0), np.arange(len(lab)))
    grounds = np.stack([ahead[across], behind[across]], axis=1)
    further = sides(5, 8)
    contrast = np.linalg.norm(np.concat([ahead, behind, *further]) - lab, axis=2).max(axis=0)
    ringing = np.select([calm, level, True], _RINGING) * np.interp(ripples, _RIPPLES, (_CRISP, 1)) * contrast
    leak = ~calm * _LEAK * np.linalg.norm(further[0] - further[1], axis=2)[across[0] % 4, across[1]]
    slack = np.hypot(palettes.ALIKE, ringing + leak)
    kept = ~blends | blends.all()
    return Samples(
        int(printed.sum()),
        float(np.interp(ripples, _RIPPLES, (0, _FAINTEST))),
        *(each[kept] for each in (own, lab, weights, calm, level, grounds, slack)),
    )


@dataclasses.dataclass(frozen=True)
class Fit:
    """How well some inks explain the samples."""

    samples: Samples
    inks: palettes.Inks
    labels: Int[np.ndarray, " n"]  # the ink that explains each best
    strengths: Float[np.ndarray, " n"]  # how thickly that lies on the sample's ground, from 0 to 1
    distances: Float[np.ndarray, "n inks"]
    misfits: Float[np.ndarray, "n inks"]  # the distances that are left when each ink is thinned to suit

    @classmethod
    def of(cls, samples: Samples, inks: palettes.Inks) -> "Fit":
        """A sample that is not calm is projected on the lines to each ink from those on its sides, and their mean."""
        lab, thin = _placed(inks), ~samples.calm
        distances = np.sqrt(palettes.squared_distances(samples.lab, lab))
        misfits, strengths = distances.copy(), np.ones_like(distances)
        sides = lab[palettes.squared_distances(samples.grounds[thin].reshape(-1, 3), lab).argmin(axis=1)].reshape(
            -1, 2, 3
        )
        grounds = np.concat([sides, sides.mean(axis=1, keepdims=True)], axis=1)
        offsets, spans = samples.lab[thin, None] - grounds, lab[:, None, None] - grounds
        along, lengths = np.einsum("ingc,ngc->nig", spans, offsets), np.einsum("ingc,ingc->nig", spans, spans)
        shares = (along / (lengths + 1e-9)).clip(samples.faintest, 1)
        left = np.square(offsets).sum(axis=2)[:, None] - shares * (2 * along - shares * lengths)
        misfits[thin], strengths[thin] = np.minimum(np.sqrt(left.min(axis=2).clip(0)), distances[thin]), shares[..., -1]
        labels = (misfits + distances / 4).argmin(axis=1)
        return cls(samples, inks, labels, strengths[np.arange(len(labels)), labels], distances, misfits)

    @property
    def explained(self) -> Bool[np.ndarray, "n inks"]:
        samples = self.samples
        is_plain = self.is_even and samples.weights[samples.calm].sum() > samples.area / 2
        return self.misfits <= samples.slack.clip(max=_MOST_SLACK[not is_plain])[:, None]

    @property
    def say(self) -> Float[np.ndarray, " n"]:
        """How much each sample tells of its ink's colour."""
        return self.samples.weights * np.where(self.samples.calm, 1, self.strengths**4 / 4 + 1e-6)

    @property
    def is_even(self) -> bool:
        """Whether the flat areas that are near an ink are that ink, as in artwork, and not shades of it."""
        distances, weights = self.distances.min(axis=1), self.samples.weights * self.samples.calm
        return bool(weights[distances < _EVEN].sum() > 0.8 * weights[distances < _SAME_COLOUR].sum())

    @property
    def least(self) -> float:
        """The pixels that are worth an ink."""
        return float(max(_LEAST_PIXELS, self.samples.area * _LEAST_SHARE[not self.is_even]))


def _medians(
    colours: UInt8[np.ndarray, "n 3"], weights: Float[np.ndarray, " n"], labels: Int[np.ndarray, " n"]
) -> palettes.Inks:
    """Of each label in use. Unlike a mean, it is exactly the ink wherever most pixels are."""
    count = labels.max() + 1
    histograms = np.array([np.bincount(256 * labels + channel, weights, 256 * count) for channel in colours.T])
    below = histograms.reshape(3, count, 256).cumsum(axis=2)
    return (below >= below[..., -1:] / 2).argmax(axis=2).T[below[0, :, -1] > 0].astype(np.uint8)


def _settled(samples: Samples, inks: palettes.Inks) -> Fit:
    """By k-medians."""
    for _ in range(_ITERATIONS):
        fit = Fit.of(samples, inks)
        inks = _medians(samples.colours, fit.say, fit.labels)
        if np.array_equal(inks, fit.inks):
            break
    return fit


def _has_shades(fit: Fit, shade: float) -> bool:
    """Whether two inks look alike, or are near and fade into each other, so that their border would be a blotch."""
    lab, say = _placed(fit.inks), fit.say
    apart = np.linalg.norm(lab[:, None] - lab, axis=2)
    for first, second in np.argwhere(np.triu(apart < max(shade, palettes.ALIKE), 1)):
        theirs, span = np.isin(fit.labels, (first, second)), lab[second] - lab[first]
        along = (fit.samples.lab[theirs] - lab[first]) @ span / (span @ span + 1e-9)
        start, midway, end = np.histogram(along, 3, (-0.25, 1.25), weights=say[theirs])[0]
        if apart[first, second] < palettes.ALIKE or midway > _DIP * min(start, end):
            return True
    return False


def _without_needless(fit: Fit) -> Fit:
    """A new ink may be what an older one was a thin coat of."""
    explained = fit.explained
    by_another = explained.sum(axis=1) > explained[np.arange(len(explained)), fit.labels]
    alone = np.bincount(fit.labels, fit.samples.weights * ~by_another, len(fit.inks))
    if alone.min() >= _LEAST_PIXELS or len(fit.inks) <= 2:
        return fit
    return _without_needless(Fit.of(fit.samples, np.delete(fit.inks, alone.argmin(), axis=0)))


def _proposals(fit: Fit) -> Iterator[palettes.Inks]:
    """Colours that the inks don't explain, the one most missed first."""
    samples, unexplained = fit.samples, ~fit.explained.any(axis=1)
    lab, colours, weights = samples.lab[unexplained], samples.colours[unexplained], samples.weights[unexplained]
    worth = np.where(samples.level, 1, _THIN_WEIGHT)
    weights = weights * worth[unexplained] / np.average(worth, weights=samples.weights)
    loss = weights * fit.misfits[unexplained].min(axis=1) ** 2
    cubes = np.ravel_multi_index((lab // _SAME_COLOUR).astype(int).T, (32, 32, 32), "wrap")  # type: ignore[arg-type]
    least = fit.least
    while loss.any():
        worst = (loss * (cubes == np.bincount(cubes, loss).argmax())).argmax()
        same = np.linalg.norm(lab - lab[worst], axis=1) < _SAME_COLOUR
        if weights[same].sum() >= least:
            yield _medians(colours[same], weights[same], np.zeros(same.sum(), int))
        loss[same] = 0


def _with_one_more(fit: Fit, shade: float) -> Fit:
    """Or the fit as it is, if no colour is worth another ink."""
    for proposal, _ in zip(_proposals(fit), range(_PROPOSALS), strict=False):
        tried = _without_needless(_settled(fit.samples, np.vstack([fit.inks, proposal])))
        is_new = {*palettes.hexes(tried.inks)} != {*palettes.hexes(fit.inks)}
        if is_new and len(tried.inks) >= len(fit.inks) and not _has_shades(tried, shade * (len(fit.inks) > 1)):
            return tried
    return fit


def find(pixels: images.Artwork, limit: int | None = None) -> Fit:
    """Up to `limit` inks, and never fewer than a lower limit gives. A limit above five lets shades be inks too.

    With no limit, it finds all the inks of flat artwork, and five for anything else.
    """
    samples = sample(pixels)
    fit = Fit.of(samples, samples.colours[samples.weights.argmax(), None])
    for allowed in range(2, (limit or palettes.MAX_INKS) + 1):
        if limit is None and allowed > SHADED_INKS and not fit.is_even:
            break
        before = fit
        for _ in range(2):  # a second try, since the first may only have replaced an ink
            if len(fit.inks) < allowed:
                fit = _with_one_more(fit, _SHADE * (min(1, SHADED_INKS / allowed) if limit else 1))
            if fit is before:
                break
        if fit is before and limit is None:
            break
    return fit
