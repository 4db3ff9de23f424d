"""Print files and films, streamed to disk so that the cloth is never held whole, and previews of both."""

import functools
import os
from pathlib import Path

import numpy as np
import pyvips
from PIL import Image

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.patterns import film_files, recipes, tiles
from sp_batik_jax.patterns.pieces import Piece
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.printing import films, lengths, raster
from sp_batik_jax.printing.settings import Print

__all__ = ["Piece", "Print", "extent", "preview", "save", "write"]

MAX_PREVIEW = 4096
_MAX_ZOOM = 1000
_JPEG_SIDE = 65_500
_CLASSIC_TIFF_BYTES = 3_000_000_000  # its offsets end at 4 GB, and compression may add a little
_COLOUR_TIFF: dict[str, object] = {"compression": "deflate", "level": 3, "predictor": "horizontal"}
# Group 4 with white as zero is the one-bit form that printers' software lists.
_FILM_TIFF: dict[str, object] = {"compression": "ccittfax4", "miniswhite": True}


def extent(piece: Piece, film: bool = False) -> tuple[float, ...]:
    """The left, top, right and bottom of the piece or of its films, in the centimetres of `preview`."""
    box = films.box(piece) if film else (0, 0, piece.plan.width, piece.plan.height)
    return tuple(edge / piece.settings.per_cm for edge in box)


def preview(
    piece: Piece, pixels: int = 1024, box: tuple[float | int, ...] | None = None, ink: int | None = None
) -> images.Artwork:
    """A smooth picture of the piece, `pixels` along its longer side, or with `ink` of that film.

    `box` chooses a rectangle: left, top, width and height in centimetres from the corner of the piece and its bleed.
    Whatever lies past the piece is transparent.
    """
    require_range("preview's side", pixels, 1, MAX_PREVIEW)
    piece = piece if ink is None else piece.for_screens()
    whole = 0, 0, int(piece.plan.width), int(piece.plan.height)
    left, top, right, bottom = whole if ink is None else films.box(piece)
    x, y, *sides = (left, top, right - left, bottom - top) if box is None else np.array(box) * piece.settings.per_cm
    if not (np.abs([x, y, *sides]).max() < 1e9 and min(sides) > 0 and max(sides) >= pixels / _MAX_ZOOM):
        raise UserError("That part of the piece is too small or too far away to show; zoom out.")
    size = [max(1, round(side * pixels / max(sides))) for side in sides]
    scale = float(2 * pixels / max(sides))  # two samples each way, but a film has no more than its own pixels
    width, height = (2 * side for side in size)
    if ink is not None and scale > 1:
        scale, width, height = 1.0, *(max(1, round(side)) for side in sides)
    x, y = round(x * scale), round(y * scale)
    view = x, y, x + width, y + height
    if ink is None:
        shown = Image.fromarray(images.interruptible(raster.colours(piece, view, scale).numpy))
        return images.tidied(np.asarray(shown.reduce(2)))
    design = raster.overlap(view, (0, 0, round(whole[2] * scale), round(whole[3] * scale))) or view
    film = films.film(piece, raster.places(piece, design, scale), ink, view, design[:2], scale)
    grey = images.interruptible(film.thumbnail_image(size[0], height=size[1], size="force").numpy)
    return np.dstack([grey.reshape(size[::-1])] * 3)


def _save(image: pyvips.Image, dpi: int, recipe: recipes.Recipe, path: Path) -> None:
    """Saves colours as sRGB with its profile and any transparency, or one band as one-bit film."""
    film, suffix = image.bands == 1, path.suffix.lower()
    per_mm = dpi / lengths.CM_PER_INCH / 10
    cloth = image.copy(xres=per_mm, yres=per_mm, interpretation="b-w" if film else "srgb")
    options = {"bitdepth": 1} if film else {"profile": "srgb"}
    if suffix == ".png":
        cloth.set_type(pyvips.GValue.refstr_type, recipes.PNG_FIELD, recipe.text())
        save = functools.partial(cloth.pngsave_target, compression=3)
    elif suffix in film_files.JPEG:
        cloth.set_type(pyvips.GValue.blob_type, recipes.XMP_FIELD, recipe.xmp())
        cloth.set_type(pyvips.GValue.refstr_type, "resolution-unit", "in")
        save = functools.partial(cloth.jpegsave_target, Q=95, subsample_mode="off", background=255)
    else:
        cloth.set_type(pyvips.GValue.refstr_type, recipes.TIFF_FIELD, recipe.text())
        big = cloth.width * cloth.height * cloth.bands > _CLASSIC_TIFF_BYTES
        packing = _FILM_TIFF if film else _COLOUR_TIFF
        save = functools.partial(cloth.tiffsave_target, resunit="inch", bigtiff=big, **packing)
    try:
        target = pyvips.Target.new_to_file(os.fsencode(path))
        images.interruptible(lambda: save(target, **options), stop=lambda: cloth.set_kill(True))
    except pyvips.Error as error:
        raise UserError(f"Can't write to {path.parent}; check that it has free space and may be written to.") from error


def save(
    piece: Piece, path: tiles.FilePath, separations: bool = False, overwrite: bool = False, ink: int | None = None
) -> list[Path]:
    """Writes the piece as a PNG, TIFF or JPEG, and if asked a film for each ink beside it. Returns the paths.

    With `ink`, it writes only the film of the `ink`th darkest.
    """
    path = tiles.require_suffix(path, ".png", ".tif", ".tiff", *(film_files.JPEG if ink is None else ()))
    files.refuse_existing(path, overwrite)
    for_screens = separations or ink is not None
    piece = piece.for_screens(path.stem) if for_screens else piece
    if max(piece.plan.width, piece.plan.height) > _JPEG_SIDE and path.suffix.lower() in film_files.JPEG:
        raise UserError(f"A JPEG can't be over {_JPEG_SIDE:,} px a side; write a .tif, or lower the size or the dpi.")
    film_names = film_files.paths(path, piece.inks) if separations else []
    named = {path: ink} | {name: index for index, name in enumerate(film_names)}
    outdated = film_files.outdated(path, piece.recipe("repeat", ink=ink), separations)
    with files.replacing(named, overwrite, outdated) as partials:
        # Every film is cut from the same enlargement, so together they cover the cloth with no gap.
        places = raster.places(piece) if for_screens else None
        for name, index in named.items():
            if index is None:
                image = raster.colours(piece, inked=places)
            else:
                image = films.film(piece, places, index, films.box(piece), (0, 0), 1.0)
            _save(image, piece.settings.dpi, piece.recipe("repeat", ink=index), partials[name])
    return list(named)


def write(
    tile: Tile, path: tiles.FilePath, settings: Print, separations: bool = False, overwrite: bool = False
) -> list[Path]:
    """`save` for a piece with no border."""
    return save(Piece(tile, settings), path, separations, overwrite)
