"""`animate RUN SEED...`: a loop through seeds."""

import argparse

from sp_batik_jax.cli import pattern_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pattern_options.add_drawing(parser, "out/loop.webp", "a .webp, .gif or .png file")
    parser.add_argument(
        "seeds", metavar="SEEDS", nargs="+", help="seeds such as 3,7 or PNGs that this model drew; one alone is circled"
    )
    parser.add_argument("--frames", type=int, default=120, help="frames in the whole loop (default: 120)")
    parser.add_argument("--fps", type=int, default=20, help="frames a second (default: 20)")
    parser.add_argument("--repeats", type=int, default=1, help="tiles shown each way (default: 1)")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.patterns import animation

    model = pattern_options.load_model(args)
    stops = [design for text in args.seeds for design in pattern_options.designs_of(model, text, args.truncation)]
    animation.write(model, stops, args.out, args.frames, args.fps, args.repeats, args.overwrite, args.pixels)
    print(f"Wrote {args.out}: {args.frames} frames, {args.frames / args.fps:g} s")
