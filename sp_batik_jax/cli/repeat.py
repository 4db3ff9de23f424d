"""`repeat TILE`: a print file, and its films."""

import argparse

from sp_batik_jax.cli import pattern_options
from sp_batik_jax.errors import UserError

# Under this, a tile that is not in flat colours looks soft in the hand.
_SHARP_PPI = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pattern_options.add_tile(parser, "a .png, .tif or .jpg file")
    pattern_options.add_piece(parser, "width x height, such as 110x200cm, 44x36in or A3")
    parser.add_argument("--dpi", type=int, default=300, help="(default: 300)")
    parser.add_argument("--separations", action="store_true", help="also write a full-size film for each ink")
    parser.add_argument("--no-marks", dest="marks", action="store_false", help="leave marks and labels off the films")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.patterns import repeat
    from sp_batik_jax.printing import lengths

    if not args.size and not args.one:
        raise UserError("Say how much to print: a --size such as 110x200cm, or --one for exactly one repeat.")
    if args.trap and not args.separations:
        raise UserError("A trap shows only on films; add --separations, or leave out --trap.")
    piece = pattern_options.load_piece(args)
    piece = piece.flattened() if args.separations or args.ground or lengths.allowance(args.smallest) else piece
    path, *films = repeat.save(piece, args.out, args.separations, args.overwrite)
    pattern_options.warn_of_seams(piece)
    print(f"Wrote {path}: {piece.plan.summary()}")
    for film in films:
        print(f"Wrote {film}")
    if piece.is_flat:
        pattern_options.report_changes(piece.for_screens() if films else piece)
    ppi = piece.tile.shape[1] * lengths.CM_PER_INCH / piece.plan.tile_centimetres
    if ppi < min(_SHARP_PPI, args.dpi) and not piece.tile.flat:
        print(
            f"The tile has {ppi:.0f} pixels an inch at this size; for crisp edges add --colours or lower --tile-size."
        )
