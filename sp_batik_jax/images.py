"""Reading, resizing and writing images. On the host an image is uint8 sRGB, shaped (height, width, 3)."""

import contextlib
import io
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from jaxtyping import UInt8
from PIL import Image, PngImagePlugin

from sp_batik_jax.errors import UserError

Picture = UInt8[np.ndarray, "_ _ 3"]

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".gif", ".avif")
MAX_PIXELS = 300_000_000
# Sides that differ by this share or less are a rounding of a square, and are resized as one.
SQUARE_TOLERANCE = 0.01
SEAM_LIMIT = 2.0

pyvips.cache_set_max(0)  # each file is read once, so the cache would only hold memory
logging.getLogger("pyvips").setLevel(logging.ERROR)  # it warns of every unknown TIFF tag


class UnreadableError(UserError):
    """A file that is not a usable image. `reason` says why without naming it, so that many can be listed together."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Can't read {name}: {reason}; give a whole PNG, JPEG, WebP or TIFF file.")
        self.reason = reason


class NotSquareError(UserError):
    def __init__(self, name: str, height: int, width: int) -> None:
        super().__init__(f"{name} is {width}×{height}, not square; cut a tile from it with `prepare SRC --out=DIR`.")
        self.reason = f"{width}×{height}"


def _name(source: Path | bytes) -> str:
    return "the image" if isinstance(source, bytes) else str(source)


@contextlib.contextmanager
def _opened(source: Path | bytes) -> Iterator[tuple[Any, Any]]:
    """The file as a libvips source, since a file name's square brackets would be taken for options, and its header."""
    if isinstance(source, Path) and not source.is_file():
        raise UnreadableError(_name(source), "there is no such file")
    try:
        if isinstance(source, bytes):
            stream = pyvips.Source.new_from_memory(source)
        else:
            stream = pyvips.Source.new_from_file(os.fsencode(source))
        yield stream, pyvips.Image.new_from_source(stream, "")
    except pyvips.Error as error:
        raise UnreadableError(_name(source), "it is damaged, cut short or not an image") from error


def count_pixels(source: Path | bytes) -> int:
    """From the header alone."""
    with _opened(source) as (_, header):
        return header.width * header.height


def decode(source: Path | bytes, longest: int = 10_000_000) -> Picture:
    """The image upright, in sRGB and on white, shrunk while it loads if a side is over `longest`."""
    with _opened(source) as (stream, header):
        if header.width * header.height > MAX_PIXELS:
            size = f"{header.width}×{header.height}"
            raise UnreadableError(_name(source), f"{size} is over the limit of {MAX_PIXELS // 10**6} megapixels")
        # Without a profile RGB is sRGB already, and converting it anyway would be slow and inexact.
        profiled = header.get_typeof("icc-profile-data") or header.interpretation == "cmyk"
        colour = {"output_profile": "srgb"} if profiled else {}
        image = pyvips.Image.thumbnail_source(stream, longest, size="down", option_string="fail_on=error", **colour)
        image = image.colourspace("srgb")
        if image.hasalpha():
            image = image[:4].flatten(background=255)
        return image.numpy().reshape(image.height, image.width, 3)


def read(source: Path | bytes, size: int | None = None) -> Picture:
    """A file's image, upright, in sRGB and on white. With `size` it must be square, and is resized to that side."""
    image = decode(source)
    if size is None:
        return image
    if not is_square(image):
        raise NotSquareError(_name(source), *image.shape[:2])
    return resize(image, size, wrap=is_seamless(image))


def is_square(image: Picture) -> bool:
    return math.isclose(*image.shape[:2], rel_tol=SQUARE_TOLERANCE)


def seam(image: Picture) -> float:
    """The jump where two copies meet, less the steps just inside: grey levels, along the worse pair of edges."""
    if min(image.shape[:2]) < 2:
        return 0.0
    jumps = []
    for lines in (image, image.swapaxes(0, 1)):
        before, across, after = np.abs(np.diff(lines[[-2, -1, 0, 1]].astype(np.int16), axis=0)).mean(axis=(1, 2))
        jumps.append(across - 1.5 * max(before, after))
    return max(0.0, float(max(jumps)))


def is_seamless(image: Picture) -> bool:
    return seam(image) < SEAM_LIMIT


def resize(image: Picture, size: int | tuple[int, int], wrap: bool = False) -> Picture:
    """Resizes to a square side or to (height, width), antialiased and with no shift.

    The filter is a triangle: with no overshoot to clip between its two passes, it keeps diagonal mirrors to one grey
    level. `wrap` reads past each edge from the opposite one, which keeps a repeat's glides too.
    """
    target = (size, size) if isinstance(size, int) else size
    height, width = image.shape[:2]
    if (height, width) == target:
        return image
    top, left = (math.ceil(height / target[0]), math.ceil(width / target[1])) if wrap else (0, 0)
    padded = np.pad(image, ((top, top), (left, left), (0, 0)), mode="wrap") if wrap else image
    box = (left, top, left + width, top + height)
    return np.array(Image.fromarray(padded).resize(target[::-1], Image.Resampling.BILINEAR, box))


def coarsened(image: Picture, least: int) -> Picture:
    """Averaged over the largest whole blocks that leave `least` pixels a side: a quick first step for a big resize."""
    factor = math.gcd(*image.shape[:2], 2 ** max(0, int(math.log2(min(image.shape[:2]) / least))))
    return image if factor == 1 else np.asarray(Image.fromarray(image).reduce(factor))


def fit(image: Picture, longest: int) -> Picture:
    """Resizes, keeping the proportions, so that the longer side is `longest`."""
    height, width = (max(1, round(side * longest / max(image.shape[:2]))) for side in image.shape[:2])
    return resize(coarsened(image, min(height, width)), (height, width))


def encode_png(image: Picture, text: Mapping[str, str] | None = None) -> bytes:
    """A PNG file's bytes, with `text` in its metadata. The same input always gives the same bytes."""
    metadata = PngImagePlugin.PngInfo()
    for key, value in (text or {}).items():
        metadata.add_text(key, value)
    written = io.BytesIO()
    Image.fromarray(image).save(written, "PNG", pnginfo=metadata, compress_level=3)
    return written.getvalue()


def encode_jpeg(image: Picture, quality: int = 88) -> bytes:
    written = io.BytesIO()
    Image.fromarray(image).save(written, "JPEG", quality=quality)
    return written.getvalue()


def read_text(path: Path) -> dict[str, str]:
    """The text that a PNG carries ahead of its pixels; nothing for any other file."""
    try:
        with PngImagePlugin.PngImageFile(path) as opened:
            return {str(key): str(value) for key, value in opened.info.items() if isinstance(value, str)}
    except (SyntaxError, ValueError):
        return {}


def sheet(tiles: Sequence[Picture] | UInt8[np.ndarray, "_ _ _ 3"], columns: int | None = None, gap: int = 4) -> Picture:
    """A contact sheet of equally sized images on white: about square, unless `columns` is given."""
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    height, width = tiles[0].shape[:2]
    rows = math.ceil(len(tiles) / columns)
    canvas = np.full((rows * (height + gap) + gap, columns * (width + gap) + gap, 3), 255, np.uint8)
    for index, tile in enumerate(tiles):
        top, left = gap + index // columns * (height + gap), gap + index % columns * (width + gap)
        canvas[top : top + height, left : left + width] = tile
    return canvas
