"""Tiles by reference: a text that says all there is to know to find one, so the server need remember nothing.

It names either a design and the weights that draw it, or a favourite's file and its pixels.
"""

import collections
import functools
import json
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import designs, explore, tiles
from sp_batik_jax.patterns.designs import Model
from sp_batik_jax.patterns.recipes import Recipe
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.runs import sampling
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.studio.favourites import Favourite, Favourites, default_folder

_CACHE_BYTES = 200_000_000
_DAMAGED = "The address names a tile that can't be read; choose another."


class Missing(UserError):
    """A reference to a tile that this studio can't find."""


def _text(**reference: Any) -> str:
    return json.dumps(reference, sort_keys=True, separators=(",", ":"))


def _parsed(reference: str) -> dict[str, Any]:
    try:
        match parsed := json.loads(reference):
            case {"file": str(), "pixels": str()} | {"design": dict(), "step": int(), "weights": str()}:
                if len(parsed) == (2 if "file" in parsed else 3):
                    return parsed
    except (ValueError, RecursionError):
        pass
    raise Missing(_DAMAGED)


def of_design(model: Model, design: designs.Design) -> str:
    """The reference to a design as this model draws it."""
    return _text(design=designs.compact(model, design), step=model.step, weights=model.fingerprint)


def of_favourite(favourite: Favourite) -> str:
    """The reference to a favourite."""
    return _text(file=favourite.path.name, pixels=favourite.pixels)


def of_origin(recipe: Recipe) -> str:
    """The drawn tile that a recipe starts from."""
    model = recipe.model or {}
    return _text(design=recipe.steps[0].get("design"), step=model.get("step"), weights=model.get("fingerprint"))


class Shelf:
    """Finds tiles by reference, and keeps the recent ones."""

    def __init__(self, model: Model, folder: Path | None = None) -> None:
        self.model, self.path = model, model.path or Path()
        self.favourites = Favourites(folder or default_folder(self.path))
        self._other_step = functools.lru_cache(2)(functools.partial(sampling.load, self.path))
        self._recent: collections.OrderedDict[str, Tile] = collections.OrderedDict()
        self._lock = threading.RLock()

    def _model(self, step: Any, weights: Any) -> Model:
        """A run keeps each step that has been drawn from, so a tile stays the same when the run trains on."""
        if weights == self.model.fingerprint:
            return self.model
        path = self.path
        if path.is_dir() and step in Run(path).steps() and self._other_step(step).fingerprint == weights:
            return self._other_step(step)
        raise Missing(
            f"That tile was drawn by other weights (step {step}), which {path.resolve().name} doesn't hold; "
            "start the studio with the model that drew it."
        )

    def favourite(self, reference: str) -> Favourite | None:
        """The file that a reference means, even if it has been renamed or removed. None for a design."""
        if "file" not in (parsed := _parsed(reference)):
            return None
        find = functools.partial(self.favourites.find, parsed["pixels"], parsed["file"])
        if found := find() or find(removed=True):
            return found
        raise Missing(f"{parsed['file']} has changed or is no longer in {self.favourites.folder}; choose another tile.")

    def current(self, reference: str) -> str:
        """The reference, following a favourite that has been renamed or retouched since it was made."""
        try:
            found = self.favourite(reference)
        except Missing:
            name = _parsed(reference)["file"]
            if not (found := next((each for each in self.favourites.all() if each.path.name == name), None)):
                raise
        return of_favourite(found) if found else reference

    def _made(self, references: list[str]) -> dict[str, Tile]:
        """Designs are drawn a batch to a model."""
        made: dict[str, Tile] = {}
        batches: dict[Model, dict[str, designs.Design]] = collections.defaultdict(dict)
        for reference in references:
            if found := self.favourite(reference):
                made[reference] = tiles.read(found.path)
            else:
                parsed = _parsed(reference)
                batches[self._model(parsed["step"], parsed["weights"])][reference] = parsed["design"]
        for model, wanted in batches.items():
            try:
                for design in wanted.values():
                    designs.locate(model, design)
            except (UserError, ValueError, ArithmeticError, RecursionError) as error:
                raise Missing(_DAMAGED) from error
            made |= zip(wanted, explore.draw(model, list(wanted.values())), strict=True)
        return made

    def tiles(self, references: Sequence[str]) -> list[Tile]:
        """In order. Raises `Missing` for a reference that can't be followed."""
        with self._lock:
            self._recent |= self._made([each for each in references if each not in self._recent])
            for each in references:
                self._recent.move_to_end(each)
            found = [self._recent[each] for each in references]
            while sum(tile.pixels.nbytes for tile in [*self._recent.values()][: -len(found) or None]) > _CACHE_BYTES:
                self._recent.popitem(last=False)
            return found

    def tile(self, reference: str) -> Tile:
        """`tiles` for one."""
        return self.tiles([reference])[0]

    def origin(self, reference: str) -> tuple[Model, designs.Design]:
        """The model and the design to explore from."""
        tile = self.tile(reference)
        if tile.design is None or tile.recipe.model is None:
            raise UserError("The model didn't draw that picture as it is; find its nearest tile with `project`.")
        return self._model(tile.recipe.model.get("step"), tile.recipe.model.get("fingerprint")), tile.design
