"""Reading, resizing and writing images. On the host an image is uint8 sRGB, shaped (height, width, 3)."""

import contextlib
import functools
import io
import logging
import math
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyvips
import scipy  # its parts load when first used
from jaxtyping import UInt8
from PIL import BmpImagePlugin, Image, PngImagePlugin, TiffImagePlugin

from sp_batik_jax import files, symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import png
from sp_batik_jax.symmetry import cell as cells
from sp_batik_jax.symmetry import detection, seams

T = TypeVar("T")
Picture = UInt8[np.ndarray, "_ _ 3"]
# A picture that has a fourth channel, its opacity, if any of it is transparent.
Artwork = UInt8[np.ndarray, "_ _ _"]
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
# White, so that a program that ignores transparency prints nothing there.
CLEAR = (255, 255, 255, 0)
_IS_PREVIEW = 254  # TIFF's tag NewSubfileType
_FAINT = 25  # grey levels from the ground, within which a colour is lost on it
_MOST_SAMPLES = 4  # along each side of a pixel on the page
MAX_PIXELS = 300_000_000
# Sides that differ by this share or less are a rounding of a square, and are resized as one.
SQUARE_TOLERANCE = 0.01


class UnreadableError(UserError):
    """A file that is not a usable image. `reason` says why without naming it, so that many can be listed together."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Can't read {name}: {reason}; give a whole PNG, JPEG, WebP or TIFF file.")
        self.reason = reason


class NotSquareError(UserError):
    def __init__(self, name: str, height: int, width: int) -> None:
        super().__init__(f"{name} is {width}×{height}, not square; cut a tile from it with `prepare SRC --out=DIR`.")
        self.reason = f"{width}×{height}"


def interruptible(work: Callable[[], T], stop: Callable[[], None] = lambda: None) -> T:
    """Does work in libvips so that Ctrl-C is not lost. `stop` should make the work end early.

    libvips calls Python to log, and drops what is raised there. Signals reach only the main thread, so that one waits.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(work).result()
        except BaseException:
            stop()
            raise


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


def tidied(image: Artwork) -> Artwork:
    """The one form of a picture: no fourth channel if it is opaque, and no hidden colours if it is not."""
    if image.shape[2] == 3 or image[..., 3].min() == 255:
        return np.ascontiguousarray(image[..., :3])
    return np.where(image[..., 3:], image, np.array(CLEAR, np.uint8))


def on_ground(image: Artwork, grey: int) -> Picture:
    if image.shape[2] == 3:
        return image
    view = pyvips.Image.new_from_array(image, interpretation="srgb")
    return interruptible(lambda: view.flatten(background=grey).numpy())


def opaque(image: Artwork) -> Picture:
    """The image on white, unless much of its motif would merge with that: then on black, or failing that on grey."""
    if image.shape[2] == 3:
        return image
    motif = image[..., 3] > image[..., 3].max() // 2
    for grey in (255, 0, 128):
        shown = on_ground(image, grey)
        faint = (shown.min(axis=2) >= max(grey - _FAINT, 0)) & (shown.max(axis=2) <= min(grey + _FAINT, 255))
        # A pale area inside an outline keeps its shape, and a clear corner of a pale design hides nothing.
        merged = motif & scipy.ndimage.binary_propagation(faint & ~motif, mask=faint)
        if min(merged.sum(), (~motif).sum()) <= (motif & ~merged).sum() / 4:
            break
    return shown


def read(source: Source, size: int | None = None) -> Picture:
    """A file's image, upright, in sRGB and opaque. With `size` it must be square, and is resized to that side."""
    image = opaque(decode(source))
    return image if size is None else as_tile(image, size, name=_name(source))


def as_tile(image: Picture, size: int, hexagonal: bool = False, name: str = "the image") -> Picture:
    """A square image at another size, still seamless if it was."""
    if not is_square(image):
        raise NotSquareError(name, *image.shape[:2])
    return resize(image, size, seams.is_seamless(image), hexagonal)


def is_square(image: Picture) -> bool:
    return math.isclose(*image.shape[:2], rel_tol=SQUARE_TOLERANCE)


