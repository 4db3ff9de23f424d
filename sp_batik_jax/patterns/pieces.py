"""A piece: a cloth whose tiles have recipes, so that it can be flattened for screens and made again."""

import dataclasses
import json
from typing import Any

from sp_batik_jax.patterns import colour, recipes
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.printing import lengths
from sp_batik_jax.printing.cloth import Cloth
from sp_batik_jax.printing.settings import SMALLEST


@dataclasses.dataclass(frozen=True, eq=False)
class Piece(Cloth[Tile]):
    """`Piece(tile, settings, border, corner)` describes what is to be printed, and draws nothing until it is asked."""

    # The recipe to record, when one is being followed.
    recorded: recipes.Recipe | None = None

    def flattened(self) -> "Piece":
        """In flat inks. A tile that is not in them yet is reduced, and such a border gets the tile's."""
        if self.is_flat:
            return self
        tile = self.tile if self.tile.flat else colour.reduce(self.tile)
        border, corner = (
            each and (each if each.flat else colour.matched(each, tile)) for each in (self.border, self.corner)
        )
        return dataclasses.replace(self, tile=tile, border=border, corner=corner)

    def for_screens(self, name: str = "") -> "Piece":
        """As its films and its PDF show it: flat, and under `name` and cleaned, unless its settings say."""
        name = self.settings.name or ("" if self.recorded else name)
        settings = dataclasses.replace(self.settings, name=name, smallest=self.settings.smallest or SMALLEST)
        return (self if settings == self.settings else dataclasses.replace(self, settings=settings)).flattened()

    def recipe(self, action: str, **more: Any) -> recipes.Recipe:
        """That of a file which `action` makes of it."""
        edging = {role: json.loads(tile.recipe.text()) for role, tile in self.given.items() if role != "tile"}
        settings = dataclasses.asdict(self.settings) | {"size": lengths.spelt_out(self.settings.size)}
        return self.recorded or self.tile.recipe.then(action, **settings, **edging, **more)
