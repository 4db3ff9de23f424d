"""Writing a piece as an SVG or a PDF."""

from typing import Any

from sp_batik_jax import files
from sp_batik_jax.patterns import tiles
from sp_batik_jax.patterns.pieces import Piece
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.printing import svg as svgs
from sp_batik_jax.printing.settings import TILE_SIZE, Print


def _svg(piece: Piece) -> str:
    flat = piece.flattened()
    return svgs.encode(flat, flat.recipe("vector").text())


def save(piece: Piece, path: tiles.FilePath, overwrite: bool = False) -> None:
    """Writes the piece as an SVG or a PDF."""
    path = tiles.require_suffix(path, ".svg", ".pdf")
    if path.suffix.lower() == ".svg":
        files.write_new({path: _svg(piece).encode()}, overwrite)
    else:
        from sp_batik_jax.printing import pdf  # which is slow to import

        printed = piece.for_screens(path.stem)
        files.write_new({path: pdf.encode(printed, printed.recipe("vector").xmp())}, overwrite)


def svg(tile: Tile, layout: str = "block", tile_size: str = TILE_SIZE, size: str = "", **settings: Any) -> str:
    """A page of `size`, by default four tiles each way, filled with the pattern. `settings` are more of `Print`'s."""
    return _svg(Piece(tile, Print(size, layout, tile_size=tile_size, **settings)))


def write(
    tile: Tile,
    path: tiles.FilePath,
    layout: str = "block",
    tile_size: str = TILE_SIZE,
    size: str = "",
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """`save` for a piece with no border."""
    save(Piece(tile, Print(size, layout, tile_size=tile_size, **settings)), path, overwrite)
