"""The pixels that a picture's inks are found from, each with what its surroundings say of it.

A pixel on a soft edge is a blend of its neighbours and is left out. Any other is calm, in a flat area; or level, on
something at least two pixels wide; or else on a thin line.
"""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from sp_batik_jax import images
from sp_batik_jax.inks import palettes, texture

# Some pixels are sampled from every cube of colours with this side, so that the smallest accent is among them.
_CUBE = 8
_FROM_EACH_CUBE = 4
_FROM_ANYWHERE = 8000
# A pixel's neighbours lie one pixel away in a picture with this side, and further in a larger one.
_USUAL_SIDE = 512
_CALM = 8  # grey levels to a neighbour
_ON_SLOPE = 0.25  # how far a blend may be from the line between its neighbours, as a share of its length
# Resizing and JPEG move a calm, a level and a thin pixel by up to these shares of the contrast round it.
_RINGING = (0.05, 0.1, 0.25)
# They also leave faint ripples. A picture is crisp with the first of these for each pixel on an edge, and soft with
# the second. A crisp one has only this much of that ringing.
_RIPPLES = (0.05, 0.4)
_CRISP = 0.3
# A line fainter than this would go to its ground. In a soft picture it asks for an ink; in a crisp one it is a flaw.
_FAINTEST = 0.55
# Where two shapes abut, a renderer lets this much of what lies behind them through.
_LEAK = 0.25
# Uneven light and blur change a hue far less than a lightness, so a change of hue counts for more.
_HUE_WEIGHT = (1, 2.5, 2.5)
_GRID = np.array([*itertools.product(range(0, 256, 51), repeat=3)], np.uint8)
_NEAR_OKLAB = np.linalg.lstsq(_GRID - 127.5, palettes.on_cloth(_GRID) * _HUE_WEIGHT)[0].astype(np.float32)


def placed(colours: UInt8[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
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
    level: Bool[np.ndarray, " n"]  # or calm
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
    ripples = np.count_nonzero(calm & (steps > 0)) / (np.count_nonzero(~calm) + 1)
    places, weights = _chosen(colours, calm, printed)
    (rows, columns), calm = np.divmod(places, width), calm.ravel()[places]

    def sides(*distances: int) -> list[Float[np.ndarray, "_directions n 3"]]:
        """The colours ahead of each sample and those behind it, by distance and direction."""
        offsets = np.concat([distance * reach * texture.DIRECTIONS for distance in distances])[..., None]
        return [
            placed(colours[(rows + way[:, 0]) % height, (columns + way[:, 1]) % width]) for way in (offsets, -offsets)
        ]

    own = colours[rows, columns]
    lab, (ahead, behind) = placed(own), sides(1, 2, 3)
    level = calm | (texture.steps(colours, reach, (np.minimum, np.maximum)).ravel()[places] <= _CALM)
    slopes, bends = (np.linalg.norm(each, axis=2) for each in (ahead - behind, ahead + behind - 2 * lab))
    # Along a line, too, a pixel may lie between its neighbours, but it stands out far more across the line.
    on_slope = texture.is_between(lab, ahead[:4], behind[:4], _ON_SLOPE) & (slopes[:4] > bends[:4].max(axis=0) / 2)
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
