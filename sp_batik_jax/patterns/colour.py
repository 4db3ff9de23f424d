"""Flat colours for screen printing: reducing, recolouring and separating a tile."""

from pathlib import Path

import numpy as np

from sp_batik_jax import files, images, symmetry
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.inks import fitting, merging, palettes
from sp_batik_jax.inks.flat import Flat, Labels
from sp_batik_jax.patterns import film_files, tiles
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.symmetry import detection

_FINE_SIDE = 2048


def _operations(group: str, *shapes: tuple[int, int]) -> symmetry.Group:
    for height, width in shapes:
        if not all(operation.fits(height, width) for operation in symmetry.group(group)):
            raise UserError(f"A tile made at {width}×{height} px can't be {group}; give a square of even side.")
    return symmetry.group(group)


def _enlargement(pixels: images.Artwork) -> int:
    """Flat colours have no antialiasing, so they need more pixels for the same curves."""
    return next((factor for factor in (4, 2) if factor * max(pixels.shape[:2]) <= _FINE_SIDE), 1)


def _fitted(tile: Tile, colours: int | None, group: str, inks: palettes.Inks | None) -> Flat:
    if not tile.fields:
        operations = _operations(group, tile.shape) if group else detection.near(tile.pixels)
        return fitting.fitted(tile.pixels, colours if inks is None else inks, operations)
    operations = _operations(group or "p1", tile.shape, tile.fields.shape)
    levels = np.rint(symmetry.average(tile.fields.levels.astype(np.float32), operations)).astype(np.int16)
    fitted = merging.without_unused(Flat(levels, tile.fields.palette))
    if not fitted.palette[:, 3:].all(axis=1).any():
        raise UserError(fitting.NOTHING)
    return merging.merged(fitted, colours or palettes.MAX_INKS)


def reduce(
    tile: Tile, colours: int | None = None, group: str = "", keep_size: bool = False, inks: palettes.Inks | None = None
) -> Tile:
    """The tile in at most `colours` flat colours, with its own symmetry, or that of `group`, exact.

    With no limit, flat artwork keeps all its inks, and a shaded tile gets five at most. Unless `keep_size`, a small
    picture comes back up to four times as large. A tile that has fields keeps its curves. For any other, `inks`
    can stand in for those that would be found.
    """
    if colours is not None:
        require_range("count of colours", colours, 2, palettes.MAX_INKS)
    if group and symmetry.is_hexagonal(symmetry.group(group)) and not tile.cell.is_hexagonal:
        raise UserError(f"{group} needs a tile with a hexagonal cell; cut one with `prepare`, or try a group like p4m.")
    if tile.flat and len(tile.inks) <= (colours or palettes.MAX_INKS) and not group and inks is None:
        if tile.has_flat_pixels:
            return tile
        fitted = tile.flat
    else:
        fitted = _fitted(tile, colours, group, inks)
    recipe, (height, width) = tile.recipe.then("reduce", colours=colours, group=group, keep_size=keep_size), tile.shape
    factor = 1 if keep_size or tile.has_flat_pixels or fitted.is_painted else _enlargement(tile.pixels)
    return tile.redrawn(fitted, (factor * height, factor * width), recipe)


def inks_of(tile: Tile) -> tuple[palettes.Inks, Labels]:
    """A flat tile's colours from dark to light, and each pixel's place among them. After the last is the bare cloth."""
    flat = tile.require_flat()
    return flat.inks, flat.places()[flat.strongest(tile.shape)]


def _arranged(palette: str, in_order: bool) -> palettes.Inks:
    return palettes.parse(palette) if in_order else palettes.dark_to_light(palettes.parse(palette))


def evenly(count: int, among: int) -> list[int]:
    """So many places in a longer list, its first and last among them."""
    return np.linspace(0, among - 1, count).round().astype(int).tolist()


def new_inks(tile: Tile, palette: str, in_order: bool = False) -> palettes.Inks:
    """The colour that `recolour` gives each of the tile's, darkest first."""
    inks, dyes = tile.require_flat().inks, _arranged(palette, in_order)
    if len(dyes) < len(inks):
        raise UserError(f"The palette has {len(dyes)} colours, too few for {len(inks)}; add some, or lower --colours.")
    return dyes[evenly(len(inks), len(dyes))] if in_order else palettes.by_tone(inks, dyes)


def recolour(tile: Tile, palette: str, in_order: bool = False) -> Tile:
    """Swaps each of a flat tile's colours for the palette's of the same tone.

    With `in_order`, the darkest gets the palette's first and the lightest its last, and the others are taken evenly.
    """
    chosen = new_inks(tile, palette, in_order)
    # The recipe lists the colours themselves, so it outlives any change to a named palette.
    listed = ",".join(palettes.hexes(_arranged(palette, in_order)))
    recipe = tile.recipe.then("recolour", palette=listed, in_order=in_order)
    return tile.redrawn(tile.require_flat().recoloured(chosen), tile.shape, recipe)


def apply(
    tile: Tile,
    colours: int | None = None,
    palette: str = "",
    in_order: bool = False,
    group: str = "",
    keep_size: bool = False,
) -> Tile:
    """Reduces and recolours as far as asked. A palette alone sets the number of colours."""
    if colours is None and palette:
        colours = len(palettes.parse(palette))
    if colours is not None or group:
        tile = reduce(tile, colours, group, keep_size)
    return recolour(tile, palette, in_order) if palette else tile


def matched(tile: Tile, other: Tile) -> Tile:
    """The tile in the inks of another, which is flat, dark for dark. A border so made needs no screens of its own."""
    inks = other.require_flat().inks
    return apply(tile, palette=",".join(palettes.hexes(inks) * (2 if len(inks) == 1 else 1)))


def separation(tile: Tile, ink: int) -> Tile:
    """Black where the tile's `ink`th darkest colour prints, and white elsewhere."""
    film = np.where(inks_of(tile)[1] == ink, np.uint8(0), np.uint8(255))
    return Tile(np.dstack([film] * 3), tile.cell, recipe=tile.recipe.then("separate", ink=ink))


def write(tile: Tile, path: tiles.FilePath, separations: bool = False, overwrite: bool = False) -> list[Path]:
    """Writes a tile, and if asked one separation for each of its colours. Returns the paths."""
    path = tiles.require_suffix(path, ".png")
    contents = {path: tile.png()}
    if separations:
        names = film_files.paths(path, tile.require_flat().inks)
        contents |= {name: separation(tile, ink).png() for ink, name in enumerate(names)}
    files.write_new(contents, overwrite, film_files.outdated(path, tile.recipe, separations))
    return list(contents)
