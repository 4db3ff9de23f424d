"""The film files beside a tile or a print: their names, and keeping an earlier design's out of a new set."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import recipes, tiles
from sp_batik_jax.patterns.recipes import Recipe
from sp_batik_jax.printing.settings import SMALLEST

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


def _belongs(film: Recipe, picture: Recipe | None) -> bool:
    return picture is not None and _design(film).makes_same_as(_design(picture))


def outdated(path: Path, recipe: Recipe, with_films: bool) -> Iterator[Path]:
    """The files named as films of `path` that we did write as films, but of another picture than `recipe` makes.

    A PNG and a JPEG of one name give their films the same names, so those of the other are not among them.
    """
    named = re.compile(rf"{re.escape(path.stem)}-\d+-[0-9a-f]{{6}}{re.escape(_suffix(path))}")
    beside = sorted(path.parent.glob("*"))
    namesakes = [each for each in beside if each.stem == path.stem and each != path and _suffix(each) == _suffix(path)]
    for file in beside:
        film = tiles.untouched_recipe(file) if named.fullmatch(file.name) else None
        if film is None or film.steps[-1].get("ink") is None or _belongs(film, recipe):
            continue
        owners = [each for each in namesakes if _belongs(film, recipes.read(each))]
        if not owners:
            yield file
        elif with_films:
            raise UserError(f"{file} is a film of {owners[0]}, and these would mix with it; choose another --out.")
