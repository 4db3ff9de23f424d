"""`vary RUN SEED`: a tile and its neighbours."""

import argparse

from sp_batik_jax.cli import pattern_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pattern_options.add_drawing(parser)
    parser.add_argument("seed", metavar="SEED", help=pattern_options.SEED_HELP)
    parser.add_argument("--count", type=int, default=15, help="how many variations (default: 15)")
    parser.add_argument("--strength", type=float, default=0.3, help="0 is the same tile, 1 unrelated (default: 0.3)")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.patterns import explore

    model = pattern_options.load_model(args)
    start = pattern_options.design_of(model, args.seed, args.truncation)
    wanted = explore.variations(start, args.count, args.strength)
    pattern_options.report_tiles(explore.write(model, wanted, args.out, args.overwrite, pixels=args.pixels))
