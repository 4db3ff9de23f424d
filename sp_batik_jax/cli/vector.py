"""`vector TILE`: an SVG pattern."""

import argparse

from sp_batik_jax.cli import pattern_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pattern_options.add_tile(parser, "an .svg file")
    pattern_options.add_layout(parser)
    parser.add_argument("--size", default="", help="the page, such as 110x200cm (default: four tiles each way)")
    parser.epilog = "With neither --colours nor --palette, a tile that is not yet flat gets 5 colours."


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.patterns import lengths, vector

    tile = pattern_options.load_tile(args)
    pattern_options.warn_of_seam(tile, args.layout)
    vector.write(tile, args.out, args.layout, args.tile_size, args.size, args.overwrite)
    made = "{:g}×{:g} cm".format(*vector.page_size(tile, args.tile_size, args.size))
    kilobytes = args.out.stat().st_size / 1000
    print(f"Wrote {args.out}: {made}, tiles {lengths.length(args.tile_size):g} cm wide, {kilobytes:,.0f} kB")
