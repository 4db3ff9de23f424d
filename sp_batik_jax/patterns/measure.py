"""Whether a tile is in flat colours, and which they are."""

import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image

from sp_batik_jax import images

Inks = UInt8[np.ndarray, "_ 3"]
Labels = UInt8[np.ndarray, "_ _"]

MAX_INKS = 32


def pack(colours: UInt8[np.ndarray, "*shape 3"]) -> Int[np.ndarray, "*shape"]:
    """Each colour as one number, 0xRRGGBB."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    return np.asarray(red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue)


def flat_colours(pixels: images.Picture) -> tuple[Inks, Labels] | None:
    """The tile's colours, commonest first, and each pixel's place among them; None if it has more than `MAX_INKS`."""
    counted = Image.fromarray(pixels).getcolors(MAX_INKS)
    if counted is None:
        return None
    inks = np.array([colour for _, colour in sorted(counted, reverse=True)], np.uint8)
    packed, labels = pack(pixels), np.zeros(pixels.shape[:2], np.uint8)
    for label, ink in enumerate(pack(inks)):
        labels[packed == ink] = label
    return inks, labels
