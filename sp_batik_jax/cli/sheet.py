"""`sheet FILES...`: pages of designs for a client."""

import argparse
from pathlib import Path

from sp_batik_jax.cli import options, pattern_options
from sp_batik_jax.errors import require_range


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tiles", metavar="FILES", type=Path, nargs="+", help="images of one repeat, or folders of them")
    parser.add_argument("--out", type=Path, required=True, help="a .pdf file, or a .png for each page")
    options.add_overwrite(parser)
    parser.add_argument("--paper", default="A4", help="A4, letter, A3 or width x height (default: A4)")
    parser.add_argument("--title", help="the heading (default: the file's name)")
    parser.add_argument("--columns", type=int, help="designs across a page (default: 2 on A4, or 3 for 3 colourways)")
    pattern_options.add_layout(parser)
    parser.add_argument("--colours", "--colors", type=int, metavar="N", help="reduce to N flat colours")
    parser.add_argument(
        "--palette",
        action="append",
        default=[],
        help=f"a colourway, and again for more: {pattern_options.PALETTE_HELP}",
    )


def _designs(path: Path, out: Path) -> list[Path]:
    """The file or a folder's images, but for the sheets that a shell's * picks up beside them."""
    from sp_batik_jax.data import listing
    from sp_batik_jax.patterns import explore, sheet

    def is_wanted(file: Path) -> bool:
        return not (
            file.name.startswith(explore.SHEET_PREFIX) or file.resolve() == out.resolve() or sheet.page_of(file)
        )

    if not path.is_dir():
        return [path] if is_wanted(path) else []
    names = sorted(each.name for each in path.glob("[!.]*") if each.is_file() and is_wanted(each))
    return [path / name for name in listing.images_among(names, path)]


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.inks import palettes
    from sp_batik_jax.patterns import repeat, sheet, tiles

    settings = repeat.Print(layout=args.layout, tile_size=args.tile_size, angle=args.angle)
    named = {}
    for number, text in enumerate(args.palette, 1):
        colours = pattern_options.palette_of(text, args.colours)
        label = Path(text).stem if colours != text or text.lower() in palettes.PALETTES else ""
        named[label if label and label not in named else f"colourway {number}"] = colours
    paths = [each for path in args.tiles for each in _designs(path, args.out)]
    require_range("count of designs and colourways", len(paths) * max(1, len(named)), 1, sheet.MAX_DESIGNS)
    stems, entries = [path.stem for path in paths], []
    for path in paths:
        name = path.stem if stems.count(path.stem) == 1 else f"{path.resolve().parent.name}/{path.name}"
        entries += sheet.colourways(name, tiles.read(path), settings, named, args.colours)
    title = args.out.stem if args.title is None else args.title
    columns = 3 if args.columns is None and len(named) == 3 else args.columns
    for path in sheet.write(entries, args.out, args.paper, title, columns, args.overwrite):
        print(f"Wrote {path}")
