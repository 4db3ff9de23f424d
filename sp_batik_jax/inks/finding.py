"""Finding a picture's inks, in the same way for artwork and for photographs.

Inks are added one at a time, each for the colour that those so far explain worst. A pixel on a thin line is explained
by any ink that was spread thinly over its ground. Distances are those of `ink_samples.placed`, which are near Oklab's.
"""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from sp_batik_jax import images
from sp_batik_jax.inks import palettes
from sp_batik_jax.inks.evidence import Samples, placed, sample

SHADED_INKS = 5  # for a shaded picture, unless a limit is given
_SAME_COLOUR = 0.05
# The inks are even if this share of the flat areas that are the same colour as one lie this near it.
_EVEN_SHARE = 0.8
_EVEN = 0.012
_FEW_UNEXPLAINED = 0.02  # of the picture
# How far from its explanation a pixel may ever be, in a plain picture and in any other.
_MOST_SLACK = (0.25, 0.06)
_SAY = (1, 1 / 4, 1 / 16)  # how much a calm, a level and a thin pixel tell of their ink's colour
# The share of a picture that is worth an ink, if its inks are even and if they are not; and the least in pixels.
_LEAST_SHARE = (2e-5, 2e-3)
_LEAST_PIXELS = 4
_THIN_WEIGHT = 1 / 8  # of a thin pixel, towards that
# Of five inks, two this near may be one dye in uneven light. They are two dyes if the colours midway between them are
# this much rarer than their own.
_SHADE = 0.1
_DIP = 0.4
_PROPOSALS = 8
_ITERATIONS = 8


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
        lab, thin = placed(inks), ~samples.calm
        distances = np.sqrt(palettes.squared_distances(samples.lab, lab))
        misfits, strengths = distances.copy(), np.ones_like(distances)
        beside = palettes.squared_distances(samples.grounds[thin].reshape(-1, 3), lab).argmin(axis=1)
        sides = lab[beside].reshape(-1, 2, 3)
        grounds = np.concat([sides, sides.mean(axis=1, keepdims=True)], axis=1)
        offsets, spans = samples.lab[thin, None] - grounds, lab[:, None, None] - grounds
        along, lengths = np.einsum("ingc,ngc->nig", spans, offsets), np.einsum("ingc,ingc->nig", spans, spans)
        shares = (along / (lengths + 1e-9)).clip(samples.faintest, 1)
        left = np.square(offsets).sum(axis=2)[:, None] - shares * (2 * along - shares * lengths)
        misfits[thin], strengths[thin] = np.minimum(np.sqrt(left.min(axis=2).clip(0)), distances[thin]), shares[..., -1]
        labels = (misfits + distances / 4).argmin(axis=1)
        return cls(samples, inks, labels, strengths[np.arange(len(labels)), labels], distances, misfits)

    @functools.cached_property
    def explained(self) -> Bool[np.ndarray, "n inks"]:
        """Whether each ink could account for each sample."""
        return self.misfits <= self.samples.slack.clip(max=_MOST_SLACK[not self.is_plain])[:, None]

    @property
    def say(self) -> Float[np.ndarray, " n"]:
        """How much each sample tells of its ink's colour."""
        say = self.samples.weights * np.select([self.samples.calm, self.samples.level, True], _SAY)
        return say * (self.strengths**4 + 1e-6) if self.is_exact else say

    @functools.cached_property
    def is_even(self) -> bool:
        """Whether the flat areas that are near an ink are that ink, as in artwork, and not shades of it."""
        distances, weights = self.distances.min(axis=1), self.samples.weights * self.samples.calm
        return bool(weights[distances < _EVEN].sum() > _EVEN_SHARE * weights[distances < _SAME_COLOUR].sum())

    @property
    def is_plain(self) -> bool:
        """Whether even areas make up most of the picture."""
        return self.is_even and bool(self.samples.weights[self.samples.calm].sum() > self.samples.area / 2)

    @property
    def is_exact(self) -> bool:
        """Whether the picture has colours to get exactly right, and not only shades to stand for."""
        unexplained = self.samples.weights[~self.explained.any(axis=1)].sum()
        return self.is_plain or (self.is_even and bool(unexplained < _FEW_UNEXPLAINED * self.samples.area))

    @property
    def least(self) -> float:
        """The pixels that are worth an ink. Whatever is not a plain ground alone is worth two."""
        if len(self.inks) == 1 and not self.is_plain:
            return 0.0
        return float(max(_LEAST_PIXELS, self.samples.area * _LEAST_SHARE[not self.is_even]))


def _medians(
    colours: UInt8[np.ndarray, "n 3"], weights: Float[np.ndarray, " n"], labels: Int[np.ndarray, " n"]
) -> palettes.Inks:
    """Of each label in use. Unlike a mean, it is exactly the ink wherever most pixels are."""
    count = labels.max() + 1
    histograms = np.array([np.bincount(256 * labels + channel, weights, 256 * count) for channel in colours.T])
    below = histograms.reshape(3, count, 256).cumsum(axis=2)
    return (below >= below[..., -1:] / 2).argmax(axis=2).T[below[0, :, -1] > 0].astype(np.uint8)


def _means(
    colours: UInt8[np.ndarray, "n 3"], weights: Float[np.ndarray, " n"], labels: Int[np.ndarray, " n"]
) -> palettes.Inks:
    """Of each label in use."""
    totals, used = np.array([np.bincount(labels, weights * channel) for channel in colours.T]), np.unique(labels)
    return np.rint(totals[:, used] / np.bincount(labels, weights)[used]).T.astype(np.uint8)


def _settled(samples: Samples, inks: palettes.Inks) -> Fit:
    """By k-medians or k-means."""
    for _ in range(_ITERATIONS):
        fit = Fit.of(samples, inks)
        inks = (_medians if fit.is_exact else _means)(samples.colours, fit.say, fit.labels)
        if np.array_equal(inks, fit.inks):
            break
    return fit


def _has_shades(fit: Fit, shade: float) -> bool:
    """Whether two inks look alike, or are near and fade into each other, so that their border would be a blotch."""
    lab, say = placed(fit.inks), fit.say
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
        if is_new and len(tried.inks) >= len(fit.inks) and not _has_shades(tried, shade):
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
    return fit if len(fit.inks) > 1 else _with_one_more(fit, 0.0)  # two shades are better than a blank
