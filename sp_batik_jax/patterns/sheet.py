"""A sheet for a client: pages of designs in repeat, each with its name, its scale and its inks."""

import dataclasses
import functools
import io
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.images import png
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import colour, repeat, tiles
from sp_batik_jax.patterns.pieces import Piece
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.printing import lengths, lettering
from sp_batik_jax.printing.settings import Print

MAX_DESIGNS = 500
_PAGE_KEY = "sp-batik-sheet-page"
_DPI = 200
_PER_CM = _DPI / lengths.CM_PER_INCH
_PAPER_CM = (14, 60)
# In centimetres.
_MARGIN = 1.5
_GAP = 0.6
_HEADING = 1.1
_CARD = 8.0  # the least width that a design gets, unless more columns are asked for
_NARROWEST = 3.6
_CAPTION = 1.05
_SWATCH = (1.45, 0.45)  # the room that one takes, with its hex value
_TILES_SHOWN = 3


@dataclasses.dataclass(frozen=True)
class Entry:
    """One design in one colourway. Of its settings, the layout, tile size, angle and ground count."""

    name: str
    tile: Tile
    settings: Print = dataclasses.field(default_factory=Print)


@dataclasses.dataclass(frozen=True)
class _Item:
    """A line of type, a picture or a patch of colour, in centimetres from the page's top left corner."""

    content: str | images.Picture
    left: float
    top: float
    width: float
    height: float


def colourways(
    name: str, tile: Tile, settings: Print, named: dict[str, str], colours: int | None = None
) -> list[Entry]:
    """The design in each of some palettes, by their names, with the same shapes in all."""
    if not named:
        return [Entry(name, colour.apply(tile, colours), settings)]
    flat = colour.reduce(tile, colours or min(len(palettes.parse(each)) for each in named.values()))
    return [Entry(f"{name} · {label}", colour.recolour(flat, each), settings) for label, each in named.items()]


