"""`vector TILE`: an SVG pattern, or a PDF in spot colours."""

import argparse

from sp_batik_jax.cli import pattern_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pattern_options.add_tile(parser, "an .svg or .pdf file")
    pattern_options.add_piece(parser, "the page, such as 110x200cm (default: four tiles each way)")
    parser.epilog = "With neither --colours nor --palette, flat artwork keeps its inks, and a shaded tile gets 5."


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.patterns import vector

    piece = pattern_options.load_piece(args).flattened()
    vector.save(piece, args.out, args.overwrite)
    pattern_options.warn_of_seams(piece)
    print(f"Wrote {args.out}: {piece.exact_plan.summary()}, {args.out.stat().st_size / 1000:,.0f} kB")
    pattern_options.report_changes(piece.for_screens() if args.out.suffix.lower() == ".pdf" else piece)
