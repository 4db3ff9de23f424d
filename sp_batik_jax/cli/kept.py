"""`kept RUN`: what a run keeps on disk and why."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a run folder")
    parser.add_argument(
        "--free",
        type=int,
        nargs="+",
        metavar="STEP",
        help="delete these steps; tiles that they drew can then no longer be remade or varied",
    )


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.runs import retention
    from sp_batik_jax.runs.folder import Run

    for each in retention.free(Run(args.run), args.free) if args.free else ():
        print(f"Deleted {each.path}")
    print(f"{'step':>9}  {'what':<10}  {'MB':>7}  why")
    for step, path, reasons in retention.stored(Run(args.run)):
        size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6
        print(f"{step:>9}  {'checkpoint' if path.is_dir() else 'generator':<10}  {size:>7.1f}  {', '.join(reasons)}")
