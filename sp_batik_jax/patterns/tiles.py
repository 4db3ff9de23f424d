"""A tile: its pixels, their recipe, its cell and any fields. Where it is transparent, the cloth is bare."""

import contextlib
import dataclasses
import functools
import hashlib
import os
from pathlib import Path

import numpy as np

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import resampling
from sp_batik_jax.inks import fields, fitting, png_chunk
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.patterns import designs, layouts, recipes
from sp_batik_jax.symmetry import cell as cells
from sp_batik_jax.symmetry import detection, seams
from sp_batik_jax.symmetry.cell import Cell

FilePath = str | os.PathLike
MAX_SIDE = 8192
_UPRIGHT = Cell()


def digest(pixels: images.Artwork) -> str:
    hashed = hashlib.sha256(repr(pixels.shape).encode())
    hashed.update(np.ascontiguousarray(pixels).data)
    return hashed.hexdigest()[:16]


@dataclasses.dataclass(frozen=True, eq=False)
class Tile:
    pixels: images.Artwork
    recipe: recipes.Recipe
    # What the pixels were rendered from, if that says more than they do.
    fields: Flat | None = None
    # How the array lies on the page. Left out, it is the upright rectangle of the pixels.
    cell: Cell = _UPRIGHT

    def __post_init__(self) -> None:
        if self.cell is _UPRIGHT:
            object.__setattr__(self, "cell", Cell.upright(*self.shape))

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def design(self) -> designs.Design | None:
        """What the model was asked to draw, if the tile came from one."""
        return self.recipe.steps[0].get("design")

    @functools.cached_property
    def flat(self) -> Flat | None:
        """What to print, unless the tile is shaded."""
        return self.fields or fitting.artwork(self.pixels)

    @property
    def has_flat_pixels(self) -> bool:
        """Whether each pixel is one of its inks, which in antialiased artwork some are not."""
        return bool(self.fields) or isinstance(self.flat, fields.Painted)

    @functools.cached_property
    def _is_threefold(self) -> bool:
        return (
            detection.is_threefold(self.flat.fields) if self.flat else resampling.is_hexagonal(self.pixels, self.cell)
        )

    def is_hexagonal_in(self, layout: str) -> bool:
        """Whether at any square size its first pixel is centred on the cell's corner, as hexagonal groups need."""
        return layout == "block" and self._is_threefold

    def at(self, shape: tuple[int, int], layout: str = "block") -> images.Artwork:
        """The tile at (height, width), as it is among its neighbours in the layout."""
        if self.flat:
            return self.flat.pixels(shape, layouts.cells(layout))
        return resampling.smooth(self.pixels, layout, shape, self.cell)

    @functools.cached_property
    def _hairlines(self) -> list[str]:
        """In the pixels that it came with, before any were enlarged."""
        return (
            []
            if self.design
            else seams.hairlines(self.at(self.fields.fields.shape[:2]) if self.fields else self.pixels)
        )

    def has_seam(self, layout: str) -> bool:
        """An ink model's own fields wrap round, whatever line happens to lie along the tile's edge."""
        wraps = self.fields and self.design and all(step["do"] != "reduce" for step in self.recipe.steps)
        return bool(self._hairlines or (not (wraps and layout == "block") and layouts.seams(self.pixels, layout)))

    def seam_warning(self, layout: str) -> str:
        """A sentence on why the layout shows a seam and what to do; "" if it shows none."""
        if self._hairlines:
            edges = " and the ".join(self._hairlines)
            return f"Every join shows a seam: a hairline runs along the {edges} edge. Crop it off, or export again."
        return layouts.seam_warning(self.pixels, layout, self.cell) if self.has_seam(layout) else ""

    def png(self) -> bytes:
        stamped = dataclasses.replace(self.recipe, pixels=digest(self.pixels))
        chunks = {png_chunk.CHUNK: png_chunk.encode(self.fields)} if self.fields else {}
        cell = {} if self.cell == Cell.upright(*self.shape) else {cells.KEY: self.cell.text()}
        return images.encode_png(self.pixels, {recipes.KEY: stamped.text()} | cell, chunks)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        files.write_new({require_suffix(path, ".png"): self.png()}, overwrite)

    _repr_png_ = png  # shows the tile in a notebook


def require_suffix(path: FilePath, *suffixes: str) -> Path:
    path = files.expanded(path)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise UserError(f"Can't write {path}; give a file name that ends in {' or '.join(suffixes)}.")
    return path


def _require_size(name: str, height: int, width: int) -> None:
    if not 2 <= min(height, width) <= max(height, width) <= MAX_SIDE:
        raise UserError(f"{name} is {width}×{height} px; give one repeat, from 2 to {MAX_SIDE:,} px a side.")


def from_pixels(pixels: images.Artwork, name: str = "", cell: Cell | None = None) -> Tile:
    """A tile that no model drew. Its recipe can only name it."""
    _require_size(name or "The tile", *pixels.shape[:2])
    pixels = images.tidied(pixels)
    if pixels.shape[2] == 4 and not pixels[..., 3].any():
        raise UserError(f"{name or 'The tile'} is wholly transparent; export it again with its motif showing.")
    recorded = {"cell": cell.text()} if cell else {}
    recipe = recipes.Recipe(()).then("read", path=name, pixels=digest(pixels), **recorded)
    return Tile(pixels, recipe, None, cell or _UPRIGHT)


def from_flat(flat: Flat, shape: tuple[int, int], recipe: recipes.Recipe, cell: Cell = _UPRIGHT) -> Tile:
    return Tile(images.tidied(flat.pixels(shape)), recipe, None if isinstance(flat, fields.Painted) else flat, cell)


def read(path: FilePath) -> Tile:
    """Any image as a tile. It keeps its recipe and fields unless it has been edited, which they know nothing of."""
    path = files.expanded(path)
    with images.opened(path) as header:
        _require_size(str(path), header.height, header.width)
    plain = from_pixels(images.decode(path), recipes.portable(path), images.cell_of(path))
    recipe = recipes.read(path)
    if recipe and recipe.pixels == plain.recipe.steps[0]["pixels"]:
        stored = png_chunk.read(path)
        if stored and not np.array_equal(images.tidied(stored.pixels(plain.shape)), plain.pixels):
            return plain
        return Tile(plain.pixels, recipe.without_folders(), stored, plain.cell)
    return plain


def untouched_recipe(path: Path) -> recipes.Recipe | None:
    """The recipe of a file that we wrote, unless its pixels are known to have been edited since."""
    with contextlib.suppress(UserError):
        recipe = recipes.read(path) if path.is_file() else None
        if recipe and (not recipe.pixels or recipe.pixels == digest(images.decode(path))):
            return recipe
    return None
