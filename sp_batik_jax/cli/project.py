"""`project RUN IMAGE`: the model's nearest pattern to an image."""

import argparse
from pathlib import Path

from sp_batik_jax.cli import options, pattern_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("image", metavar="IMAGE", type=Path, help="one repeat; if not square, its centre is used")
    parser.add_argument("--out", type=Path, help="a .png file (default: out/IMAGE-nearest.png)")
    parser.add_argument("--iterations", type=int, default=100, help="steps of the search (default: 100)")
    parser.add_argument("--candidates", type=int, default=64, help="seeds tried for a start (default: 64)")
    parser.add_argument(
        "--distance", choices=("lpips", "pixel"), default="lpips", help="pixel needs no download (default: lpips)"
    )
    parser.add_argument("--pretrained-dir", default="", metavar="DIR", help="where VGG-16's weights are, if offline")
    pattern_options.add_pixels(parser)
    options.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax import files, images
    from sp_batik_jax.patterns import explore, projection, tiles

    out = tiles.require_suffix(args.out or Path("out", f"{args.image.stem}-nearest.png"), ".png")
    files.refuse_existing(out, args.overwrite)
    image = images.opaque(images.decode(args.image, longest=4096))
    model = pattern_options.load_model(args)
    pixels = explore.side(model, args.pixels)
    found = projection.project(model, image, args.iterations, args.candidates, args.distance, args.pretrained_dir)
    explore.resize(found.tile, pixels).save(out, args.overwrite)
    print(f"Wrote {out}: distance {found.distance:.3f}, from {found.seed_distance:.3f} at the best seed, {found.seed}")