def _resized_hexagonally(image: Picture, side: int, kernel: Image.Resampling) -> Picture:
    """About the first pixel's centre. Filtering along each pair of the lattice's three directions favours none."""
    scale = len(image) / side
    margin = math.ceil(4 * max(scale, 1))
    start = margin + (1 - scale) / 2
    stop = start + len(image)
    total = np.ones((side, side, 3), np.uint16)  # so that the mean is rounded
    for sixths in (0, 2, 4):
        padded = np.pad(symmetry.Operation(sixths=sixths)(image), ((margin, margin), (margin, margin), (0, 0)), "wrap")
        resized = Image.fromarray(padded).resize((side, side), kernel, (start, start, stop, stop))
        total += symmetry.Operation(sixths=-sixths % 6)(np.asarray(resized))
    return (total // 3).astype(np.uint8)


def resize(image: Picture, size: int | tuple[int, int], wrap: bool = False, hexagonal: bool = False) -> Picture:
    """Resizes to a square side or to (height, width), antialiased and with no shift.

    The filter is a triangle: with no overshoot to clip between its two passes, it keeps diagonal mirrors to one grey
    level. `wrap` reads past each edge from the opposite one, which keeps a repeat's glides too.

    A tile with a hexagonal group keeps it, and its centre. Say `hexagonal` of one that has it only roughly.
    """
    target = (size, size) if isinstance(size, int) else size
    height, width = image.shape[:2]
    if (height, width) == target:
        return image
    if height == width and target[0] == target[1] and (hexagonal or detection.is_threefold(image)):
        return _resized_hexagonally(image, target[0], Image.Resampling.BILINEAR)
    top, left = (math.ceil(height / target[0]), math.ceil(width / target[1])) if wrap else (0, 0)
    padded = np.pad(image, ((top, top), (left, left), (0, 0)), mode="wrap") if wrap else image
    box = (left, top, left + width, top + height)
    return np.array(Image.fromarray(padded).resize(target[::-1], Image.Resampling.BILINEAR, box))


def shrunk_sharply(image: Picture, side: int, hexagonal: bool = False) -> Picture:
    """By Lanczos's filter, which keeps the contrast of thin lines where `resize` softens it."""
    if hexagonal:
        return _resized_hexagonally(image, side, Image.Resampling.LANCZOS)
    return np.array(Image.fromarray(image).resize((side, side), Image.Resampling.LANCZOS))


def coarsened(image: Picture, least: int) -> Picture:
    """Averaged over the largest whole blocks that leave `least` pixels a side: a quick first step for a big resize."""
    factor = math.gcd(*image.shape[:2], 2 ** max(0, int(math.log2(min(image.shape[:2]) / least))))
    return image if factor == 1 or detection.is_threefold(image) else np.asarray(Image.fromarray(image).reduce(factor))


def fit(image: Picture, longest: int) -> Picture:
    """Resizes, keeping the proportions, so that the longer side is `longest`."""
    height, width = (max(1, round(side * longest / max(image.shape[:2]))) for side in image.shape[:2])
    return resize(coarsened(image, min(height, width)), (height, width))


def on_page(
    tile: Artwork, cell: cells.Cell, size: int | tuple[int, int] | None = None, repeats: float | int = 1
) -> Artwork:
    """An upright view of the cloth that a tile makes: a square side or (height, width), by default the tile's height.

    A square as high as the view holds the area of `repeats` × `repeats` tiles. In its middle is the middle of the
    tile, or for a hexagonal cell the centre of its turns.
    """
    height, width = size if isinstance(size, tuple) else (size or len(tile),) * 2
    if cell == cells.SQUARE and repeats % 2 == 1 and height == width == repeats * len(tile) == repeats * tile.shape[1]:
        return np.tile(tile, (int(repeats), int(repeats), 1))
    sides = np.array(tile.shape[1::-1])
    steps = sides[:, None] * np.linalg.inv(cell.matrix) * math.sqrt(abs(np.linalg.det(cell.matrix))) * repeats / height
    fine = min(max(1, round(np.linalg.norm(steps, 2))), _MOST_SAMPLES)
    x, y = (np.arange(fine * side, dtype=np.float32) / fine + (1 / fine - side) / 2 for side in (width, height))
    middle = 0 * sides if cell.is_hexagonal else (sides - 1) / 2
    places = [
        (a * x + (b * y + at)[:, None]) % side + 2
        for (a, b), at, side in zip(steps.tolist(), middle.tolist(), sides.tolist(), strict=True)
    ]
    padded = pyvips.Image.new_from_array(np.pad(tile, ((2, 3), (2, 3), (0, 0)), "wrap"), interpretation="multiband")
    view = padded.mapim(pyvips.Image.new_from_array(np.dstack(places)), interpolate=pyvips.Interpolate.new("bicubic"))
    return interruptible(view.shrink(fine, fine).numpy)


def encode_png(
    image: Artwork, text: Mapping[str, str] | None = None, chunks: Mapping[bytes, bytes] | None = None
) -> bytes:
    """A PNG file's bytes, with `text` and private `chunks` in it. The same input always gives the same bytes."""
    metadata = PngImagePlugin.PngInfo()
    for key, value in (text or {}).items():
        metadata.add_text(key, value)
    for name, content in (chunks or {}).items():
        metadata.add(name, content)
    written = io.BytesIO()
    Image.fromarray(image).save(written, "PNG", pnginfo=metadata, compress_level=3)
    return written.getvalue()


def encode_jpeg(image: Picture, quality: int = 88) -> bytes:
    written = io.BytesIO()
    Image.fromarray(image).save(written, "JPEG", quality=quality)
    return written.getvalue()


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
