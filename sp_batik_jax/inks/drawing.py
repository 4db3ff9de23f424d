"""One repeat as it is drawn: its pixels or its ink fields, its cell, and whether it wraps."""

import dataclasses
import functools

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import resampling
from sp_batik_jax.inks import fitting, palettes
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.symmetry import units
from sp_batik_jax.symmetry.cell import Cell


@dataclasses.dataclass(frozen=True, eq=False)
class Drawing:
    """Where it is transparent, the cloth is bare."""

    pixels: images.Artwork
    cell: Cell  # how the array lies on the page
    # What the pixels were rendered from, if that says more than they do.
    fields: Flat | None = None
    # Whether it is known to run on across its edges, whatever line happens to lie along one.
    wraps: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of its pixels."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @functools.cached_property
    def flat(self) -> Flat | None:
        """What to print, unless it is shaded."""
        return self.fields or fitting.artwork(self.pixels)

    def require_flat(self) -> Flat:
        """`flat`, or a refusal that says how to get one."""
        if self.flat is None:
            raise UserError("The tile is shaded or translucent; flatten it with --colours=N.")
        return self.flat

    @property
    def inks(self) -> palettes.Inks:
        """From dark to light. A shaded drawing has none."""
        return self.flat.inks if self.flat else palettes.NO_INKS

    @property
    def has_flat_pixels(self) -> bool:
        """Whether each pixel is one of its inks, which in antialiased artwork some are not."""
        return bool(self.fields or (self.flat and self.flat.is_painted))

    def is_hexagonal_in(self, layout: str) -> bool:
        """Whether at any square size its first pixel is centred on the cell's corner, as hexagonal groups need."""
        is_opaque_square = self.pixels.shape == (len(self.pixels), len(self.pixels), 3)
        return layout == "block" and (
            self.flat.is_threefold if self.flat else self.cell.is_hexagonal and is_opaque_square
        )

    def at(self, shape: tuple[int, int], layout: str = "block") -> images.Artwork:
        """Its pixels at (height, width), as it is among its neighbours in the layout."""
        if self.flat:
            return self.flat.pixels(shape, units.cells(layout))
        hexagonal = shape[0] == shape[1] and self.is_hexagonal_in(layout)
        return resampling.smooth(self.pixels, shape, units.cells(layout), hexagonal)
