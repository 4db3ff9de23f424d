"""What can be downloaded. Its size, its preview and its file all come from one description."""

import dataclasses
import functools
import zipfile
from collections.abc import Sized
from pathlib import Path
from typing import Any

from sp_batik_jax import images
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import colour, repeat, sheet, vector
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.studio import colourways, gallery
from sp_batik_jax.studio.shelf import Shelf
from sp_batik_jax.studio.views import Window
from sp_batik_jax.studio.work import Work

SAME = "same"  # as a border or a corner, the chosen tile itself
_VECTOR, _SCREENS = ("pdf", "svg"), ("pdf", "films")
_FLAT = _VECTOR + _SCREENS
# A preview asks again and again, and `patterns` keeps what it has worked out for a tile that it has met.
_matched, _flattened = (functools.lru_cache(maxsize=8)(each) for each in (colour.matched, colour.reduce))
_pages = functools.lru_cache(maxsize=1)(sheet.pages)


def _counted(things: Sized, name: str) -> str:
    return f"{len(things)} {name}{'s' * (len(things) != 1)}"


def _settings(work: Work) -> repeat.Print:
    """But for those of screens."""
    size = work.scarf if work.piece == "scarf" else work.size
    if work.piece != "repeat" and not size.strip():
        raise UserError("Give a size, such as 110 x 200 cm or 44 x 36 in.")
    settings: dict[str, Any] = {"one": True} if work.piece == "repeat" else {"size": size, "bleed": work.bleed}
    if work.piece == "scarf":
        settings |= {"centre": True, "border_width": work.border and work.border_width}
    return work.repeat(**settings) if work.file in _VECTOR else work.repeat(dpi=work.whole("dpi"), **settings)


def _edging(shelf: Shelf, work: Work, tile: Tile, reference: str) -> Tile | None:
    if work.piece != "scarf" or not work.border or not reference:
        return None
    if reference == SAME:
        return tile
    other = shelf.tile(shelf.current(reference))
    return _matched(other, tile) if tile.flat and (work.match or (work.file in _FLAT and not other.flat)) else other


class Printed:
    """Cloth, a scarf or one repeat, in any kind of file."""

    def __init__(self, shelf: Shelf, work: Work) -> None:
        colourway, self.file = colourways.of(shelf.tile(work.tile), work), work.file
        self.stem = f"{gallery.name(shelf, work.tile, colourway).stem}-{work.piece}"
        tile = _flattened(colourway.tile) if self.file in _FLAT and not colourway.tile.flat else colourway.tile
        border, corner = (_edging(shelf, work, tile, each) for each in (work.border, work.corner))
        self.piece = repeat.Piece(tile, _settings(work), border, corner)
        self.grounds = palettes.hexes(self.piece.inks) if self.piece.is_flat else []
        if self.file in _SCREENS:
            ground = work.ground if work.ground in self.grounds else ""  # or else it was another colourway's
            screens = dataclasses.replace(self.piece.settings, ground=ground, trap=work.trap, smallest=work.smallest)
            self.piece = dataclasses.replace(self.piece, settings=screens).for_screens(self.stem)

    def plan(self) -> dict[str, Any]:
        """Its extent, its summary and its inks, for the page."""
        piece, films = self.piece, self.file == "films"
        inks, notes = (palettes.hexes(piece.inks), piece.notes()) if piece.is_flat else ([], ())
        summary = (piece.exact_plan if self.file in _VECTOR else piece.plan).summary()
        summary += f", {_counted(inks, 'film')}" if films else ""
        each = [{"value": str(place), "label": ink, "colour": ink} for place, ink in enumerate(inks)]
        return {
            "box": repeat.extent(piece, films),
            "summary": "\n".join([summary, *notes]),
            "inks": inks,
            "grounds": self.grounds,
            "sheets": [{"value": "", "label": "All inks"}, *each] if films else [],
        }

    def view(self, window: Window, shown: int | None) -> images.Artwork:
        """A window on it, or on the film of the ink `shown`."""
        return repeat.preview(self.piece, *window, shown)

    def write(self, folder: Path) -> Path:
        """Makes the file there, or for films a zip, and returns its path."""
        path = folder / f"{self.stem}.{'tif' if self.file == 'films' else self.file}"
        if self.file in _VECTOR:
            vector.save(self.piece, path)
        elif self.file == "films":
            written = repeat.save(self.piece, path, separations=True)
            with zipfile.ZipFile(path := folder / f"{self.stem}-films.zip", "w") as archive:
                for each in written:
                    archive.write(each, each.name)
        else:
            repeat.save(self.piece, path)
        return path


class Sheet:
    """Every favourite, oldest first, in the repeat that the page shows."""

    def __init__(self, shelf: Shelf, work: Work) -> None:
        if not (cards := gallery.favourites(shelf)[::-1]):
            raise UserError("The sheet shows your favourites; press the heart under a pattern first.")
        require_range("count of favourites on a sheet", len(cards), 1, sheet.MAX_DESIGNS)
        named = zip(cards, shelf.tiles([card["tile"] for card in cards]), strict=True)
        self.entries = tuple(sheet.Entry(card["title"], tile, work.suited_to(tile).repeat()) for card, tile in named)
        self.work, self.pages = work, _pages(self.entries, work.paper, work.title)

    def plan(self) -> dict[str, Any]:
        """Its paper, its summary and its pages, for the page."""
        counts = f"{_counted(self.entries, 'favourite')} on {_counted(self.pages, 'page')}"
        return {
            "box": (0, 0, *self.pages[0].paper),
            "summary": "PDF, {} of {:g}×{:g} cm".format(counts, *self.pages[0].paper),
            "inks": [],
            "grounds": [],
            "sheets": [{"value": str(place), "label": f"Page {place + 1}"} for place in range(len(self.pages))],
        }

    def view(self, window: Window, shown: int | None) -> images.Artwork:
        """A window on the page `shown`."""
        require_range("page", (shown or 0) + 1, 1, len(self.pages))
        return self.pages[shown or 0].preview(*window)

    def write(self, folder: Path) -> Path:
        """Makes the PDF there, and returns its path."""
        return sheet.write(self.entries, folder / "favourites.pdf", self.work.paper, self.work.title)[0]


def of(shelf: Shelf, work: Work) -> Printed | Sheet:
    """What the work asks to download."""
    return (Sheet if work.piece == "sheet" else Printed)(shelf, work)
