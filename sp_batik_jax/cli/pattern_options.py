"""Arguments that the commands for exploring and printing share."""

import argparse
import dataclasses
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sp_batik_jax.cli import options
from sp_batik_jax.errors import UserError

if TYPE_CHECKING:
    from sp_batik_jax.patterns.pieces import Piece
    from sp_batik_jax.patterns.tiles import Tile
    from sp_batik_jax.runs.sampling import Model
else:  # `--help` imports none of them
    Model = Piece = Tile = Any

SEED_HELP = "a seed, or a PNG that this model drew"
PALETTE_HELP = (
    "sogan, indigo, lasem, pesisir, delft, terracotta, forest, rose, ink, a list such as navy,c8553d,ivory, "
    "or the colours of a .gpl or .ase file, a file of hex values or a picture"
)


def add_pixels(parser: argparse.ArgumentParser) -> None:
    """`--pixels`, the side of the tiles that are written."""
    parser.add_argument(
        "--pixels",
        type=int,
        metavar="N",
        help="a tile's side (default: 512 for an ink model, or else the model's size)",
    )


def add_drawing(parser: argparse.ArgumentParser, out: str = "out", what: str = "a folder") -> None:
    """The model, how it draws and where to write."""
    options.add_model(parser)
    parser.add_argument(
        "--truncation", type=float, default=1.0, help="below 1, seeds give more typical, less varied tiles (default: 1)"
    )
    add_pixels(parser)
    parser.add_argument("--out", type=Path, default=Path(out), help=f"{what} (default: {out})")
    options.add_overwrite(parser)


def add_tile(parser: argparse.ArgumentParser, out_help: str) -> None:
    """The tile to work on, its colours and where to write."""
    parser.add_argument("tile", metavar="TILE", type=Path, help="an image of one repeat")
    parser.add_argument("--out", type=Path, required=True, help=out_help)
    options.add_overwrite(parser)
    colours = parser.add_argument_group("colour")
    colours.add_argument("--colours", "--colors", type=int, metavar="N", help="reduce to N flat colours")
    colours.add_argument(
        "--palette",
        action="append",
        default=[],
        help=f"recolour with {PALETTE_HELP}",
    )
    colours.add_argument(
        "--in-order", action="store_true", help="give the palette's first colour to the darkest areas, and so on"
    )
    colours.add_argument("--symmetry", default="", metavar="GROUP", help="impose a group such as p4m while reducing")


def add_layout(parser: argparse.ArgumentParser) -> None:
    """How tiles lie on the cloth."""
    parser.add_argument("--layout", default="block", help="block, half-drop, brick or mirror (default: block)")
    parser.add_argument("--tile-size", default="10cm", metavar="LENGTH", help="one tile's width (default: 10cm)")
    parser.add_argument("--angle", type=float, default=0, metavar="DEGREES", help="turn the pattern anticlockwise")


def add_piece(parser: argparse.ArgumentParser, size_help: str) -> None:
    """All that `load_piece` reads but for the tile and its colours."""
    parser.add_argument("--size", default="", help=size_help)
    parser.add_argument("--one", action="store_true", help="exactly one repeat, in place of a size")
    add_layout(parser)
    scarf = parser.add_argument_group("a centred piece")
    scarf.add_argument("--centre", "--center", action="store_true", help="put a tile's middle in the piece's")
    scarf.add_argument("--border", type=Path, metavar="TILE", help="repeat this along each side, its top outward")
    scarf.add_argument("--border-width", default="", metavar="LENGTH", help="(default: the tile size)")
    scarf.add_argument("--corner", type=Path, metavar="TILE", help="the top left corner (default: mitred)")
    scarf.add_argument("--bleed", default="", metavar="LENGTH", help="carry the design this far past each edge")
    screens = parser.add_argument_group("screen printing")
    screens.add_argument("--ground", default="", metavar="COLOUR", help="the cloth's colour, which is not printed")
    screens.add_argument("--trap", default="", metavar="LENGTH", help="spread lighter inks under darker, such as 0.2mm")
    screens.add_argument(
        "--smallest",
        default="",
        metavar="LENGTH",
        help="thicken finer lines, and remove finer specks (default: 0.5mm for films and PDFs)",
    )


