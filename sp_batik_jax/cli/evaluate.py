"""`evaluate`: score a run or an exported model against real images, or one folder against another."""

import argparse
import json
from pathlib import Path

from sp_batik_jax import files
from sp_batik_jax.cli import options
from sp_batik_jax.errors import UserError

MAX_PAIRS = 2000
_SETTINGS = ("eval.", "data.source", "data.synthetic_count", "pretrained_dir")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="RUN|REAL_DIR", help="a run folder or exported model; or the real images")
    parser.add_argument("fakes", metavar="FAKE_DIR", nargs="?", help="images to score against REAL_DIR")
    parser.add_argument("--step", help="best, latest, a step number or all (default: best if scored, else latest)")
    parser.add_argument("--data", help="the real images to score a model against (default: those it was trained on)")
    parser.add_argument("--metrics", help="some of fid,kid,fd_dino,precision,recall,density,coverage (default: all)")
    parser.add_argument("--samples", type=int, help="how many a model draws (default: as in training, or one per real)")
    parser.add_argument(
        "--size", type=int, help="the side that two folders are resized to (default: the smaller one's)"
    )
    parser.add_argument("--mirror", default="", metavar="GROUP", help="make the samples symmetric afterwards, as p4m")
    parser.add_argument("--held-out", metavar="DIR", help="designs never trained on, to check for memorising")
    parser.add_argument("--copies", type=Path, metavar="FILE.png", help="show samples beside their nearest real images")
    parser.add_argument("--pairs", type=int, default=32, help="how many of the closest to show (default: 32)")
    parser.add_argument("--json", action="store_true", help="print an object, or for --step=all a list of them")
    options.add_overwrite(parser)
    options.add_overrides(parser)
    parser.epilog = (
        "Also takes --config.eval.FIELD=VALUE (fid_network, prdc_network, k, seed) and --config.pretrained_dir."
    )


def _overrides(args: argparse.Namespace) -> dict[str, object]:
    from sp_batik_jax import config as configs

    shorthands = {"data.source": args.data, "eval.metrics": args.metrics, "eval.samples": args.samples}
    given: dict[str, object] = {**configs.parse_overrides(args.overrides)}
    given |= {field: value for field, value in shorthands.items() if value is not None}
    if other := [field for field in given if not field.startswith(_SETTINGS)]:
        raise UserError(f"config.{other[0]} has no part in scoring; leave it out.")
    given = {"eval.metrics": configs.METRICS, "eval.patience": 0} | given
    configs.validate(configs.override(configs.defaults(), given))
    return given


def _check(args: argparse.Namespace, overrides: dict[str, object]) -> None:
    if args.fakes and (args.step or {"data.source", "eval.samples", "eval.seed"} & overrides.keys()):
        raise UserError("--step, --data, --samples and a seed are for models; leave them out for two folders.")
    if args.size is not None and not (args.fakes and 16 <= args.size <= 4096):
        raise UserError("--size is for two folders, and from 16 to 4096; a model is scored at its own size.")
    if not 1 <= args.pairs <= MAX_PAIRS:
        raise UserError(f"--pairs must be from 1 to {MAX_PAIRS:,}.")
    if args.copies:
        if args.copies.suffix.lower() != ".png" or args.step == "all" or not overrides["eval.metrics"]:
            raise UserError("--copies needs a file ending in .png, a single --step, and at least one metric.")
        files.refuse_existing(args.copies, args.overwrite)


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax import symmetry

    overrides = _overrides(args)
    _check(args, overrides)
    symmetry.group(args.mirror or "p1")

    from sp_batik_jax import images
    from sp_batik_jax.data import listing, sources
    from sp_batik_jax.metrics import copies, evaluation, report, subjects

    if args.fakes:
        config, reals, scored = subjects.folders(args.first, args.fakes, args.size, overrides)
    else:
        config, reals, scored = subjects.generators(Path(args.first), args.step, overrides)
    size = reals.images.shape[1]
    if args.mirror and size % 2:
        raise UserError(f"Mirrors lie between pixels, and the images are {size} px; give an even --size.")
    if args.copies:
        for source in filter(None, (config.data.source, args.fakes, args.held_out)):
            listing.refuse_inside(args.copies, source)
    held_out = sources.load(args.held_out, size).images if args.held_out else None
    evaluator = evaluation.Evaluator(reals.images, config.eval, config.pretrained_dir, held_out, reals.cell)
    results = []
    for label, samples in scored:
        drawn = samples.mirrored(args.mirror)
        scores, nearest = evaluator.assess(drawn)
        results.append(label | scores | ({"copies": nearest.pairs(drawn, reals.names, args.pairs)} if nearest else {}))
    print(json.dumps(results if args.step == "all" else results[0], indent=2) if args.json else report.text(results))
    if args.copies and nearest:
        sheet = copies.sheet(drawn, reals.images, nearest, args.pairs, reals.cell)
        files.write_new({args.copies: images.encode_png(sheet)}, args.overwrite)
