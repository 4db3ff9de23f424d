"""Pictures for the page: a window on the endless cloth, and a tile for the gallery."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import explore, repeat
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.studio.work import Work
from sp_batik_jax.symmetry.cell import SQUARE

# Larger than the page can pan across, at a dpi that suits any tile from a bead to a bedspread.
_ENDLESS = {"size": "15mx15m", "dpi": 150}
_THUMBNAIL = 320
_MOST_TILES = 8  # across a thumbnail


class Window(NamedTuple):
    """The part of a cloth, film or page that is in view."""

    pixels: int  # along its longer side
    box: tuple[float, ...]  # left, top, width and height, in centimetres

    @classmethod
    def of(cls, given: Mapping[str, str]) -> "Window":
        """From a request's arguments."""
        try:
            return cls(int(given["pixels"]), tuple(float(given[name]) for name in ("left", "top", "width", "height")))
        except ValueError:
            raise UserError("The page doesn't match this studio; reload it.") from None


def cloth(tile: Tile, work: Work, window: Window) -> images.Artwork:
    """A window on the tile's endless repeat."""
    return repeat.preview(repeat.Piece(tile, work.repeat(**_ENDLESS)), *window)


def thumbnail(tile: Tile) -> images.Artwork:
    """A tile that isn't square is shown among its neighbours, as it lies on the cloth."""
    if tile.cell == SQUARE and max(tile.shape) <= explore.INK_SIDE:
        return tile.pixels
    tiles = 1 if tile.cell == SQUARE else min(1.5 * max(1, math.hypot(*tile.cell.down)), _MOST_TILES)
    settings = repeat.Print(f"{tiles:.2f}x{tiles:.2f}cm", tile_size="1cm", dpi=2400, centre=True)
    return repeat.preview(repeat.Piece(tile, settings), _THUMBNAIL)
