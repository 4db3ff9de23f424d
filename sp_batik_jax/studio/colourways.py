"""A tile in the colours that the page asks for. Previews, favourites and files all start from here."""

import functools
from typing import NamedTuple

from sp_batik_jax import images
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import colour
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.studio.work import Work


class Colourway(NamedTuple):
    """A tile as it is shown, with what the page's colour controls need to know."""

    tile: Tile
    pixels: str  # their digest
    # The limit that the tile was reduced to, or 0.
    colours: int
    # Each area's colour, from the darkest area as drawn to the lightest. A shaded tile has none.
    inks: list[str]
    # All the inks that were typed, which may be more than this tile shows, and each area's place among them.
    typed: list[str]
    places: list[int]


_reduced = functools.lru_cache(maxsize=8)(colour.reduce)


@functools.lru_cache(maxsize=8)
def _made(tile: Tile, colours: int, palette: str, in_order: bool) -> Colourway:
    areas = _reduced(tile, colours) if colours else tile
    if not palette:
        return Colourway(areas, images.digest(areas.pixels), colours, palettes.hexes(areas.inks), [], [])
    dyes, own = palettes.hexes(palettes.parse(palette)), palettes.hexes(areas.inks)
    if in_order and colours and len(own) > len(dyes):  # more were asked for than typed, so the rest keep their colours
        placed = dict(zip(colour.evenly(len(dyes), len(own)), dyes, strict=True))
        dyes = [placed.get(place, ink) for place, ink in enumerate(own)]
        palette = ",".join(dyes)
    elif not 0 < len(own) <= len(dyes):
        areas = _reduced(tile, colours := len(dyes))
    result, inks = colour.recolour(areas, palette, in_order), palettes.hexes(colour.new_inks(areas, palette, in_order))
    typed = (dyes, colour.evenly(len(inks), len(dyes))) if in_order else ([], [])
    return Colourway(result, images.digest(result.pixels), colours, inks, *typed)


def of(tile: Tile, work: Work) -> Colourway:
    """The tile in the work's colours."""
    inks = work.inks if "," in work.inks or not work.inks else f"{work.inks},{work.inks}"  # a palette is two or more
    return _made(tile, work.whole("colours"), inks or work.palette, bool(inks))
