"""A tile in the colours that the page asks for. Previews, favourites and files all start from here."""

import functools
from typing import NamedTuple

from sp_batik_jax.patterns import colour, fields, palettes, tiles
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.studio.work import Work


class Colourway(NamedTuple):
    tile: Tile
    pixels: str  # their digest
    # The limit that the tile was reduced to, or 0. Given again with `inks`, it draws the same areas.
    colours: int
    # Each area's colour, from the darkest area as drawn to the lightest. A shaded tile has none.
    inks: list[str]


def inks_of(tile: Tile) -> list[str]:
    return palettes.hexes(fields.inks(tile.flat)[0]) if tile.flat else []


_reduced = functools.lru_cache(maxsize=8)(colour.reduce)


@functools.lru_cache(maxsize=8)
def _made(tile: Tile, colours: int, palette: str, in_order: bool) -> Colourway:
    areas = _reduced(tile, colours) if colours else tile
    if not palette:
        return Colourway(areas, tiles.digest(areas.pixels), colours, inks_of(areas))
    count = len(palettes.parse(palette))
    if not 0 < len(inks_of(areas)) <= count:
        areas = _reduced(tile, colours := count)
    result, inks = colour.recolour(areas, palette, in_order), colour.new_inks(areas, palette, in_order)
    return Colourway(result, tiles.digest(result.pixels), colours, palettes.hexes(inks))


def of(tile: Tile, work: Work) -> Colourway:
    inks = work.inks if "," in work.inks or not work.inks else f"{work.inks},{work.inks}"  # a palette is two or more
    return _made(tile, work.whole("colours"), inks or work.palette, bool(inks))
