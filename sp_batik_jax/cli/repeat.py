"""`repeat TILE`: a print file."""

import argparse

from sp_batik_jax.cli import pattern_options

# Under this, a tile that is not in flat colours looks soft in the hand.
_SHARP_PPI = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pattern_options.add_tile(parser, "a .png or .tif file")
    parser.add_argument("--size", required=True, help="width x height, such as 110x200cm, 44x36in or A3")
    parser.add_argument("--dpi", type=int, default=300, help="(default: 300)")
    pattern_options.add_layout(parser)
    parser.add_argument("--separations", action="store_true", help="also write a full-size film for each colour")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.patterns import lengths, repeat

    settings = repeat.Print(args.size, args.layout, args.dpi, args.tile_size)
    height, width = settings.cloth_shape()
    tile = pattern_options.load_tile(args)
    inches = settings.tile_shape(tile)[1] / args.dpi
    pattern_options.warn_of_seam(tile, args.layout)
    path, *films = repeat.write(tile, args.out, settings, args.separations, args.overwrite)
    made = "{:g}×{:g} cm".format(*lengths.size(args.size)) + f", {width:,}×{height:,} px at {args.dpi} dpi"
    print(f"Wrote {path}: {made}, tiles {inches * lengths.CM_PER_INCH:.2f} cm wide")
    for film in films:
        print(f"Wrote {film}")
    ppi = tile.pixels.shape[1] / inches
    if ppi < min(_SHARP_PPI, args.dpi) and not tile.flat:
        print(
            f"The tile has {ppi:.0f} pixels an inch at this size; for crisp edges add --colours or lower --tile-size."
        )
