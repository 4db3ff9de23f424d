"""`inspect`: measure the symmetry, seams and duplicates of a set of images."""

import argparse
import json
import tempfile
from pathlib import Path

from sp_batik_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SRC", help="a folder, a zip, one image, tfds:NAME or synthetic")
    parser.add_argument("--json", action="store_true", help="print JSON, with every image's errors")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to put the sheets (default: a temporary folder)")
    options.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.data import listing, sources
    from sp_batik_jax.prepare import survey

    if args.out:
        listing.refuse_inside(args.out, args.source)
    with sources.entries(args.source) as found:
        report = survey.survey(found, args.source)
        sheets = survey.sheets(found, report)
    report["sheets"] = []
    if sheets or args.out:
        folder = args.out or Path(tempfile.mkdtemp(prefix="sp-batik-inspect-"))
        survey.write_sheets(sheets, folder, args.overwrite)
        report["sheets"] = [str(folder / name) for name in sheets]
    print(json.dumps(report) if args.json else survey.describe(report))
