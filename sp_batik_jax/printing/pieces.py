"""A piece of cloth: its tiles and settings, with the plan and the inks that follow from them."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import UInt8

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import fields, palettes
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.patterns import colour, layouts, recipes
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.printing import cleaning, geometry, lengths
from sp_batik_jax.printing.settings import SMALLEST, Print

# In Oklab: how far the cloth's colour may be from the ink that it stands for, and from one beside bare cloth.
_NEAR_GROUND = 0.12
_AS_GROUND = 0.03
_WORTH_SAYING = 5e-5  # of a tile


@functools.lru_cache(maxsize=8)
def _printable(
    tile: Tile, bare: str, smallest: float, layout: str, sides: tuple[float, ...]
) -> tuple[Tile, cleaning.Changes]:
    """Without detail too fine, or the ink that the cloth stands for. Kept, since previews ask again and again."""
    flat, changes = colour.flat_of(tile), cleaning.Changes()
    if smallest:
        flat, changes = cleaning.cleaned(flat, layouts.cells(layout), np.reshape(sides, (2, 2)), smallest)
    inks, places = fields.inks(flat)
    if bare in palettes.hexes(inks):
        table = fields.colour_table(inks, 4)
        table[palettes.hexes(inks).index(bare)] = images.CLEAR
        flat = type(flat)(flat.fields, table[places])
    return dataclasses.replace(tile, fields=flat), changes


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    tile: Tile
    settings: Print
    border: Tile | None = None
    corner: Tile | None = None
    # The recipe to record, when one is being followed.
    recorded: recipes.Recipe | None = None

    @property
    def _given(self) -> dict[str, Tile]:
        return {role: tile for role in ("tile", "border", "corner") if (tile := getattr(self, role))}

    @functools.cached_property
    def plan(self) -> geometry.Plan:
        """For a raster file. It draws nothing, and refuses what can't be made."""
        return geometry.plan(self.settings, {role: tile.cell for role, tile in self._given.items()})

    @functools.cached_property
    def exact_plan(self) -> geometry.Plan:
        """For a vector file."""
        return geometry.plan(self.settings, {role: tile.cell for role, tile in self._given.items()}, exact=True)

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

    @property
    def ground(self) -> UInt8[np.ndarray, "3"] | None:
        return palettes.one(self.settings.ground) if self.settings.ground else None

    def _bare_ink(self) -> str:
        """The ink that the cloth stands for, if any."""
        if self.ground is None:
            return ""
        inks = np.concatenate([fields.inks(colour.flat_of(tile))[0] for tile in self._given.values()])
        distances = np.linalg.norm(palettes.oklab(inks) - palettes.oklab(self.ground[None]), axis=1)
        clear = self.tile.pixels.shape[2] == 4
        if distances.min() <= (_AS_GROUND if clear else _NEAR_GROUND):
            return palettes.hexes(inks)[distances.argmin()]
        if not clear:
            listed = ", ".join(dict.fromkeys(palettes.hexes(inks)))
            raise UserError(f"No ink is near the ground {self.settings.ground!r}; name one of {listed}.")
        return ""

    @functools.cached_property
    def _printed(self) -> dict[str, tuple[Tile, cleaning.Changes]]:
        bare, smallest = self._bare_ink(), lengths.allowance(self.settings.smallest)
        if not bare and not smallest:
            return {role: (tile, cleaning.Changes()) for role, tile in self._given.items()}
        printed = {}
        for role, tile in self._given.items():
            parts = (part for part in self.exact_plan.parts if part.role == role)
            part = min(parts, key=lambda part: round(abs(np.linalg.det(part.matrix))))
            upright = np.linalg.cholesky(part.matrix.T @ part.matrix).T / self.settings.per_cm  # whatever its angle
            printed[role] = _printable(tile, bare, smallest, part.layout, tuple(upright.round(8).ravel().tolist()))
        return printed

    @functools.cached_property
    def tiles(self) -> dict[str, Tile]:
        """The tile of each role, as it prints."""
        return {role: tile for role, (tile, _) in self._printed.items()}

    @property
    def is_flat(self) -> bool:
        return all(tile.flat for tile in self._given.values())

    @functools.cached_property
    def inks(self) -> palettes.Inks:
        """What is printed, from dark to light: one film or plate each. The ground is not among them."""
        found = np.concatenate([fields.inks(colour.flat_of(tile))[0] for tile in self.tiles.values()])
        if not len(found):
            raise UserError("The ground is the tile's only colour, so there is nothing to print; leave out --ground.")
        return palettes.dark_to_light(np.unique(found, axis=0))

    def notes(self) -> Iterator[str]:
        """Sentences on how what is printed differs from what was drawn."""
        smallest, bare = self.settings.smallest, self._bare_ink()
        for role, (_, changes) in self._printed.items():
            if changes.thickened >= _WORTH_SAYING:
                yield f"Lines under {smallest} were thickened, over {changes.thickened:.2%} of the {role}."
            if changes.removed >= _WORTH_SAYING:
                yield f"Specks and fringes under {smallest} were removed, from {changes.removed:.2%} of the {role}."
            if changes.too_fine >= _WORTH_SAYING:
                yield f"Lines under {smallest} had no room to be thickened, in {changes.too_fine:.2%} of the {role}."
        given = (ink for tile in self._given.values() for ink in palettes.hexes(fields.inks(colour.flat_of(tile))[0]))
        for ink in dict.fromkeys(ink for ink in given if ink not in palettes.hexes(self.inks)):
            yield f"{ink} is not printed, since it is {'the ground' if ink == bare else 'only specks and fringes'}."

    def places(self, flat: Flat) -> UInt8[np.ndarray, "_"]:
        """Each field's place among the piece's inks. The place after the last is the bare cloth."""
        return fields.places(flat, self.inks)

    def recipe(self, action: str, **more: Any) -> recipes.Recipe:
        edging = {role: json.loads(tile.recipe.text()) for role, tile in self._given.items() if role != "tile"}
        settings = dataclasses.asdict(self.settings) | {"size": lengths.spelt_out(self.settings.size)}
        return self.recorded or self.tile.recipe.then(action, **settings, **edging, **more)
