"""Flat colours for screen printing: reducing, recolouring and separating a tile."""

import functools
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from sp_batik_jax import files, images, symmetry
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.flat import Flat, Labels
from sp_batik_jax.patterns import fields, films, flatten, palettes, tiles
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.symmetry import detection

COLOURS = 5
MAX_SIDE = 4096
_FINE_SIDE = 2048
_NOTHING = "Nothing in the tile is opaque enough to print; strengthen its motif, or leave out --symmetry."


def _operations(group: str, *shapes: tuple[int, ...]) -> symmetry.Group:
    for height, width, *_ in shapes:
        if not all(operation.fits(height, width) for operation in symmetry.group(group)):
            raise UserError(f"A tile made at {width}×{height} px can't be {group}; give a square of even side.")
    return symmetry.group(group)


def _enlargement(pixels: images.Artwork) -> int:
    """Flat colours have no antialiasing, so they need more pixels for the same curves."""
    return next((factor for factor in (4, 2) if factor * max(pixels.shape[:2]) <= _FINE_SIDE), 1)


def _fitted(picture: images.Artwork, colours: int, group: str) -> Flat:
    """As many inks as the picture bears, up to `colours`, and never fewer than a lower limit would give."""
    if max(picture.shape) > MAX_SIDE:
        raise UserError(f"Can't flatten a tile over {MAX_SIDE:,} px a side; shrink it, and let `repeat` enlarge it.")
    operations = _operations(group, picture.shape) if group else detection.near(picture)
    pixels = picture if picture.shape[2] == 3 else flatten.separate_cloth(picture)
    pixels = np.rint(symmetry.average(pixels.astype(np.uint16), operations)).astype(np.uint8)
    bare = (pixels[..., 3:] < flatten.HALF).any(axis=2)
    if bare.all():
        raise UserError(_NOTHING)
    edges, solid = fields.edges_of(pixels), pixels[..., :3]
    solid[:] = flatten.without_grain(solid, edges)
    best, count = None, 0
    # Clustering into more colours can leave fewer, so lower limits are tried while they might do better.
    for limit in range(colours, 1, -1):
        if limit > count and len(inks := flatten.solid_inks(pixels, limit)) > count:
            tried = _in_inks(pixels, inks, bare, edges, operations)
            if best is None or len(fields.inks(tried)[0]) > count:
                best, count = tried, len(fields.inks(tried)[0])
    assert best is not None
    return best


def _in_inks(
    pixels: images.Artwork, inks: palettes.Inks, bare: Bool[np.ndarray, "_ _"], edges: str, operations: symmetry.Group
) -> Flat:
    solid = pixels[..., :3]
    labels, palette = flatten.assign(solid, inks), fields.colour_table(inks, pixels.shape[2])
    if labels.size * len(palette) > fields.MAX_SAMPLES:
        labels[bare] = len(inks)
        # Rounding may settle a tie differently in two places that the symmetry joins.
        labels = functools.reduce(np.minimum, (operation(labels[..., None]) for operation in operations))[..., 0]
        used = np.bincount(labels.ravel(), minlength=len(palette)) > 0
        return fields.Painted((np.cumsum(used) - 1).astype(np.uint8)[labels][..., None], palette[used])
    covers = flatten.covers(labels, solid, inks, edges)
    if pixels.shape[2] == 4:
        printed = pixels[..., 3] / np.float32(255)
        covers = np.concatenate([covers * printed, [1 - printed]])
    return fields.without_unused(Flat(fields.fit(covers, edges, operations), palette))


def reduce(tile: Tile, colours: int = COLOURS, group: str = "", keep_size: bool = False) -> Tile:
    """The tile in at most `colours` flat colours, with its own symmetry, or that of `group`, exact.

    Unless `keep_size`, a small picture comes back up to four times as large. A tile that has fields keeps its curves.
    """
    require_range("count of colours", colours, 2, palettes.MAX_INKS)
    if group and symmetry.is_hexagonal(symmetry.group(group)) and not tile.cell.is_hexagonal:
        raise UserError(f"{group} needs a tile with a hexagonal cell; cut one with `prepare`, or try a group like p4m.")
    if tile.flat and len(fields.inks(tile.flat)[0]) <= colours and not group:
        return tile
    recipe, (height, width) = tile.recipe.then("reduce", colours=colours, group=group, keep_size=keep_size), tile.shape
    if tile.fields:
        operations = _operations(group or "p1", tile.shape, tile.fields.fields.shape)
        levels = np.rint(symmetry.average(tile.fields.levels.astype(np.float32), operations)).astype(np.int16)
        fitted = fields.without_unused(Flat(levels, tile.fields.palette))
    else:
        fitted = _fitted(tile.pixels, colours, group)
    if not fitted.palette[:, 3:].all(axis=1).any():
        raise UserError(_NOTHING)
    fitted = fields.merged(fitted, colours) if tile.fields else fitted
    factor = 1 if keep_size or tile.flat or isinstance(fitted, fields.Painted) else _enlargement(tile.pixels)
    return tiles.from_flat(fitted, (factor * height, factor * width), recipe, tile.cell)


def flat_of(tile: Tile) -> Flat:
    if tile.flat is None:
        raise UserError(
            f"The tile is translucent or has over {palettes.MAX_INKS} colours; flatten it with --colours=N."
        )
    return tile.flat


def inks_of(tile: Tile) -> tuple[palettes.Inks, Labels]:
    """A flat tile's colours from dark to light, and each pixel's place among them. After the last is the bare cloth."""
    inks, places = fields.inks(flat_of(tile))
    return inks, places[flat_of(tile).strongest(tile.shape)]


def _arranged(palette: str, in_order: bool) -> palettes.Inks:
    return palettes.parse(palette) if in_order else palettes.dark_to_light(palettes.parse(palette))


def new_inks(tile: Tile, palette: str, in_order: bool = False) -> palettes.Inks:
    """The colour that `recolour` gives each of the tile's, darkest first."""
    count, new = len(fields.inks(flat_of(tile))[0]), _arranged(palette, in_order)
    if len(new) < count:
        raise UserError(f"The palette has {len(new)} colours, too few for {count}; add some, or lower --colours.")
    return new[np.linspace(0, len(new) - 1, count).round().astype(int)]


def recolour(tile: Tile, palette: str, in_order: bool = False) -> Tile:
    """Swaps a flat tile's colours, darkest first, for the palette's: also darkest first, unless `in_order`.

    From a longer palette it takes colours evenly, the first and last among them.
    """
    chosen = new_inks(tile, palette, in_order)
    # The recipe lists the colours themselves, so it outlives any change to a named palette.
    recipe = tile.recipe.then("recolour", palette=",".join(palettes.hexes(_arranged(palette, in_order))), in_order=True)
    return tiles.from_flat(fields.recoloured(flat_of(tile), chosen), tile.shape, recipe, tile.cell)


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


def matched(tile: Tile, other: Tile) -> Tile:
    """The tile in the inks of another, which is flat, dark for dark. A border so made needs no screens of its own."""
    inks = fields.inks(flat_of(other))[0]
    return apply(tile, palette=",".join(palettes.hexes(inks) * (2 if len(inks) == 1 else 1)))


def separation(tile: Tile, ink: int) -> Tile:
    """Black where the tile's `ink`th darkest colour prints, and white elsewhere."""
    film = np.where(inks_of(tile)[1] == ink, np.uint8(0), np.uint8(255))
    return Tile(np.dstack([film] * 3), tile.recipe.then("separate", ink=ink), None, tile.cell)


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
