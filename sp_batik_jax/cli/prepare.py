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
    from sp_batik_jax.data import preparation, sources, survey

    out = args.out.expanduser()
    with sources.entries(args.source) as found:
        summary = preparation.prepare(found, args.source, out, args.size, args.group)
    if args.json:
        print(json.dumps(summary))
    if not summary["patches"]:
        raise UserError(f"No image in {args.source} gave a patch; {summary['report']} gives the reason for each.")
    if not args.json:
        print(
            f"Wrote {summary['patches']:,} patches to {out}. Images: {summary['count']:,} read, "
            f"{summary['left_out']:,} left out, {summary['duplicates']:,} dropped as duplicates.\n"
            f"Look through {summary['report']}, then:"
        )
        if args.group:
            print(f"  {survey.train_command(program(), str(out), args.group, args.size)}")
        else:
            print(f"  {program()} inspect {shlex.quote(str(out))}")