def _card(entry: Entry, left: float, top: float, width: float, height: float) -> Iterator[_Item]:
    asked = entry.settings
    tile_cm = lengths.length(asked.tile_size)
    longest = tile_cm * float(np.linalg.norm(entry.tile.cell.matrix, axis=0).max())
    reduction = max(1, round(_TILES_SHOWN * longest / width))
    size, dpi = lengths.Recorded(f"{width * reduction:.4f}x{height * reduction:.4f}"), math.ceil(3 * _DPI / reduction)
    settings = Print(size, asked.layout, dpi, asked.tile_size, asked.angle, centre=True, ground=asked.ground)
    piece = Piece(entry.tile, settings)
    picture = images.opaque(repeat.preview(piece, min(repeat.MAX_PREVIEW, round(max(width, height) * _PER_CM))))
    yield _Item(picture, left, top, width, height)
    yield _Item(entry.name, left, top + height + 0.15, width, 0.34)
    scale = "actual size" if reduction == 1 else f"1:{reduction}"
    turned = f" at {asked.angle:g}°" if asked.angle else ""
    about = f"{lengths.written(asked.tile_size, tile_cm)} {asked.layout} repeat{turned}, shown at {scale}"
    yield _Item(about, left, top + height + 0.62, width, 0.26)
    for index, ink in enumerate(entry.tile.inks):
        row, column = divmod(index, int(width // _SWATCH[0]))
        x, y = left + column * _SWATCH[0], top + height + _CAPTION + row * _SWATCH[1]
        patch = np.pad(np.tile(ink, (26, 26, 1)), ((1, 1), (1, 1), (0, 0)), constant_values=150)  # so that white shows
        yield _Item(patch, x, y, 0.35, 0.35)
        yield _Item(palettes.hexes(ink[None])[0], x + 0.37, y + 0.07, _SWATCH[0] - 0.4, 0.21)


@dataclasses.dataclass(frozen=True, eq=False)
class Page:
    """Laid out, and drawn only when it is asked for."""

    paper: tuple[float, float]
    headings: list[_Item]
    cards: list[tuple[Entry, float, float, float, float]]

    def items(self) -> list[_Item]:
        """All that is on it, with each design's picture drawn."""
        return [*self.headings, *(item for card in self.cards for item in _card(*card))]

    def png(self, number: int = 1) -> bytes:
        """It carries its number, by which `page_of` knows it."""
        written, text = io.BytesIO(), PngImagePlugin.PngInfo()
        text.add_text(_PAGE_KEY, str(number))
        _drawn(self).save(written, "PNG", dpi=(_DPI, _DPI), compress_level=3, pnginfo=text)
        return written.getvalue()

    def preview(self, pixels: int, box: tuple[float, ...]) -> images.Picture:
        """A rectangle of it, chosen as for `repeat.preview`."""
        require_range("preview's side", pixels, 1, repeat.MAX_PREVIEW)
        page, (left, top, *sides) = _drawn(self), np.array(box) * _PER_CM
        if not (0 <= left < page.width and 0 <= top < page.height and all(0 < side < 1e9 for side in sides)):
            raise UserError("That is not a part of the page; zoom out.")
        width, height = (max(1, round(side * pixels / max(sides))) for side in sides)
        part = left, top, min(left + sides[0], page.width), min(top + sides[1], page.height)
        return np.asarray(page.resize((width, height), Image.Resampling.LANCZOS, part))


@functools.lru_cache(maxsize=2)
def _drawn(page: Page) -> Image.Image:
    drawn = np.full((round(page.paper[1] * _PER_CM), round(page.paper[0] * _PER_CM), 3), 255, np.uint8)
    for item in page.items():
        left, top, width, height = (round(cm * _PER_CM) for cm in (item.left, item.top, item.width, item.height))
        if isinstance(item.content, str):
            lettering.write(drawn, item.content, left, top, height, width)
        else:
            drawn[top : top + height, left : left + width] = images.resize(item.content, (height, width))
    return Image.fromarray(drawn)


def pages(entries: Sequence[Entry], paper: str = "A4", title: str = "", columns: int | None = None) -> list[Page]:
    """Unless `columns` says, a lone design fills the page's width, and others share it."""
    size = lengths.size(paper)
    require_range("count of designs and colourways", len(entries), 1, MAX_DESIGNS)
    if not _PAPER_CM[0] <= min(size) <= max(size) <= _PAPER_CM[1]:
        raise UserError("A sheet's sides are from {} to {} cm; try --paper=A4 or --paper=letter.".format(*_PAPER_CM))
    if columns is None:
        columns = max(1, min(len(entries), int((size[0] - 2 * _MARGIN) // _CARD)))
    require_range("count of columns", columns, 1, int((size[0] - 2 * _MARGIN) // _NARROWEST))
    room = size[0] - 2 * _MARGIN + _GAP, size[1] - 2 * _MARGIN - _HEADING + _GAP
    width = room[0] / columns - _GAP
    caption = _CAPTION + _SWATCH[1] * math.ceil(max(len(each.tile.inks) for each in entries) / (width // _SWATCH[0]))
    rows = max(1, int(room[1] // (0.7 * width + caption + _GAP)))
    height = min(1.2 * width, room[1] / rows - _GAP - caption)
    if height < 1:
        raise UserError("The inks' swatches leave no room for the designs; use larger --paper, or fewer --colours.")
    places = [
        (_MARGIN + column * (width + _GAP), _MARGIN + _HEADING + row * (height + caption + _GAP), width, height)
        for row, column in itertools.product(range(rows), range(columns))
    ]
    starts, heading = range(0, len(entries), len(places)), _Item(title, _MARGIN, _MARGIN, size[0] - 2 * _MARGIN, 0.55)
    return [
        Page(
            size,
            [heading, _Item(f"Page {number} of {len(starts)}", _MARGIN, size[1] - _MARGIN + 0.3, width, 0.26)],
            [(entry, *place) for entry, place in zip(entries[start:], places, strict=False)],
        )
        for number, start in enumerate(starts, 1)
    ]


def _pdf(laid_out: list[Page], title: str) -> bytes:
    from reportlab.lib.utils import ImageReader  # these are slow to import

    from sp_batik_jax.printing import pdf

    points, paper = pdf.POINTS_PER_INCH / lengths.CM_PER_INCH, laid_out[0].paper
    document = pdf.canvas((paper[0] * points, paper[1] * points), title)
    for page in laid_out:
        for item in page.items():
            box = item.left, paper[1] - item.top - item.height, item.width, item.height
            left, bottom, width, height = (cm * points for cm in box)
            if isinstance(item.content, str):
                pdf.label(document, item.content, left, bottom, height, width)
            else:
                small = len(item.content) < _PER_CM  # a swatch, whose colour must be exact
                encoded = images.encode_png(item.content) if small else images.encode_jpeg(item.content, 92)
                document.drawImage(ImageReader(io.BytesIO(encoded)), left, bottom, width, height)
        document.showPage()
    return document.getpdfdata()


def page_of(path: Path) -> str:
    """The number of a sheet's page that was written as a PNG; "" for any other file."""
    return str(png.extras(path).get(_PAGE_KEY, "")) if path.is_file() else ""


def write(
    entries: Sequence[Entry],
    path: tiles.FilePath,
    paper: str = "A4",
    title: str = "",
    columns: int | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Writes the `pages` as one PDF, or a PNG for each. Returns the paths."""
    path, laid_out = tiles.require_suffix(path, ".pdf", ".png"), pages(entries, paper, title, columns)
    if path.suffix.lower() == ".pdf":
        files.write_new({path: _pdf(laid_out, title)}, overwrite)
        return [path]
    names = [path, *(path.with_stem(f"{path.stem}-{number}") for number in range(2, MAX_DESIGNS + 1))]
    contents = {names[index]: page.png(index + 1) for index, page in enumerate(laid_out)}
    files.write_new(contents, overwrite, (name for number, name in enumerate(names, 1) if page_of(name) == str(number)))
    return list(contents)
