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


def paths(path: Path, inks: palettes.Inks) -> list[Path]:
    """Names beside `path` that give each film's number and colour, as in tile-1-24160e.png."""
    return [path.with_stem(f"{path.stem}-{number}-{ink[1:]}") for number, ink in enumerate(palettes.hexes(inks), 1)]


def _stale(path: Path, recipe: Recipe) -> Iterator[Path]:
    """The files named as films of `path` that we did write as films, but of another picture than `recipe` makes."""
    named = re.compile(rf"{re.escape(path.stem)}-\d+-[0-9a-f]{{6}}{re.escape(path.suffix)}")
    for file in sorted(path.parent.glob("*")):
        film = tiles.untouched_recipe(file) if named.fullmatch(file.name) else None
        if film and film.steps[-1].get("ink") is not None:
            *before, last = film.steps
            whole = before if last["do"] == "separate" else [*before, last | {"ink": None}]
            if not dataclasses.replace(film, steps=tuple(whole)).makes_same_as(recipe):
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
