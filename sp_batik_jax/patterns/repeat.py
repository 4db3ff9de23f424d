"""Print files: a tile laid out to a physical size, streamed to disk so that only one enlarged tile is ever held."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path

import pyvips

from sp_batik_jax import files, images, symmetry
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.patterns import colour, fields, films, layouts, lengths, recipes, tiles
from sp_batik_jax.patterns.tiles import Tile

TILE_SIZE = "10cm"
DPI = 300
MAX_DPI = 4800
MAX_TILE_PIXELS = 250_000_000
MAX_SIDE = 250_000
MAX_PIXELS = 10_000_000_000
_CLASSIC_TIFF_BYTES = 3_000_000_000  # its offsets end at 4 GB, and compression may add a little


@dataclasses.dataclass(frozen=True)
class Print:
    """What to print. `size` is the cloth's width and height, and `tile_size` the width of one tile."""

    size: str
    layout: str = "block"
    dpi: int = DPI
    tile_size: str = TILE_SIZE

    def _pixels(self, centimetres: float) -> float:
        require_range("dpi", self.dpi, 1, MAX_DPI)
        return centimetres / lengths.CM_PER_INCH * self.dpi

    def cloth_shape(self) -> tuple[int, int]:
        """The file's height and width in pixels."""
        width, height = (max(1, round(self._pixels(side))) for side in lengths.size(self.size))
        if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
            limits = f"{MAX_SIDE:,} px a side and {MAX_PIXELS // 10**9} gigapixels"
            raise UserError(f"{width:,}×{height:,} px is over the limits of {limits}; lower the size or the dpi.")
        return height, width

    def tile_shape(self, tile: Tile) -> tuple[int, int]:
        """One tile's height and width in pixels: even, so that half a tile is a whole number of them."""
        across = self._pixels(lengths.length(self.tile_size))
        height, width = (2 * round(across * side / tile.pixels.shape[1] / 2) for side in tile.pixels.shape[:2])
        if min(height, width) < 2 or height * width > MAX_TILE_PIXELS:
            limits = f"2 px a side to {MAX_TILE_PIXELS // 10**6} megapixels"
            raise UserError(f"A tile would be {width:,}×{height:,} px, outside {limits}; change its size or the dpi.")
        return height, width


def _moved(image: pyvips.Image, operation: symmetry.Operation) -> pyvips.Image:
    image = image.fliphor() if operation.flip_x else image
    image = image.flipver() if operation.flip_y else image
    return image.wrap(x=image.width // 2 * operation.shift_x, y=image.height // 2 * operation.shift_y)


def _cloth(image: pyvips.Image, settings: Print) -> pyvips.Image:
    """The enlarged tile repeated from the top-left corner. libvips works out its pixels only as it saves them."""
    cells = layouts.cells(settings.layout)
    unit = pyvips.Image.arrayjoin([_moved(image, op) for row in cells for op in row], across=len(cells[0]))
    height, width = settings.cloth_shape()
    return unit.replicate(-(-width // unit.width), -(-height // unit.height)).crop(0, 0, width, height)


def _save(image: pyvips.Image, settings: Print, recipe: recipes.Recipe, path: Path) -> None:
    """Saves colours as sRGB with its profile and any transparency, or one band as one-bit film."""
    film = image.bands == 1
    per_mm = settings.dpi / lengths.CM_PER_INCH / 10
    cloth = _cloth(image, settings).copy(xres=per_mm, yres=per_mm, interpretation="b-w" if film else "srgb")
    options = {"bitdepth": 1} if film else {"profile": "srgb"}
    png = path.suffix.lower() == ".png"
    cloth.set_type(pyvips.GValue.refstr_type, recipes.PNG_FIELD if png else recipes.TIFF_FIELD, recipe.text())
    if png:
        save = functools.partial(cloth.pngsave_target, compression=3)
    else:
        big = cloth.width * cloth.height * cloth.bands > _CLASSIC_TIFF_BYTES
        packing = {"compression": "deflate", "level": 3, "predictor": "none" if film else "horizontal"}
        save = functools.partial(cloth.tiffsave_target, resunit="inch", bigtiff=big, **packing)
    try:
        target = pyvips.Target.new_to_file(os.fsencode(path))
        images.interruptible(lambda: save(target, **options), stop=lambda: cloth.set_kill(True))
    except pyvips.Error as error:
        raise UserError(f"Can't write to {path.parent}; check that it has free space and may be written to.") from error


def write(
    tile: Tile,
    path: tiles.FilePath,
    settings: Print,
    separations: bool = False,
    overwrite: bool = False,
    ink: int | None = None,
) -> list[Path]:
    """Writes the print as a PNG or TIFF, and if asked a film for each colour beside it. Returns the paths.

    With `ink`, it writes only the film of the tile's `ink`th darkest colour.
    """
    path = tiles.require_suffix(path, ".png", ".tif", ".tiff")
    cells = layouts.cells(settings.layout)
    settings.cloth_shape()
    shape = settings.tile_shape(tile)
    plan = {path: ink}
    if separations:
        plan |= {name: index for index, name in enumerate(films.paths(path, fields.inks(colour.flat_of(tile))[0]))}
    for name in plan:
        files.refuse_existing(name, overwrite)

    if tile.flat or ink is not None:
        # Every film is cut from the same enlargement, so together they cover the cloth with no gap or overlap.
        flat = colour.flat_of(tile)
        strongest = pyvips.Image.new_from_array(flat.strongest(shape, cells))
        tables = flat.palette[None], fields.inks(flat)[1][None]
        whole, enlarged = (strongest.maplut(pyvips.Image.new_from_array(table)) for table in tables)
    else:
        enlarged = whole = pyvips.Image.new_from_array(tile.at(shape, settings.layout))
    recipe = functools.partial(tile.recipe.then, "repeat", **dataclasses.asdict(settings))
    with films.replacing(path, recipe(ink=ink), overwrite), contextlib.ExitStack() as unfinished:
        for name, index in plan.items():
            image = whole if index is None else enlarged != index
            _save(image, settings, recipe(ink=index), unfinished.enter_context(files.atomic(name)))
    return list(plan)
