"""`prepare`: turn scans, exports and photos into a training set."""

import argparse
import json
import shlex
from pathlib import Path

from sp_batik_jax.cli.inspect import program
from sp_batik_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SRC", help="a folder, a zip, one image or tfds:NAME")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="where to put the patches and report")
    parser.add_argument("--size", type=int, default=256, help="the patches' side in pixels (default: 256)")
    parser.add_argument("--group", help="make this symmetry exact, such as p4m, and leave out images far from it")
    parser.add_argument("--json", action="store_true", help="print JSON, with what became of every image")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.data import listing, preparation, sources, survey

    with sources.entries(args.source) as found:
        summary = preparation.prepare(found, args.source, args.out, args.size, args.group)
    if args.json:
        print(json.dumps(summary))
    if not summary["patches"]:
        raise UserError(f"No image in {args.source} gave a patch; {summary['report']} gives the reason for each.")
    if args.json:
        return
    out = Path(summary["report"]).parent
    print(
        f"Wrote {summary['patches']:,} patches to {out}. Images: {summary['count']:,} read, "
        f"{summary['left_out']:,} left out, {summary['duplicates']:,} dropped as duplicates."
    )
    if stale := [Path(path) for path in summary["stale"]]:
        names = listing.listed((path.name for path in stale), 4)
        print(f"Moved earlier patches that this run did not make again to {stale[0].parent}: {names}.")
    if summary["others"]:
        print(f"Training on {out} will also use the other images in it: {listing.listed(summary['others'], 4)}.")
    print(f"Look through {summary['report']}, then:")
    if args.group:
        print(f"  {survey.train_command(program(), str(out), args.group, args.size)}")
    else:
        print(f"  {program()} inspect {shlex.quote(str(out))}")
