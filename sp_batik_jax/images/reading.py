"""Reading image files as people really save them."""

import contextlib
import functools
import io
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyvips
from PIL import BmpImagePlugin, Image, TiffImagePlugin

from sp_batik_jax import files
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import png
from sp_batik_jax.images.pixels import Artwork, Picture, interruptible, opaque, tidied
from sp_batik_jax.symmetry import cell as cells

Source = str | Path | bytes

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".gif", ".avif", ".bmp")
# Formats that are not read, by how their files begin.
_OTHER_FORMATS = {
    "a PDF or Illustrator": rb"%PDF",
    "an EPS": rb"%!PS|\xc5\xd0\xd3\xc6",
    "a Photoshop": rb"8BPS",
    "a GIMP": rb"gimp xcf",
    "a HEIC": rb"....ftyphei",
    "a camera's raw": rb"II\*.....CR|....ftypcrx|FUJIFILM",
    "a JPEG XL": rb"\xff\x0a|....JXL ",
    "a JPEG 2000": rb"....jP  ",
}
_IS_PREVIEW = 254  # TIFF's tag NewSubfileType
MAX_PIXELS = 300_000_000


class UnreadableError(UserError):
    """A file that is not a usable image. `reason` says why without naming it, so that many can be listed together."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Can't read {name}: {reason}; give a whole PNG, JPEG, WebP or TIFF file.")
        self.reason = reason


def _name(source: Source) -> str:
    return "the image" if isinstance(source, bytes) else str(source)


def _file(source: Source) -> Any:
    return io.BytesIO(source) if isinstance(source, bytes) else files.expanded(source).open("rb")


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Any]:
    """The image with only its header read: libvips's, or for a BMP, which that can't read, Pillow's."""
    if not isinstance(source, bytes) and not files.expanded(source).is_file():
        raise UnreadableError(_name(source), "there is no such file")
    with contextlib.ExitStack() as closing:
        log, start = logging.getLogger("pyvips"), b""
        log.addFilter(quiet := lambda record: record.levelno >= logging.ERROR)  # it warns of every unknown TIFF tag
        closing.callback(log.removeFilter, quiet)
        try:
            file = closing.enter_context(_file(source))
            start = file.read(16)
            file.seek(0)
            if start.startswith(b"BM"):
                yield BmpImagePlugin.BmpImageFile(file)
                return
            # libvips would keep a file of any other format open, and Windows could then not move or delete it.
            if isinstance(source, bytes) or not start.startswith((png.SIGNATURE, b"II", b"MM")):
                stream = pyvips.Source.new_from_memory(file.read())
            else:  # as a source, since a file name's square brackets would be taken for options
                stream = pyvips.Source.new_from_file(os.fsencode(files.expanded(source)))
            yield interruptible(lambda: pyvips.Image.new_from_source(stream, "", access="sequential", fail_on="error"))
        except (pyvips.Error, OSError, SyntaxError, ValueError) as error:
            named = (f"it is {kind} file" for kind, magic in _OTHER_FORMATS.items() if re.match(magic, start, re.S))
            reason = next(named, getattr(error, "strerror", None) or "it is damaged, cut short or not an image")
            raise UnreadableError(_name(source), reason) from error


def count_pixels(source: Source) -> int:
    """From the header alone."""
    with opened(source) as header:
        return header.width * header.height


def cell_of(source: Source) -> cells.Cell | None:
    """The cell that a PNG carries as text under `cells.KEY`."""
    text = png.extras(source if isinstance(source, bytes) else files.expanded(source)).get(cells.KEY)
    try:
        return None if text is None else cells.Cell.parse(str(text))
    except ValueError as error:
        raise UserError(f"The cell in {_name(source)} is damaged or too new; make it again, or upgrade.") from error


def _tiff_as_meant(image: pyvips.Image, source: Source) -> pyvips.Image:
    """libvips takes any spare channel for opacity, and floats and wide integers to run from 0 to 255."""
    with _file(source) as file:
        head = file.read(8)
        tags = TiffImagePlugin.ImageFileDirectory_v2(head + file.read(8) if head[2] == 43 else head)  # 43: BigTIFF
        file.seek(tags.next)
        tags.load(file)
    if tags.get(_IS_PREVIEW, 0) & 1 and TiffImagePlugin.SUBIFD in tags:  # libvips would read only the preview
        raise UnreadableError(_name(source), "it is a camera's raw file")
    if extras := tags.get(TiffImagePlugin.EXTRASAMPLES):
        colours = image.bands - len(extras)
        image = image[:colours].bandjoin([image[colours + index] for index, kind in enumerate(extras) if kind][:1])
    if image.format in ("uchar", "ushort") or image.interpretation not in ("b-w", "grey16", "scrgb", "srgb", "rgb16"):
        return image
    image = image.copy_memory()
    peak = image.max()
    white = 1 if peak < 8 else 255 if peak < 256 else max(peak, 65535)  # highlights may go some way over 1
    if image.interpretation == "scrgb" and white == 1:  # linear light, which libvips does know
        return image
    levels = image if white == 255 else image * (255 / white) + 0.5
    return levels.cast("uchar").copy(interpretation="b-w" if image.bands < 3 else "srgb")


def _decoded(image: Any, source: Source, longest: int) -> Artwork:
    if isinstance(image, Image.Image):
        image = pyvips.Image.new_from_array(image.convert("RGBA"), interpretation="srgb")
    elif image.get("vips-loader").startswith("tiff"):
        image = _tiff_as_meant(image, source)
    # Without a profile RGB is sRGB already, and converting it anyway would be slow and inexact.
    profiled = image.get_typeof("icc-profile-data") or image.interpretation == "cmyk"
    image = image.thumbnail_image(longest, size="down", **({"output_profile": "srgb"} if profiled else {}))
    return image.colourspace("srgb")[:4].numpy()


def decode(source: Source, longest: int = 10_000_000) -> Artwork:
    """The image upright and in sRGB, with its transparency, shrunk while it loads if a side is over `longest`."""
    with opened(source) as image:
        if image.width * image.height > MAX_PIXELS:
            size = f"{image.width}×{image.height}"
            raise UnreadableError(_name(source), f"{size} is over the limit of {MAX_PIXELS // 10**6} megapixels")
        return tidied(interruptible(functools.partial(_decoded, image, source, longest)))


def read(source: Source) -> Picture:
    """A file's image, upright, in sRGB and opaque."""
    return opaque(decode(source))
