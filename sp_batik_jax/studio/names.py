"""What a tile is called, on the page and in files. No two pictures share a name."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import designs
from sp_batik_jax.patterns.designs import Model
from sp_batik_jax.patterns.recipes import Recipe

_LONGEST = 56
_OWN_COLOURS = "colourway"
# What the studio adds to a favourite's file name. The first release added 16 digits.
_ADDED = re.compile(rf"(-({'|'.join(palettes.PALETTES)}|{_OWN_COLOURS}))?-[0-9a-f]{{4,16}}( \(\d+\))*$")


class Name(NamedTuple):
    """For the page, and for files."""

    title: str
    stem: str


def _described(design: Any) -> str:
    match design:
        case {"seed": int(number), "truncation": float(variety)}:
            return f"seed {number}" + (f" at {variety:g}" if variety != 1 else "")
        case {"vary": parent, "number": int(number), "strength": float(distance)}:
            return f"{_part(parent)}, variation {number}" + (
                f" at {distance:g}" if distance != designs.STRENGTH else ""
            )
        case {"blend": [start, end], "amount": float(amount)}:
            return f"{_part(start)} to {_part(end)}, {amount:.0%}"
    return designs.name(design).replace("-", " ")  # tile 3fa2c1d0


def _part(design: Any) -> str:
    return f"({_described(design)})" if "blend" in design else _described(design)


def _title(design: designs.Design) -> str:
    text = _described(design)
    text = text if len(text) <= _LONGEST else _described({"long": design})
    return re.sub("[a-z]", lambda letter: letter[0].upper(), text, count=1)


def colourway_of(recipe: Recipe) -> str:
    """A palette's name, a word for any other colours, or "" for a tile in those that it came in."""
    steps = [step for step in recipe.steps if step["do"] in ("reduce", "recolour")]
    named = {",".join(palettes.hexes(palettes.parse(name))): name for name in palettes.PALETTES}
    return named.get(str(steps[-1].get("palette")), _OWN_COLOURS) if steps else ""


def of(origin: Recipe, path: Path | None, model: Model, coloured: Recipe, pixels: str) -> Name:
    """`origin` is the tile's recipe as it was drawn or read from `path`, and `coloured` that of the `pixels` shown."""
    design, colourway, code = origin.steps[0].get("design"), colourway_of(coloured), pixels[:4]
    drawn = designs.name(design) if design else ""
    title = stem = drawn if path is None else _ADDED.sub("", path.stem) if design or colourway_of(origin) else path.stem
    if design and stem == drawn:
        title, weights = _title(design), origin.model or {}
        if weights.get("fingerprint") != model.fingerprint:
            title += f" · step {weights.get('step')}"
    if colourway:
        return Name(f"{title} · {colourway.capitalize()} {code}", f"{stem}-{colourway}-{code}")
    return Name(title, f"{stem}-{code}" if design or _ADDED.search(stem) else stem)
