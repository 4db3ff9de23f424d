"""How a picture is made up from pixel to pixel: in hard edges, antialiased, dithered or grainy."""

import numpy as np
import scipy
from jaxtyping import Bool, Float, UInt8
from PIL import Image

from sp_batik_jax import images
from sp_batik_jax.inks import palettes

Plane = UInt8[np.ndarray, "h w"]

DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
# In grey levels: variation up to this may be grain, and more is the design.
_GRAIN = 6
# A dither's dots stand out by so many grey levels, and are at least this dense over this share of the picture.
_DOT_LEVELS = (12, 96)
_DOT_DENSITY = 0.15
_DITHERED_SHARE = 0.02
_DITHER_COLOURS = 128  # at most; a grey photo has more
_DITHER_BLUR = 1.3
# In a picture up to these sides, every pixel was put there on purpose; and so was every regular checker.
_HAND_PLACED = 16
_HAND_DITHERED = 128
_ROUNDING = 3  # grey levels between colours that a program meant to be the same
_TRIED = 200  # pixels of each colour


def _differences(pixels: images.Artwork, shift: int, axis: int) -> Plane:
    other = np.roll(pixels, shift, axis)
    return np.maximum.reduce(np.moveaxis(np.maximum(pixels, other) - np.minimum(pixels, other), -1, 0).copy())


def steps(pixels: images.Artwork, reach: int = 1, choose: tuple[np.ufunc, np.ufunc] = (np.maximum,) * 2) -> Plane:
    """The largest change from each pixel to its four neighbours, in grey levels.

    `choose` can take the smaller instead: between the two neighbours on an axis, and then between the axes.
    """
    across, down = (_differences(pixels, reach, axis) for axis in (1, 0))
    return choose[1](choose[0](across, np.roll(across, -reach, 1)), choose[0](down, np.roll(down, -reach, 0)))


def is_between(
    colours: Float[np.ndarray, "#n c"],
    ahead: Float[np.ndarray, "ways n c"],
    behind: Float[np.ndarray, "ways n c"],
    tolerance: float,
) -> Bool[np.ndarray, "ways n"]:
    """Whether each colour is a mixture of the two beside it, to within a share of the distance between those."""
    span, offset = ahead - behind, colours - behind
    length = np.square(span).sum(axis=-1) + 1e-12
    share = (offset * span).sum(axis=-1) / length
    astray = np.square(offset - share[..., None] * span).sum(axis=-1)
    return (np.abs(share - 0.5) < 0.48) & (astray < tolerance**2 * length)


def is_dithered(pixels: images.Artwork) -> bool:
    """Whether whole areas are made of dots in neighbouring colours of a small palette."""
    side = min(pixels.shape[:2])
    if side <= _HAND_DITHERED // 2 or not Image.fromarray(pixels).getcolors(_DITHER_COLOURS):
        return False
    dots = (steps(pixels, choose=(np.minimum,) * 2) >= _DOT_LEVELS[0]) & (steps(pixels) <= _DOT_LEVELS[1])
    if side <= _HAND_DITHERED:
        dots &= steps(pixels, 2) > 0
    if dots.mean() < _DOT_DENSITY * _DITHERED_SHARE:
        return False
    density = scipy.ndimage.uniform_filter(dots.astype(np.float32), 9, mode="wrap")
    return bool((density > _DOT_DENSITY).mean() > _DITHERED_SHARE)


def is_hard_edged(labels: Plane, palette: UInt8[np.ndarray, "_colours _channels"]) -> bool:
    """Whether every colour was chosen, as in pixel art, and none is a by-product of antialiasing, JPEG or dithering."""
    if labels.size <= _HAND_PLACED**2:
        return True
    opaque = palette[palette[:, 3:].all(axis=1)].astype(int)
    if np.triu(np.abs(opaque[:, None] - opaque).max(axis=2) <= _ROUNDING, 1).any():
        return False
    for label in range(len(palette)):
        places = np.flatnonzero(labels == label)
        places = np.array(np.divmod(places[:: max(1, len(places) // _TRIED)], labels.shape[1]))
        around = ((places + sign * DIRECTIONS[..., None]).swapaxes(0, 1) for sign in (1, -1))
        ahead, behind = (labels[rows % len(labels), columns % labels.shape[1]] for rows, columns in around)
        for colours in (palette / 255, palettes.LINEAR[palette]):  # programs antialias in either
            if is_between(colours[None, label], colours[ahead], colours[behind], 0.015).any(axis=0).mean() > 0.95:
                return False
    return not is_dithered(palette[labels])


def without_grain(pixels: images.Picture, edges: str, dithered: bool = False) -> images.Picture:
    """Lee's filter: blurs wherever the picture varies little more than its calmest parts do, and leaves its edges."""

    def blurred(plane: np.ndarray, blur: float = max(1.5, min(pixels.shape[:2]) / 300)) -> np.ndarray:
        return scipy.ndimage.gaussian_filter(plane, blur, mode=edges, truncate=3, axes=(-2, -1))

    planes = np.moveaxis(pixels, -1, 0).astype(np.float32, order="C")
    planes = blurred(planes, _DITHER_BLUR) if dithered else planes
    means = blurred(planes)
    variance = (blurred(np.square(planes).mean(axis=0)) - np.square(means).mean(axis=0)).clip(0)
    grain = 4 * (_GRAIN**2 if dithered else min(float(np.quantile(variance[::3, ::3], 0.05)), _GRAIN**2))
    kept = variance**2 / (variance**2 + grain**2 + 1e-3) if grain > 0.1 else 1
    return np.moveaxis((means + kept * (planes - means) + 0.5).astype(np.uint8), 0, -1)