def load_model(args: argparse.Namespace) -> Model:
    """The model, after saying which step it is: unasked, that is the best-scored one, which may be long past."""
    from sp_batik_jax.runs.folder import Run
    from sp_batik_jax.runs.sampling import load

    model = load(args.model, args.step)
    said = f"Drawing from step {model.step} of {args.model}"
    if args.model.is_dir() and (run := Run(args.model)).best_step() == model.step < run.steps()[-1]:
        said += f", which has the best score; --step=latest draws from step {run.steps()[-1]}"
    print(said, file=sys.stderr)
    return model


def palette_of(text: str, colours: int | None) -> str:
    """The text itself, or the colours in the file that it names. No colour has a dot or a slash in it."""
    from sp_batik_jax.patterns import swatches

    return swatches.read(text, colours) if re.search(r"[./\\]", text) else text


def load_tile(args: argparse.Namespace, keep_size: bool = False) -> Tile:
    """The tile, in the colours asked for."""
    from sp_batik_jax.patterns import colour, tiles

    if len(args.palette) > 1:
        raise UserError("A file has one colourway; give --palette once, or compare several with `sheet`.")
    palette = palette_of("".join(args.palette), args.colours)
    return colour.apply(tiles.read(args.tile), args.colours, palette, args.in_order, args.symmetry, keep_size)


def load_piece(args: argparse.Namespace) -> Piece:
    """The piece to print. When colours are asked for, its border and corner take the tile's."""
    from sp_batik_jax.patterns import colour, repeat, tiles

    asked = {field.name: getattr(args, field.name) for field in dataclasses.fields(repeat.Print) if field.name in args}
    settings, tile = repeat.Print(**asked), load_tile(args)
    edging = [path and tiles.read(path) for path in (args.border, args.corner)]
    if args.colours or any(args.palette):
        edging = [each and colour.matched(each, tile) for each in edging]
    return repeat.Piece(tile, settings, edging[0], edging[1])


def designs_of(model: Model, text: str, truncation: float) -> list[dict[str, Any]]:
    """The designs of a list of seeds, or the one recorded in a file."""
    from sp_batik_jax.patterns import designs, remake

    if not Path(text).suffix:
        return [designs.seed(number, truncation) for number in options.seeds(text)]
    recipe = remake.recipe_of(text)
    if recipe.model is None or "design" not in recipe.steps[0]:
        raise UserError(f"{text} is not one tile that a model drew; find the nearest one with `project`.")
    if recipe.model.get("fingerprint") != model.fingerprint:
        origin = f"{recipe.model.get('path')!r} at step {recipe.model.get('step')!r}"
        raise UserError(f"{text} was drawn by another model, {origin}; use that run and --step, or `project` it.")
    return [recipe.steps[0]["design"]]


def design_of(model: Model, text: str, truncation: float) -> dict[str, Any]:
    """`designs_of`, where exactly one is wanted."""
    first, *others = designs_of(model, text, truncation)
    if others:
        raise UserError(f"{text!r} is several seeds; give one.")
    return first


def report_tiles(paths: Sequence[Path]) -> None:
    """Says where the tiles went. Of several paths, the last is their contact sheet."""
    if len(paths) == 1:
        print(f"Wrote {paths[0]}")
    else:
        print(f"Wrote {len(paths) - 1:,} tiles to {paths[0].parent}; see them together in {paths[-1]}")


def report_changes(piece: Piece) -> None:
    """Says how what is printed differs from what was drawn."""
    for note in piece.notes():
        print(note)


def warn_of_seams(piece: Piece) -> None:
    """In the piece's tile and in its border."""
    from sp_batik_jax.symmetry import units

    if warning := piece.tile.seam_warning(piece.settings.layout):
        print(f"warning: {warning}", file=sys.stderr)
    if piece.border and piece.border.has_seam(units.BORDER):
        print("warning: The border shows seams, since its tile's left and right edges don't match.", file=sys.stderr)
