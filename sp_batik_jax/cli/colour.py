"""`colour TILE`: flat colours, palettes and separations."""

import argparse

from sp_batik_jax.cli import pattern_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pattern_options.add_tile(parser, "a .png file")
    parser.add_argument("--separations", action="store_true", help="also write a black and white film for each colour")
    parser.add_argument("--keep-size", action="store_true", help="don't write a small tile at a larger size")
    parser.epilog = "With neither --colours nor --palette, flat artwork keeps its inks, and a shaded tile gets 5."


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.inks import palettes
    from sp_batik_jax.patterns import colour
    from sp_batik_jax.symmetry import detection

    tile = colour.reduce(pattern_options.load_tile(args, args.keep_size), keep_size=args.keep_size)
    path, *films = colour.write(tile, args.out, args.separations, args.overwrite)
    inks, labels = colour.inks_of(tile)
    group = detection.name(detection.exact(tile.pixels))
    size = f"{labels.shape[1]}×{labels.shape[0]} px"
    print(f"Wrote {path}: {size} in {len(inks)} flat colours" + (f", exactly {group}" if group != "p1" else ""))
    for index, ink in enumerate(palettes.hexes(inks)):
        print(f"  {ink} {(labels == index).mean():6.1%}  {films[index] if films else ''}".rstrip())
    if bare := (labels == len(inks)).mean():
        print(f"  clear   {bare:6.1%}")
