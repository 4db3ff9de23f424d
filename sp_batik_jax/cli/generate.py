"""`generate RUN`: one tile for each seed."""

import argparse

from sp_batik_jax.cli import options, pattern_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pattern_options.add_drawing(parser)
    parser.add_argument("--seeds", type=options.seeds, default="0-15", help="such as 0-15,42 (default: 0-15)")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.patterns import designs, explore

    wanted = [designs.seed(number, args.truncation) for number in args.seeds]
    model = pattern_options.load_model(args)
    pattern_options.report_tiles(explore.write(model, wanted, args.out, args.overwrite, pixels=args.pixels))
