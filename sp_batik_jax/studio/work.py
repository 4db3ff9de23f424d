"""A designer's work as one value. The page holds it, its address shows it, and every request brings it.

All of it is text, as it was typed, so that the command line's parsers can read it.
"""

import dataclasses
from typing import Any

from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.printing import settings
from sp_batik_jax.symmetry import units

VERSION = "1"
_CHOICES = {
    "v": (VERSION,),
    "view": ("seeds", "variations", "blends", "favourites"),
    "palette": ("", *palettes.PALETTES),
    "layout": tuple(units.LAYOUTS),
    "piece": ("cloth", "scarf", "repeat", "sheet"),
    "file": ("tif", "png", "jpg", "pdf", "svg", "films"),
}
_CALLED = {"first": "From seed", "dpi": "DPI", "colours": "The count of inks"}


@dataclasses.dataclass(frozen=True)
class Work:
    """Tiles are the shelf's references. An address leaves out defaults, so changing one needs a new version."""

    v: str = VERSION
    # The gallery.
    view: str = "seeds"
    first: str = "0"
    variety: str = "1"
    parent: str = ""
    variation: str = "1"
    distance: str = "0.3"
    start: str = ""
    end: str = ""
    partner: str = ""  # one end of a blend, while the other is being picked
    # The tile, which may also be "@3" for the gallery's fourth, and its colourway.
    tile: str = "@0"
    colours: str = ""
    palette: str = ""
    inks: str = ""
    # The repeat, and the centimetres of cloth in view.
    layout: str = "block"
    tile_size: str = "10 cm"
    angle: str = "0"
    zoom: str = ""
    # What to download.
    piece: str = "cloth"
    file: str = "tif"
    size: str = "110 x 200 cm"
    dpi: str = "300"
    bleed: str = ""
    scarf: str = "90 x 90 cm"
    border: str = "same"
    border_width: str = "6 cm"
    corner: str = ""
    match: str = "on"  # whether the border and the corner take the tile's inks
    ground: str = ""
    trap: str = ""
    smallest: str = "0.5 mm"
    paper: str = "A4"
    title: str = "Favourites"

    @classmethod
    def of(cls, given: Any) -> "Work":
        """From a request's JSON, refusing what this studio's page would not send."""
        known = {field.name for field in dataclasses.fields(cls)}
        if not isinstance(given, dict) or not all(key in known and isinstance(given[key], str) for key in given):
            raise UserError("The page doesn't match this studio; reload it.")
        work = cls(**given)
        if any(getattr(work, name) not in choices for name, choices in _CHOICES.items()):
            raise UserError("That address is damaged, or from a later studio; upgrade sp-batik-jax to open it.")
        return work

    def suited_to(self, tile: Tile) -> "Work":
        """A slanting cell can't be mirrored."""
        return self if self.layout in units.suited(tile.cell) else dataclasses.replace(self, layout="block")

    def repeat(self, **more: Any) -> settings.Print:
        """Print settings with the work's layout, tile size and angle."""
        return settings.Print(layout=self.layout, tile_size=self.tile_size, angle=self.number("angle"), **more)

    def whole(self, name: str) -> int:
        """Left empty, a count of colours is 0."""
        text = getattr(self, name).strip() or ("0" if name == "colours" else "")
        if not text.isdecimal() or len(text) > 12:
            raise self._unreadable(name, "a whole number")
        return int(text)

    def number(self, name: str) -> float:
        """A field's value, with a decimal point or comma."""
        try:
            return float(getattr(self, name).strip("° ").replace(",", ".").replace("−", "-"))
        except ValueError:
            raise self._unreadable(name, "a number") from None

    def _unreadable(self, name: str, kind: str) -> UserError:
        example = getattr(Work, name) or 5
        return UserError(f"{_CALLED.get(name, name.capitalize())} needs {kind}, such as {example}.")
