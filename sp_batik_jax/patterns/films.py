"""The films that lie beside a tile or a print: their names, and keeping an earlier design's out of a new set."""

import contextlib
import dataclasses
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import palettes, tiles
from sp_batik_jax.patterns.recipes import Recipe
from sp_batik_jax.patterns.settings import SMALLEST

JPEG = (".jpg", ".jpeg")


def _suffix(path: Path) -> str:
    """A JPEG would blur a film."""
    return ".png" if path.suffix.lower() in JPEG else path.suffix


def paths(path: Path, inks: palettes.Inks) -> list[Path]:
    """Names beside `path` that give each film's number and colour, as in tile-1-24160e.png."""
    numbered = enumerate(palettes.hexes(inks), 1)
    return [path.with_name(f"{path.stem}-{number}-{ink[1:]}{_suffix(path)}") for number, ink in numbered]


def _design(recipe: Recipe) -> Recipe:
    """What a film's recipe shares with that of its picture, whether or not that was written with films."""
    *before, last = recipe.steps
    if last["do"] == "repeat":
        last = last | {"ink": None, "name": "", "smallest": last.get("smallest") or SMALLEST}
    return dataclasses.replace(recipe, steps=tuple(before if last["do"] == "separate" else [*before, last]))


def _stale(path: Path, recipe: Recipe) -> Iterator[Path]:
    """The files named as films of `path` that we did write as films, but of another picture than `recipe` makes."""
    named = re.compile(rf"{re.escape(path.stem)}-\d+-[0-9a-f]{{6}}{re.escape(_suffix(path))}")
    for file in sorted(path.parent.glob("*")):
        film = tiles.untouched_recipe(file) if named.fullmatch(file.name) else None
        if film and film.steps[-1].get("ink") is not None and not _design(film).makes_same_as(_design(recipe)):
            yield file


@contextlib.contextmanager
def replacing(path: Path, recipe: Recipe, overwrite: bool) -> Iterator[None]:
    """Surrounds the writing of `path` and any films, and removes older films only once that has succeeded."""
    if not overwrite and (film := next(_stale(path, recipe), None)):
        raise UserError(f"{film} already exists, from another design; choose another --out, or pass --overwrite.")
    yield
    for film in _stale(path, recipe):
        film.unlink()
        print(f"Removed {film}, a film of the design that was replaced", file=sys.stderr)
