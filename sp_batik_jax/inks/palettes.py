"""Named palettes, reading colours, and a colour space in which distances match what the eye sees."""

import itertools
import re

import numpy as np
from jaxtyping import Float, UInt8
from PIL import ImageColor

from sp_batik_jax.errors import UserError

Inks = UInt8[np.ndarray, "_inks 3"]

MAX_INKS = 32
NO_INKS = np.empty((0, 3), np.uint8)
# Inks this near in `on_cloth` look alike.
ALIKE = 0.03
# And inks this near may be given one dye.
_SHARED = 0.12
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
_NAMES = {name: name for name in ImageColor.colormap} | {"navyblue": "navy"}
_HEX = r"#?(?:[0-9a-f]{3}){1,2}\b"
_LEVEL = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
# Three levels in brackets, or set apart from all else by spaces or semicolons.
_RGB = re.compile(rf"(?:(?:rgb)?\( *|(?<![^\s;])){_LEVEL},{_LEVEL},{_LEVEL}(?: *\)|(?![^\s;]))")
# A hex colour, a name of one word or several, or anything else.
_WORD = re.compile(rf"{_HEX}|[a-z]+(?:[ -]+(?!{_HEX})[a-z]+)*\b|[^\s,;]+")
_LEVELS = np.arange(256) / 255
LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)


def oklab(colours: UInt8[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
    """Lightness from 0 to 1, and two hues."""
    cones = np.cbrt(LINEAR.astype(np.float32)[colours] @ _TO_CONES.T.astype(np.float32))
    return cones @ _TO_LAB.T.astype(np.float32)


def on_cloth(colours: UInt8[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
    """Oklab as printed: cloth has no black deep enough to show the darkest colours apart."""
    return oklab((24 + np.arange(256) * 0.9).astype(np.uint8)[colours])


def squared_distances(colours: Float[np.ndarray, "n 3"], others: Float[np.ndarray, "m 3"]) -> Float[np.ndarray, "n m"]:
    """From each colour to each of the others."""
    lightness, a, b = ((colours[:, None, axis] - others[:, axis]) ** 2 for axis in range(3))
    return lightness + a + b


def dark_to_light(inks: Inks) -> Inks:
    """The order in which inks are numbered everywhere."""
    return inks[np.argsort(oklab(inks)[:, 0], kind="stable")]


def _tones(inks: Inks) -> Float[np.ndarray, " _inks"]:
    """Lightness, from 0 for the darkest of them to 1 for the lightest."""
    lightness = on_cloth(inks)[:, 0]
    return (lightness - lightness.min()) / (np.ptp(lightness) + 1e-9)


def by_tone(inks: Inks, dyes: Inks) -> Inks:
    """For each ink, the dye nearest its tone. Both run from dark to light, and there must be enough dyes.

    No ink gets a darker dye than a darker ink does, and only inks that look much alike can share one.
    """
    errors, order = (_tones(inks)[:, None] - _tones(dyes)) ** 2, np.arange(len(dyes))
    gaps = np.linalg.norm(np.diff(on_cloth(inks), axis=0), axis=1)
    # For each dye, the best choices that give it to the latest ink, and what they cost.
    choices, costs = order[:, None], errors[0]
    for gap, error in zip(gaps, errors[1:], strict=True):
        sharing = gap**2 if gap < _SHARED else np.inf
        totals = np.where(order[:, None] < order, costs[:, None], np.inf)
        np.fill_diagonal(totals, costs + sharing)
        choices, costs = np.column_stack([choices[totals.argmin(axis=0)], order]), totals.min(axis=0) + error
    return dyes[choices[costs.argmin()]]


def hexes(inks: Inks) -> list[str]:
    """Such as "#24160e"."""
    return [f"#{ink.tobytes().hex()}" for ink in inks]


def _colour(word: str) -> tuple[int, ...]:
    if re.fullmatch(_LEVEL, word):
        raise UserError(f"{word} may be hex or a level of red, green or blue; write as in #80c or rgb(128,0,200).")
    if re.fullmatch(_HEX, word):
        return ImageColor.getrgb(f"#{word.removeprefix('#')}")
    if (name := re.sub("[ -]", "", word)) in _NAMES:
        return ImageColor.getrgb(_NAMES[name])
    known = ", ".join(PALETTES)
    raise UserError(f"{word!r} is no palette or colour; give one of {known}, or colours such as navy,c8553d,ivory.")


def _listed(text: str) -> Inks:
    text = re.sub(r"\s*,\s*", ",", text.strip().lower())
    plain = _RGB.sub(lambda levels: f"#{bytes(map(int, levels.groups())).hex()} ", PALETTES.get(text, text))
    if not re.search("[,;]", plain) and not any(a + b in _NAMES for a, b in itertools.pairwise(plain.split())):
        plain = plain.replace(" ", ",")  # spaces can only be parting the colours
    return np.array([_colour(word) for word in _WORD.findall(plain)], np.uint8).reshape(-1, 3)


def one(text: str) -> UInt8[np.ndarray, "3"]:
    """A single colour, written as in a palette."""
    if len(found := _listed(f"{text};")) != 1:  # so that indigo is the colour, and not the palette
        raise UserError(f"{text!r} is not one colour; write it as in ivory or f3e6c8.")
    return found[0]


def parse(text: str) -> Inks:
    """A named palette, or a list of hex colours, RGB levels and CSS colour names."""
    inks = _listed(text)
    if not 2 <= len(inks) <= MAX_INKS:
        raise UserError(f"A palette needs 2 to {MAX_INKS} colours, not {len(inks)}; write them as in navy,c8553d.")
    return inks
