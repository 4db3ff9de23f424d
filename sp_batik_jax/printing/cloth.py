"""A piece of cloth: its tiles and settings, with the plan and the inks that follow from them."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Generic, TypeVar

import numpy as np
from jaxtyping import UInt8

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.inks.drawing import Drawing
from sp_batik_jax.inks.flat import colour_table
from sp_batik_jax.printing import cleaning, geometry, lengths
from sp_batik_jax.printing.settings import Print
from sp_batik_jax.symmetry import units

Repeat = TypeVar("Repeat", bound=Drawing)

# In Oklab: how far the cloth's colour may be from the ink that it stands for, and from one beside bare cloth.
_NEAR_GROUND = 0.12
_AS_GROUND = 0.03
_WORTH_SAYING = 5e-5  # of a tile


@functools.lru_cache(maxsize=8)
def _printable(
    tile: Drawing, bare: str, smallest: float, layout: str, sides: tuple[float, ...]
) -> tuple[Drawing, cleaning.Changes]:
    """Without detail too fine, or the ink that the cloth stands for. Kept, since previews ask again and again."""
    flat, changes = tile.require_flat(), cleaning.Changes()
    if smallest:
        flat, changes = cleaning.cleaned(flat, units.cells(layout), np.reshape(sides, (2, 2)), smallest)
    if bare in palettes.hexes(flat.inks):
        table = colour_table(flat.inks, 4)
        table[palettes.hexes(flat.inks).index(bare)] = images.CLEAR
        flat = dataclasses.replace(flat, palette=table[flat.places()])
    return dataclasses.replace(tile, fields=flat), changes


@dataclasses.dataclass(frozen=True, eq=False)
class Cloth(Generic[Repeat]):
    """Each drawing has a role: "tile", "border" or "corner"."""

    tile: Repeat
    settings: Print
    border: Repeat | None = None
    corner: Repeat | None = None

    @property
    def given(self) -> dict[str, Repeat]:
        """The drawing of each role, as it was given."""
        return {role: tile for role in ("tile", "border", "corner") if (tile := getattr(self, role))}

    @functools.cached_property
    def plan(self) -> geometry.Plan:
        """For a raster file. It draws nothing, and refuses what can't be made."""
        return geometry.plan(self.settings, {role: tile.cell for role, tile in self.given.items()})

    @functools.cached_property
    def exact_plan(self) -> geometry.Plan:
        """For a vector file."""
        return geometry.plan(self.settings, {role: tile.cell for role, tile in self.given.items()}, exact=True)

    @property
    def ground(self) -> UInt8[np.ndarray, "3"] | None:
        """The colour of the unprinted cloth, if it is named."""
        return palettes.one(self.settings.ground) if self.settings.ground else None

    def _bare_ink(self) -> str:
        """The ink that the cloth stands for, if any."""
        if self.ground is None:
            return ""
        inks = np.concatenate([tile.require_flat().inks for tile in self.given.values()])
        distances = np.linalg.norm(palettes.oklab(inks) - palettes.oklab(self.ground[None]), axis=1)
        clear = self.tile.pixels.shape[2] == 4
        if distances.min() <= (_AS_GROUND if clear else _NEAR_GROUND):
            return palettes.hexes(inks)[distances.argmin()]
        if not clear:
            listed = ", ".join(dict.fromkeys(palettes.hexes(inks)))
            raise UserError(f"No ink is near the ground {self.settings.ground!r}; name one of {listed}.")
        return ""

    @functools.cached_property
    def _printed(self) -> dict[str, tuple[Drawing, cleaning.Changes]]:
        bare, smallest = self._bare_ink(), lengths.allowance(self.settings.smallest)
        if not bare and not smallest:
            return {role: (tile, cleaning.Changes()) for role, tile in self.given.items()}
        printed = {}
        for role, tile in self.given.items():
            parts = (part for part in self.exact_plan.parts if part.role == role)
            part = min(parts, key=lambda part: round(abs(np.linalg.det(part.matrix))))
            upright = np.linalg.cholesky(part.matrix.T @ part.matrix).T / self.settings.per_cm  # whatever its angle
            printed[role] = _printable(tile, bare, smallest, part.layout, tuple(upright.round(8).ravel().tolist()))
        return printed

    @functools.cached_property
    def tiles(self) -> dict[str, Drawing]:
        """The tile of each role, as it prints."""
        return {role: tile for role, (tile, _) in self._printed.items()}

    @property
    def is_flat(self) -> bool:
        """Whether every drawing is in flat inks, as films and vector files need."""
        return all(tile.flat for tile in self.given.values())

    @functools.cached_property
    def inks(self) -> palettes.Inks:
        """What is printed, from dark to light: one film or plate each. The ground is not among them."""
        found = np.concatenate([tile.require_flat().inks for tile in self.tiles.values()])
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
        given = (ink for tile in self.given.values() for ink in palettes.hexes(tile.require_flat().inks))
        for ink in dict.fromkeys(ink for ink in given if ink not in palettes.hexes(self.inks)):
            yield f"{ink} is not printed, since it is {'the ground' if ink == bare else 'only specks and fringes'}."
