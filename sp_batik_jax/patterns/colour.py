"""Flat colours for screen printing: reducing, recolouring and separating a tile."""

import functools
from pathlib import Path

import numpy as np

from sp_batik_jax import files, images, symmetry
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.patterns import films, flatten, layouts, palettes, resampling, tiles
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.symmetry import detection

COLOURS = 5
MAX_SIDE = 4096
_FINE_SIDE = 2048


def _operations(pixels: images.Artwork, group: str) -> symmetry.Group:
    operations = symmetry.group(group) if group else detection.near(pixels)
    if not all(operation.fits(*pixels.shape[:2]) for operation in operations):
        raise UserError(f"A {pixels.shape[1]}×{pixels.shape[0]} px tile can't be {group}; give a square of even side.")
    return operations


def _enlargement(pixels: images.Artwork) -> int:
    """Flat colours have no antialiasing, so they need more pixels for the same curves."""
    return next((factor for factor in (4, 2) if factor * max(pixels.shape[:2]) <= _FINE_SIDE), 1)


def reduce(tile: Tile, colours: int = COLOURS, group: str = "", keep_size: bool = False) -> Tile:
    """The tile in at most `colours` flat colours, with its own symmetry, or that of `group`, exact.

    Unless `keep_size`, a small tile comes back up to four times as large. One that is flat already is left alone.
    """
    require_range("count of colours", colours, 2, palettes.MAX_INKS)
    if tile.flat and len(tile.flat[0]) <= colours and not group:
        return tile
    if max(tile.pixels.shape) > MAX_SIDE:
        raise UserError(f"Can't flatten a tile over {MAX_SIDE:,} px a side; shrink it, and let `repeat` enlarge it.")
    operations = _operations(tile.pixels, group)
    channels = tile.pixels.shape[2]
    pixels = tile.pixels if channels == 3 else flatten.separate_cloth(tile.pixels)
    pixels = np.rint(symmetry.average(pixels.astype(np.uint16), operations)).astype(np.uint8)
    factor = 1 if keep_size or tile.flat else _enlargement(pixels)
    neighbours = "mirror" if factor > 1 and layouts.seams(pixels, "block") else "block"
    enlarged = resampling.smooth(pixels, neighbours, (factor * pixels.shape[0], factor * pixels.shape[1]))
    bare = (enlarged[..., 3:] < flatten.HALF).any(axis=2)
    if bare.all():
        raise UserError("Nothing in the tile is opaque enough to print; strengthen its motif, or leave out --symmetry.")
    inks = flatten.find_inks(pixels, colours)
    labels = flatten.assign(pixels[..., :3], inks)
    if factor > 1:
        labels = flatten.refine(labels, enlarged[..., :3], inks)
    labels[bare] = len(inks)
    # Rounding may settle a tie differently in two places that the symmetry joins.
    labels = functools.reduce(np.minimum, (operation(labels[..., None]) for operation in operations))[..., 0]
    recipe = tile.recipe.then("reduce", colours=colours, group=group, keep_size=keep_size)
    return Tile(images.tidied(flatten.colour_table(inks, channels)[labels]), recipe)


def inks_of(tile: Tile) -> tuple[palettes.Inks, flatten.Labels]:
    """A flat tile's colours from dark to light, and each pixel's place among them."""
    if tile.flat is None:
        raise UserError(
            f"The tile is translucent or has over {palettes.MAX_INKS} colours; flatten it with --colours=N."
        )
    return tile.flat


def recolour(tile: Tile, palette: str, in_order: bool = False) -> Tile:
    """Swaps a flat tile's colours, darkest first, for the palette's: also darkest first, unless `in_order`.

    From a longer palette it takes colours evenly, the first and last among them.
    """
    old, labels = inks_of(tile)
    new = palettes.parse(palette)
    if len(new) < len(old):
        raise UserError(f"The palette has {len(new)} colours, too few for {len(old)}; add some, or lower --colours.")
    new = new if in_order else palettes.dark_to_light(new)
    # The recipe lists the colours themselves, so it outlives any change to a named palette.
    recipe = tile.recipe.then("recolour", palette=",".join(palettes.hexes(new)), in_order=True)
    chosen = new[np.linspace(0, len(new) - 1, len(old)).round().astype(int)]
    return Tile(flatten.colour_table(chosen, tile.pixels.shape[2])[labels], recipe)


def apply(
    tile: Tile,
    colours: int | None = None,
    palette: str = "",
    in_order: bool = False,
    group: str = "",
    keep_size: bool = False,
) -> Tile:
    """Reduces and recolours as far as asked. A palette alone sets the number of colours."""
    if colours is None and (palette or group):
        colours = len(palettes.parse(palette)) if palette else COLOURS
    if colours is not None:
        tile = reduce(tile, colours, group, keep_size)
    return recolour(tile, palette, in_order) if palette else tile


def flattened(tile: Tile, keep_size: bool = False) -> Tile:
    """The tile if it is flat already, or else in the default number of colours."""
    return tile if tile.flat else reduce(tile, keep_size=keep_size)


def separation(tile: Tile, ink: int) -> Tile:
    """Black where the tile's `ink`th darkest colour prints, and white elsewhere."""
    film = np.where(inks_of(tile)[1] == ink, np.uint8(0), np.uint8(255))
    return Tile(np.dstack([film] * 3), tile.recipe.then("separate", ink=ink))


def write(tile: Tile, path: tiles.FilePath, separations: bool = False, overwrite: bool = False) -> list[Path]:
    """Writes a tile, and if asked one separation for each of its colours. Returns the paths."""
    path = tiles.require_suffix(path, ".png")
    contents = {path: tile.png()}
    if separations:
        names = films.paths(path, inks_of(tile)[0])
        contents |= {name: separation(tile, ink).png() for ink, name in enumerate(names)}
    with films.replacing(path, tile.recipe, overwrite):
        files.write_new(contents, overwrite)
    return list(contents)
