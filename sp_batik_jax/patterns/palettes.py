"""Named palettes, reading colours, and a colour space in which distances match what the eye sees."""

import re

import numpy as np
from jaxtyping import Float, UInt8
from PIL import ImageColor

from sp_batik_jax.errors import UserError

Inks = UInt8[np.ndarray, "_ 3"]

MAX_INKS = 32
# Each runs from dark to light.
PALETTES = {
    "sogan": "24160e 5a3418 9a6229 d1a55f f3e6c8",
    "indigo": "0e1b3d 1f3f75 4f7cac a9c4dc f4f1e6",
    "lasem": "1d2440 8f1d21 c8553d e3b778 f7edd9",
    "pesisir": "14323f 1b7f79 e4572e f3b941 fbf3df",
    "delft": "14286b 3f63b8 a8bde6 fafaf5",
    "terracotta": "3d2420 9c4630 d0805a e6bfa0 f8eee2",
    "forest": "14261d 2f5540 6f8f5a c9c58a f3f0df",
    "rose": "3a1730 872f55 cf6f7f efb8ae fcf0e8",
    "ink": "16161a f6f3ec",
}
# Björn Ottosson's Oklab: linear sRGB to cone responses, and their cube roots to lightness and two hues.
_TO_CONES = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ]
)
_TO_LAB = np.array(
    [
        [0.2104542553, 0.7936177850, -0.0040720468],
        [1.9779984951, -2.4285922050, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.8086757660],
    ]
)
_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)


def oklab(colours: UInt8[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
    cones = np.cbrt(_LINEAR.astype(np.float32)[colours] @ _TO_CONES.T.astype(np.float32))
    return cones @ _TO_LAB.T.astype(np.float32)


def dark_to_light(inks: Inks) -> Inks:
    return inks[np.argsort(oklab(inks)[:, 0], kind="stable")]


def hexes(inks: Inks) -> list[str]:
    return [f"#{ink.tobytes().hex()}" for ink in inks]


def _colour(word: str) -> tuple[int, ...]:
    if re.fullmatch("#?([0-9a-f]{3}){1,2}", word):
        return ImageColor.getrgb(f"#{word.removeprefix('#')}")
    if word in ImageColor.colormap:
        return ImageColor.getrgb(word)
    known = ", ".join(PALETTES)
    raise UserError(f"{word!r} is no palette or colour; give one of {known}, or colours such as navy,c8553d,ivory.")


def parse(text: str) -> Inks:
    """A named palette, or a list of hex colours and CSS colour names."""
    text = text.strip().lower()
    words = re.findall(r"[^\s,;]+", PALETTES.get(text, text))
    inks = np.array([_colour(word) for word in words], np.uint8)
    if not 2 <= len(inks) <= MAX_INKS:
        raise UserError(f"A palette needs 2 to {MAX_INKS} colours, not {len(inks)}; write them as in navy,c8553d.")
    return inks
