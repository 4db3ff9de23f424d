"""The tiles in each of the gallery's views, and what the page is told about the chosen one."""

import dataclasses
import functools
from typing import Any

from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import designs, explore
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.printing import lengths
from sp_batik_jax.studio import colourways, names
from sp_batik_jax.studio.shelf import Missing, Shelf, of_design, of_favourite, of_origin
from sp_batik_jax.studio.work import Work
from sp_batik_jax.symmetry import units

PAGE = 16


def _as_drawn(shelf: Shelf, reference: str) -> str:
    """The current reference to a tile that a view starts from, unless its file has since been retouched."""
    shelf.favourite(reference)
    return shelf.current(reference)


def _references(shelf: Shelf, work: Work) -> list[str]:
    """A view that starts from a tile shows that very tile, and not its design drawn again."""
    if work.view == "seeds":
        first, truncation = work.whole("first"), work.number("variety")
        return [of_design(shelf.model, designs.seed(number, truncation)) for number in range(first, first + PAGE)]
    if work.view == "variations" and work.parent:
        model, design = shelf.origin(parent := _as_drawn(shelf, work.parent))
        others = explore.variations(design, PAGE - 1, work.number("distance"), work.whole("variation"))[1:]
        return [parent, *(of_design(model, each) for each in others)]
    if work.view == "blends" and work.start:
        start, end = _as_drawn(shelf, work.start), _as_drawn(shelf, work.end)
        (model, design), (other, last) = shelf.origin(start), shelf.origin(end)
        if model.fingerprint != other.fingerprint:
            raise UserError(f"Steps {model.step} and {other.step} drew those tiles; blend two that one step drew.")
        return [start, *(of_design(model, each) for each in explore.blends(design, last, PAGE)[1:-1]), end]
    return []


def name(shelf: Shelf, reference: str, colourway: colourways.Colourway | None = None) -> names.Name:
    """What a tile is called, in its own colours or in a colourway."""
    tile, found = shelf.tile(reference), shelf.favourite(reference)
    shown = (colourway.tile.recipe, colourway.pixels) if colourway else (tile.recipe, found.pixels if found else "")
    return names.of(tile.recipe, found and found.path, shelf.model, *shown)


def favourites(shelf: Shelf) -> list[dict[str, Any]]:
    """A card for each, newest first."""
    return [
        {
            "tile": of_favourite(each),
            "title": names.of(each.recipe, each.path, shelf.model, each.recipe, each.pixels).title,
            "pixels": each.pixels,
            "kept": True,
        }
        for each in shelf.favourites.all()
    ]


def _cards(shelf: Shelf, work: Work) -> list[dict[str, Any]]:
    references, origins = _references(shelf, work), {of_origin(each.recipe) for each in shelf.favourites.all()}
    return [
        {"tile": each, "title": name(shelf, each).title, "kept": of_origin(tile.recipe) in origins}
        for each, tile in zip(references, shelf.tiles(references), strict=True)
    ]


@functools.lru_cache(maxsize=8)
def _seamed(tile: Tile) -> list[str]:
    return [layout for layout in units.suited(tile.cell) if tile.has_seam(layout)]


@functools.lru_cache(maxsize=8)
def _warning(tile: Tile, layout: str) -> str:
    return tile.seam_warning(layout) if layout in _seamed(tile) else ""


def _why_unexplorable(shelf: Shelf, reference: str) -> str:
    try:
        shelf.origin(reference)
    except UserError as error:
        return str(error)
    return ""


def _chosen(shelf: Shelf, work: Work) -> dict[str, Any]:
    tile = shelf.tile(work.tile)
    colourway = colourways.of(tile, work)
    shown = colourway.tile
    return {
        "title": name(shelf, work.tile, colourway).title,
        "pixels": colourway.pixels,
        "kept": shelf.favourites.find(colourway.pixels) is not None,
        "savedIn": names.colourway_of(tile.recipe),
        "ownInks": len(tile.inks),
        "colours": colourway.colours,
        "inks": colourway.inks,
        "typed": colourway.typed,
        "places": colourway.places,
        "unexplorable": _why_unexplorable(shelf, work.tile),
        "inkCount": len(shown.inks),
        "tileCm": lengths.length(work.tile_size),
        "degrees": work.repeat().angle,
        "layouts": units.suited(tile.cell),
        "seams": _seamed(shown),
        "warning": _warning(shown, work.layout),
    }


def show(shelf: Shelf, work: Work) -> dict[str, Any]:
    """All that the page shows in words. The work comes back too, changed where its tile called for that."""
    kept, notice = favourites(shelf), ""
    try:
        cards = kept if work.view == "favourites" else _cards(shelf, work)
    except Missing as error:  # a view whose first tile has gone would fail at every later change
        work = dataclasses.replace(work, view="seeds", parent="", start="", end="")
        cards, notice = _cards(shelf, work), str(error)
    first = cards[0]["tile"] if cards else of_design(shelf.model, designs.seed(0))
    places = {f"@{place}": card["tile"] for place, card in enumerate(cards)}
    try:
        tile = shelf.tile(reference := shelf.current(places.get(work.tile, work.tile)))
    except Missing as error:
        tile, notice = shelf.tile(reference := first), str(error)
    work = dataclasses.replace(work, tile=reference).suited_to(tile)
    return {
        "work": dataclasses.asdict(work),
        "model": {"name": shelf.path.resolve().name, "step": shelf.model.step, "group": shelf.model.group},
        "cards": cards,
        "chosen": _chosen(shelf, work),
        "favourites": kept,
        "unreadable": shelf.favourites.unreadable(),
        "notice": notice,
    }
