"""A tile with its recipe, and the PNG that holds both."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path

import numpy as np

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import png_chunk
from sp_batik_jax.inks.drawing import Drawing
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.patterns import designs, layouts, recipes
from sp_batik_jax.symmetry import cell as cells
from sp_batik_jax.symmetry import seams, units
from sp_batik_jax.symmetry.cell import Cell

FilePath = str | os.PathLike
MAX_SIDE = 8192


@dataclasses.dataclass(frozen=True, eq=False)
class Tile(Drawing):
    """A drawing that knows how it was made."""

    recipe: recipes.Recipe = dataclasses.field(kw_only=True)

    @property
    def design(self) -> designs.Design | None:
        """What the model was asked to draw, if the tile came from one."""
        return self.recipe.steps[0].get("design")

    def redrawn(self, flat: Flat, shape: tuple[int, int], recipe: recipes.Recipe) -> "Tile":
        """The tile that these fields make in this one's place."""
        return from_flat(flat, shape, recipe, self.cell, self.wraps)

    @functools.cached_property
    def _hairlines(self) -> list[str]:
        """In the pixels that it came with, before any were enlarged."""
        return [] if self.design else seams.hairlines(self.at(self.fields.shape) if self.fields else self.pixels)

    def has_seam(self, layout: str) -> bool:
        """Whether a line that is no part of the design shows between its repeats."""
        runs_on = self.wraps and layout == "block"
        return bool(self._hairlines or (not runs_on and seams.along(self.pixels, units.cells(layout))))

    def seam_warning(self, layout: str) -> str:
        """A sentence on why the layout shows a seam and what to do; "" if it shows none."""
        if self._hairlines:
            edges = " and the ".join(self._hairlines)
            return f"Every join shows a seam: a hairline runs along the {edges} edge. Crop it off, or export again."
        return "" if self.wraps and layout == "block" else layouts.seam_warning(self.pixels, layout, self.cell)

    def png(self) -> bytes:
        """A PNG file's bytes, with the recipe, the cell and any fields in it."""
        stamped = dataclasses.replace(self.recipe, pixels=images.digest(self.pixels))
        chunks = {png_chunk.CHUNK: png_chunk.encode(self.fields)} if self.fields else {}
        cell = {} if self.cell == Cell.upright(*self.shape) else {cells.KEY: self.cell.text()}
        return images.encode_png(self.pixels, {recipes.KEY: stamped.text()} | cell, chunks)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Writes a PNG. A different file of that name is replaced only with `overwrite`."""
        files.write_new({require_suffix(path, ".png"): self.png()}, overwrite)

    _repr_png_ = png  # shows the tile in a notebook


def require_suffix(path: FilePath, *suffixes: str) -> Path:
    """The path to write to, or a refusal if it is a folder or has none of these suffixes."""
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
    recipe = recipes.Recipe(()).then("read", path=name, pixels=images.digest(pixels), **recorded)
    return Tile(pixels, cell or Cell.upright(*pixels.shape[:2]), recipe=recipe)


def from_flat(
    flat: Flat, shape: tuple[int, int], recipe: recipes.Recipe, cell: Cell = cells.SQUARE, wraps: bool = False
) -> Tile:
    """The tile that some fields make at (height, width)."""
    return Tile(images.tidied(flat.pixels(shape)), cell, None if flat.is_painted else flat, wraps, recipe=recipe)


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
        is_models_own = bool(stored and recipe.model) and all(step["do"] != "reduce" for step in recipe.steps)
        return Tile(plain.pixels, plain.cell, stored, is_models_own, recipe=recipe.without_folders())
    return plain


def untouched_recipe(path: Path) -> recipes.Recipe | None:
    """The recipe of a file that we wrote, unless its pixels are known to have been edited since."""
    with contextlib.suppress(UserError):
        recipe = recipes.read(path) if path.is_file() else None
        if recipe and (not recipe.pixels or recipe.pixels == images.digest(images.decode(path))):
            return recipe
    return None
