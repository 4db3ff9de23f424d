"""Images: reading, resizing, showing and writing them."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import UInt8
from PIL import Image, PngImagePlugin

from sp_batik_jax.images.pixels import CLEAR, Artwork, Picture, digest, interruptible, on_ground, opaque, tidied
from sp_batik_jax.images.reading import SUFFIXES, Source, UnreadableError, cell_of, count_pixels, decode, opened, read
from sp_batik_jax.images.resampling import NotSquareError, as_tile, coarsened, fit, is_square, resize, warp
from sp_batik_jax.symmetry.cell import SQUARE, Cell

_MOST_SAMPLES = 4  # along each side of a pixel on the page


def on_page(tile: Artwork, cell: Cell, size: int | tuple[int, int] | None = None, repeats: float | int = 1) -> Artwork:
    """An upright view of the cloth that a tile makes: a square side or (height, width), by default the tile's height.

    A square as high as the view holds the area of `repeats` × `repeats` tiles. In its middle is the middle of the
    tile, or for a hexagonal cell the centre of its turns.
    """
    height, width = size if isinstance(size, tuple) else (size or len(tile),) * 2
    if cell == SQUARE and repeats % 2 == 1 and height == width == repeats * len(tile) == repeats * tile.shape[1]:
        return np.tile(tile, (int(repeats), int(repeats), 1))
    sides = np.array(tile.shape[1::-1])
    # From a step of one pixel on the page to the step in the tile's array.
    steps = sides[:, None] * np.linalg.inv(cell.matrix) * math.sqrt(abs(np.linalg.det(cell.matrix))) * repeats / height
    samples = min(max(1, round(np.linalg.norm(steps, 2))), _MOST_SAMPLES)
    x, y = (
        np.arange(samples * side, dtype=np.float32) / samples + (1 / samples - side) / 2 for side in (width, height)
    )
    middle = 0 * sides if cell.is_hexagonal else (sides - 1) / 2
    places = [
        (by_x * x + (by_y * y + at)[:, None]) % side
        for (by_x, by_y), at, side in zip(steps.tolist(), middle.tolist(), sides.tolist(), strict=True)
    ]
    return warp(tile, np.dstack(places), wrap=True, samples=samples)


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
    """A JPEG file's bytes."""
    written = io.BytesIO()
    Image.fromarray(image).save(written, "JPEG", quality=quality)
    return written.getvalue()


def sheet(
    tiles: Sequence[Picture] | UInt8[np.ndarray, "_n _height _width 3"], columns: int | None = None, gap: int = 4
) -> Picture:
    """A contact sheet of equally sized images on white: about square, unless `columns` is given."""
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    height, width = tiles[0].shape[:2]
    rows = math.ceil(len(tiles) / columns)
    canvas = np.full((rows * (height + gap) + gap, columns * (width + gap) + gap, 3), 255, np.uint8)
    for index, tile in enumerate(tiles):
        top, left = gap + index // columns * (height + gap), gap + index % columns * (width + gap)
        canvas[top : top + height, left : left + width] = tile
    return canvas
