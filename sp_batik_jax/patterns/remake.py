"""Making a file again from the recipe recorded in it."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.patterns import animation, colour, explore, lengths, recipes, repeat, tiles, vector
from sp_batik_jax.patterns.tiles import FilePath, Tile
from sp_batik_jax.symmetry.cell import Cell

_TILE_STEPS = {
    "resize": explore.resize,
    "reduce": colour.reduce,
    "recolour": colour.recolour,
    "separate": colour.separation,
}


def recipe_of(path: FilePath) -> recipes.Recipe:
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


def _model(recipe: recipes.Recipe, file: Path, source: FilePath | None) -> Any:
    # These are slow to import, and a user's own tile needs neither.
    from sp_batik_jax.runs import Run
    from sp_batik_jax.sampling import STARTER, load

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
        if tiles.digest(tile.pixels) != first["pixels"]:  # the first release read transparency as white
            tile = tiles.from_pixels(images.on_ground(tile.pixels, 255))
        if tiles.digest(tile.pixels) != first["pixels"]:
            raise UserError(f"{path} is not the image that {file} was made from; give that one with --source.")
    else:
        model = _model(recipe, file, source)
        if first["do"] == "sheet":
            require_range("count of tiles", len(first["designs"]), 1, explore.MAX_COUNT)
            tile = explore.sheet(model, list(explore.draw(model, first["designs"])), first["columns"])
        else:
            (tile,) = explore.draw(model, [first["design"]])
    cell = Cell.parse(first["cell"]) if "cell" in first else tile.cell
    return Tile(tile.pixels, dataclasses.replace(recipe, steps=(first,), pixels=""), tile.fields, cell)


def _follow(recipe: recipes.Recipe, file: Path, out: Path, source: FilePath | None, overwrite: bool) -> Tile | None:
    """Carries out the steps, and returns the result if it is a tile."""
    steps = [(step["do"], {key: value for key, value in step.items() if key != "do"}) for step in recipe.steps]
    for _, settings in steps:
        settings |= {key: lengths.Recorded(settings[key]) for key in ("size", "tile_size") if key in settings}
    if steps[0][0] == "animate":
        animation.write(_model(recipe, file, source), path=out, overwrite=overwrite, **steps[0][1])
        return None
    tile = _first_tile(recipe, file, source)
    for action, settings in steps[1:]:
        if action == "vector":
            vector.write(tile, out, overwrite=overwrite, **settings)
            return None
        if action == "repeat":
            ink = settings.pop("ink")
            repeat.write(tile, out, repeat.Print(**settings), overwrite=overwrite, ink=ink)
            return None
        tile = _TILE_STEPS[action](tile, **settings)  # type: ignore[operator]
    colour.write(tile, out, overwrite=overwrite)
    return tile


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
    return tiles.digest(tile.pixels) == recipe.pixels if tile else _checksum(out) == before


def _checksum(path: Path) -> bytes:
    with path.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()
