"""Making a file again from the recipe recorded in it."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.inks import smoothing
from sp_batik_jax.patterns import animation, colour, explore, recipes, repeat, tiles, vector
from sp_batik_jax.patterns.designs import Model
from sp_batik_jax.patterns.pieces import Piece
from sp_batik_jax.patterns.tiles import FilePath, Tile
from sp_batik_jax.printing import lengths
from sp_batik_jax.printing.settings import Print
from sp_batik_jax.symmetry.cell import Cell

_TILE_STEPS = {
    "resize": explore.resize,
    "reduce": colour.reduce,
    "recolour": colour.recolour,
    "separate": colour.separation,
}
_LENGTHS = ("size", "tile_size", "border_width", "bleed", "trap", "smallest")
_OFF_PERIOD = 0.314  # of a pixel


def recipe_of(path: FilePath) -> recipes.Recipe:
    """A file's recipe, or a refusal that says why it has none."""
    path = files.expanded(path)
    if not path.is_file():
        raise UserError(f"There is no file {path}; give one that sp-batik-jax wrote.")
    recipe = recipes.read(path)
    if recipe is None:
        raise UserError(f"{path} has no recipe; give the file as sp-batik-jax wrote it, since editors drop metadata.")
    return recipe


def _find(recorded: str, file: Path, given: FilePath | None) -> Path:
    """The recorded path from here, or from any folder that holds the file, unless the user gave another."""
    if given is not None:
        return files.expanded(given)
    for base in (Path(), *file.resolve().parents):
        if recorded and (place := base / files.expanded(recorded)).exists():
            return place
    raise UserError(
        f"{file} was made from {recorded or 'an unnamed source'!r}, which isn't here; say where with --source."
    )


def _model(recipe: recipes.Recipe, file: Path, source: FilePath | None) -> Model:
    # These are slow to import, and a user's own tile needs neither.
    from sp_batik_jax.runs.folder import Run
    from sp_batik_jax.runs.sampling import STARTER, load

    origin = recipe.model or {}
    path = STARTER if source is None and origin["path"] == STARTER.name else _find(origin["path"], file, source)
    if path.is_dir() and origin["step"] not in Run(path).steps():
        raise UserError(f"{path} no longer holds step {origin['step']!r}; give an export of it with --source.")
    model = load(path, origin["step"] if path.is_dir() else None)
    if model.fingerprint != origin["fingerprint"]:
        raise UserError(f"{path} is not the model that drew {file}; give the run or its export with --source.")
    return model


def _first_tile(recipe: recipes.Recipe, file: Path, source: FilePath | None) -> Tile:
    first = recipe.steps[0]
    if first["do"] == "read":
        path = _find(first["path"], file, source)
        tile = tiles.read(path)
        if images.digest(tile.pixels) != first["pixels"]:  # the first release read transparency as white
            tile = tiles.from_pixels(images.on_ground(tile.pixels, 255))
        if images.digest(tile.pixels) != first["pixels"]:
            raise UserError(f"{path} is not the image that {file} was made from; give that one with --source.")
    else:
        model = _model(recipe, file, source)
        if first["do"] == "sheet":
            require_range("count of tiles", len(first["designs"]), 1, explore.MAX_COUNT)
            drawn = list(explore.draw(model, first["designs"]))
            tile = explore.sheet(model, drawn, first["columns"], "labels" in first)
        else:
            (tile,) = explore.draw(model, [first["design"]])
    cell = Cell.parse(first["cell"]) if "cell" in first else tile.cell
    return dataclasses.replace(tile, cell=cell, recipe=dataclasses.replace(recipe, steps=(first,), pixels=""))


def _settings(step: dict[str, Any]) -> dict[str, Any]:
    return {key: lengths.Recorded(value) if key in _LENGTHS else value for key, value in step.items() if key != "do"}


def _tile(recipe: recipes.Recipe, file: Path, source: FilePath | None) -> Tile:
    tile = _first_tile(recipe, file, source)
    for step in recipe.steps[1:]:
        tile = _TILE_STEPS[step["do"]](tile, **_settings(step))  # type: ignore[operator]
    return tile


def _in_its_own_inks(tile: Tile, recipe: recipes.Recipe, file: Path, source: FilePath | None) -> Tile:
    """Another version may find other inks in a picture. A tile that was reduced last shows which were found then."""
    *before, last = recipe.steps
    if last["do"] != "reduce" or images.digest(tile.pixels) == recipe.pixels or not tiles.untouched_recipe(file):
        return tile
    if not (stored := smoothing.painted(images.decode(file))):
        return tile
    unreduced = _tile(dataclasses.replace(recipe, steps=tuple(before)), file, source)
    return colour.reduce(unreduced, **_settings(last), inks=stored.inks)


def _upgraded(old: Print) -> Print:
    """The first prints were cut at the nearest pixel even if that broke a repeat, and their films were bare."""
    sides = (max(1, round(side / lengths.CM_PER_INCH * old.dpi)) for side in lengths.size(old.size))
    size = "x".join(f"{(side + _OFF_PERIOD) / old.dpi:.9f}in" for side in sides)
    return dataclasses.replace(old, size=lengths.Recorded(size), marks=False, smallest="0")


def _piece(recipe: recipes.Recipe, file: Path, source: FilePath | None) -> Piece:
    *before, last = recipe.steps
    settings, found = _settings(last), {}
    origins = {role: recipes.of(settings.pop(role)) for role in ("border", "corner") if role in settings}
    for role, own in ({"tile": recipes.Recipe(tuple(before), recipe.model)} | origins).items():
        if own is None:
            raise ValueError(f"no {role}")
        try:
            found[role] = _tile(own, file, source)
        except UserError:
            if source is None or not origins:
                raise
            found[role] = _tile(own, file, None)  # the source given is another tile's
    printed = Print(**{key: value for key, value in settings.items() if key != "ink"})
    printed = _upgraded(printed) if last["do"] == "repeat" and "one" not in settings else printed
    return Piece(settings=printed, recorded=recipe, **found)


def _follow(recipe: recipes.Recipe, file: Path, out: Path, source: FilePath | None, overwrite: bool) -> Tile | None:
    """Carries out the steps, and returns the result if it is a tile."""
    last = recipe.steps[-1]
    if last["do"] == "animate":
        animation.write(_model(recipe, file, source), path=out, overwrite=overwrite, **_settings(last))
    elif last["do"] == "vector":
        vector.save(_piece(recipe, file, source), out, overwrite)
    elif last["do"] == "repeat":
        repeat.save(_piece(recipe, file, source), out, overwrite=overwrite, ink=last["ink"])
    else:
        tile = _in_its_own_inks(_tile(recipe, file, source), recipe, file, source)
        colour.write(tile, out, overwrite=overwrite)
        return tile
    return None


def remake(path: FilePath, out: FilePath, source: FilePath | None = None, overwrite: bool = False) -> bool:
    """Makes the file again at `out`, and returns whether it came out the same: a tile's pixels, or else every byte.

    `source` is the run, exported model or image that the recipe starts from, if that has moved.
    """
    path, out = files.expanded(path), files.expanded(out)
    recipe = recipe_of(path)
    before = _checksum(path)
    try:
        tile = _follow(recipe, path, out, source, overwrite)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise UserError(f"The recipe in {path} is damaged ({error!r:.80}); use an untouched copy.") from error
    return images.digest(tile.pixels) == recipe.pixels if tile else _checksum(out) == before


def _checksum(path: Path) -> bytes:
    with path.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()
