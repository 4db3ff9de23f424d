"""Labels as pixels. Pango shapes any script, in DejaVu Sans or whichever of the computer's fonts has it."""

import html
import unicodedata
from pathlib import Path

import numpy as np
import pyvips
from jaxtyping import UInt8

from sp_batik_jax import images

FONT = str(Path(__file__).with_name("DejaVuSans.ttf"))
_LONGEST = 120


def plain(text: str) -> str:
    """One line of bounded length, without control codes or the stray bytes that a file's name may hold."""
    line = "".join(" " if unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") else each for each in text)
    return unicodedata.normalize("NFC", line if len(line) <= _LONGEST else f"{line[: _LONGEST - 1]}…")


def cover(text: str, size: float | int, widest: float | int) -> UInt8[np.ndarray, "_height _width"]:
    """How much of each pixel a line of type covers. It is `size` pixels to the em, or less if it would not fit."""
    # The bars give every line the same height, and something to draw.
    markup = f'<span alpha="1">|</span>{html.escape(plain(text))}<span alpha="1">|</span>'
    line = pyvips.Image.text(markup, font="DejaVu Sans 72", fontfile=FONT, dpi=max(8, round(size)))
    line = line.resize(min(size / max(8, round(size)), widest / line.width) if line.width > widest or size < 8 else 1)
    return images.interruptible(line.numpy).reshape(line.height, line.width)


def write(page: images.Picture, text: str, left: int, top: int, size: float | int, widest: float | int) -> None:
    """In black, onto the page."""
    line = cover(text, size, widest)
    under = page[top : top + line.shape[0], left : left + line.shape[1]]
    under[:] = under * (1 - line[: under.shape[0], : under.shape[1], None] / 255)
