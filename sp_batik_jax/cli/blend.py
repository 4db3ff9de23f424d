"""`blend RUN FROM TO`: even steps between two tiles."""

import argparse

from sp_batik_jax.cli import pattern_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pattern_options.add_drawing(parser)
    parser.add_argument("start", metavar="FROM", help=pattern_options.SEED_HELP)
    parser.add_argument("end", metavar="TO", help="another")
    parser.add_argument("--count", type=int, default=9, help="how many tiles, with both ends (default: 9)")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.patterns import explore

    model = pattern_options.load_model(args)
    start, end = (pattern_options.design_of(model, text, args.truncation) for text in (args.start, args.end))
    wanted = explore.blends(start, end, args.count)
    pattern_options.report_tiles(explore.write(model, wanted, args.out, args.overwrite, columns=9, pixels=args.pixels))
