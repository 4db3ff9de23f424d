"""`remake FILE`: the file again, from its recipe."""

import argparse
import json
from pathlib import Path

from sp_batik_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a tile, sheet, animation, print, SVG or PDF")
    parser.add_argument("--out", type=Path, help="where to write (default: FILE-remade, beside it)")
    parser.add_argument("--source", type=Path, help="the run, exported model or image it was made from, if that moved")
    parser.add_argument("--show", action="store_true", help="only print the recipe, as JSON")
    options.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.patterns import remake

    recipe = remake.recipe_of(args.file)
    if args.show:
        print(json.dumps(json.loads(recipe.text()), indent=2))
        return
    out = args.out or args.file.with_stem(f"{args.file.stem}-remade")
    same = remake.remake(args.file, out, args.source, args.overwrite)
    verdict = "identical" if same else "not identical, as another format, processor or version can cause"
    print(f"Wrote {out}: {verdict}")
