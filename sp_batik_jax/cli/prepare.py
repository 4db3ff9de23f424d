"""`prepare`: turn scans, exports and photos into a training set."""

import argparse
import contextlib
import json
import shlex
import statistics
from pathlib import Path

from sp_batik_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", metavar="SRC", nargs="+", help="folders, zips, single images or tfds:NAME")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="where to put the patches and report")
    parser.add_argument("--size", type=int, default=256, help="the patches' side in pixels (default: 256)")
    parser.add_argument("--group", help="make this symmetry exact, such as p4m, and leave out images far from it")
    parser.add_argument("--json", action="store_true", help="print JSON, with what became of every image")
    overruling = parser.add_argument_group("overruling", "Each may be given many times, and is remembered in DIR.")
    for flag, value, text in (
        ("--keep", "NAME", "use the best guess for this photo, however unsure"),
        ("--drop", "NAME", "leave this photo out"),
        ("--corners", "NAME=X,Y,X,Y,X,Y,X,Y", "cut the repeat that has these four corners, in the photo's pixels"),
        ("--auto", "NAME", "forget what you chose for this photo"),
    ):
        overruling.add_argument(flag, action="append", default=[], metavar=value, help=text)


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.data import listing, sources
    from sp_batik_jax.prepare import advice, choices, preparation

    named = ((args.keep, choices.KEEP), (args.drop, choices.DROP), (args.auto, None))
    changes = [
        *((name, choice) for names, choice in named for name in names),
        *map(choices.parse_corners, args.corners),
    ]
    with contextlib.ExitStack() as opened:
        found = {source: opened.enter_context(sources.entries(source)) for source in args.sources}
        summary = preparation.prepare(found, args.out, args.size, args.group, changes)
    if args.json:
        print(json.dumps(summary))
    if not summary["patches"]:
        searched = listing.listed(args.sources, 4)
        raise UserError(f"No image in {searched} gave a patch; {summary['report']} gives the reason for each.")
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
    slopes = [image["slope"] for image in summary["images"] if image["files"] and image["slope"] is not None]
    if slopes:
        rising = sum(slope > 0 for slope in slopes)
        typical = statistics.median(map(abs, slopes))
        print(f"Diagonal bands: {rising:,} rise and {len(slopes) - rising:,} fall, typically at {typical:.0f}°.")
    print(f"Look through {summary['report']}, where you can keep or drop a photo or mark its repeat, then:")
    if args.group:
        print(f"  {advice.commands(str(out), args.group, summary['patches'] + len(summary['others']), True).train}")
    else:
        print(f"  {advice.program()} inspect {shlex.quote(str(out))}")
