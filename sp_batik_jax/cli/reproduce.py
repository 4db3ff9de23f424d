"""`reproduce`: rows times seeds, written up as the paper's tables."""

import argparse
from pathlib import Path

from sp_batik_jax.cli import options
from sp_batik_jax.errors import UserError

MAX_SEEDS = 100
_DEFAULTS = {"seeds": "0-4", "out": Path("runs/reproduce"), "final_samples": 0}
# Scoring that a CPU can afford: Inception alone, on few samples.
_SMALL_DEFAULTS = {
    "seeds": "0-1",
    "out": Path("runs/reproduce-small"),
    "final_samples": 300,
    "final_metrics": "fid,precision,recall,density,coverage",
}
_SMALL_SCORING = {"eval.samples": "100", "eval.prdc_network": "inception"}
_SMALL_EVALUATIONS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--small",
        action="store_true",
        help="for a CPU: each config's :small form, seeds 0-1, and scores by Inception alone, on 100 samples at each "
        "of 4 checkpoints and 300 at the end; other options override these",
    )
    parser.add_argument(
        "--rows",
        help="a list of configs (names or files) and sets: table1, table2, figure4, and comparison for eattn32, its "
        "mirrored control and exact (default, without --row: the paper's three sets)",
    )
    parser.add_argument(
        "--row",
        action="append",
        default=[],
        metavar="'[NAME:] CONFIG[:small] [FIELD=VALUE ...] [mirror=GROUP]'",
        help="one more row, with settings of its own, or with its samples mirrored afterwards; may be repeated",
    )
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="FIELD=V1,V2,...",
        help="run each row with each value (put a list in brackets); repeat it for every combination",
    )
    parser.add_argument("--seeds", help="the training seeds, as in 0-2,7 (default: 0-4)")
    parser.add_argument("--out", type=Path, help="default: runs/reproduce, or runs/reproduce-small")
    parser.add_argument("--data", help="a folder, a zip, tfds:NAME or synthetic (default: the configs' own)")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=int, help="steps for each run (default: the configs' own)")
    budget.add_argument("--minutes", type=float, help="the same training time for each run, instead")
    parser.add_argument(
        "--evaluations", type=int, help="scored checkpoints in each run (default: the configs' own; 10 with --minutes)"
    )
    parser.add_argument(
        "--held-out", type=float, default=0.0, metavar="SHARE", help="designs kept out of training, to check memorising"
    )
    parser.add_argument("--final-metrics", help="for each run's best generator, as in fid,fd_dino (default: all)")
    parser.add_argument("--final-samples", type=int, help="default: as many as at the checkpoints")
    parser.add_argument("--dry-run", action="store_true", help="list the plan, time the rows, and stop")
    options.add_overrides(parser)


def _sets(field: str, args: argparse.Namespace, shared: dict[str, str]) -> bool:
    return field in shared or any(f"{field}=" in text for text in (*args.row, *args.sweep))


def _check(args: argparse.Namespace, shared: dict[str, str], seeds: list[int]) -> None:
    if len(seeds) > MAX_SEEDS:
        raise UserError(f"That is more than {MAX_SEEDS} seeds; give fewer.")
    if args.minutes is not None and not 0 < args.minutes <= 10**6:
        raise UserError(f"--minutes can't be {args.minutes}; give a number above 0 and up to a million.")
    if args.evaluations is not None and args.evaluations < 1:
        raise UserError("--evaluations must be at least 1, since the best checkpoint is chosen by its score.")
    if not 0 <= args.held_out < 1:
        raise UserError(f"--held-out can't be {args.held_out}; give a share of the designs, such as 0.1.")
    decided = {"train.steps": args.minutes, "train.checkpoint_every": args.minutes or args.evaluations}
    for field in (field for field, by_budget in decided.items() if by_budget):
        if _sets(field, args, shared):
            raise UserError(f"--minutes and --evaluations decide config.{field}; give one or the other.")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax import config as configs
    from sp_batik_jax import devices
    from sp_batik_jax.reproduce import plan, rows

    for name, value in (_SMALL_DEFAULTS if args.small else _DEFAULTS).items():
        if getattr(args, name) is None:
            setattr(args, name, value)
    shared, seeds = configs.parse_overrides(args.overrides), list(dict.fromkeys(options.seeds(args.seeds)))
    shorthands = {"data.source": args.data, "train.steps": args.steps}
    shared |= {field: str(value) for field, value in shorthands.items() if value is not None}
    _check(args, shared, seeds)
    if args.small:
        shared = _SMALL_SCORING | shared
        if not _sets("train.checkpoint_every", args, shared):
            args.evaluations = args.evaluations or _SMALL_EVALUATIONS
    listed = args.rows if args.rows is not None else "" if args.row else rows.PAPER
    tables = rows.tables(listed, args.row, shared, args.sweep, "small" if args.small else "")
    metrics = configs.METRICS if args.final_metrics is None else args.final_metrics.replace(",", " ").split()
    if unknown := [metric for metric in metrics if metric not in configs.METRICS]:
        raise UserError(f"There is no metric {unknown[0]!r}; choose --final-metrics from {', '.join(configs.METRICS)}.")
    budget = plan.Budget(args.minutes or 0.0, args.evaluations or 0)
    print(plan.outline(rows.distinct(tables), seeds, budget), flush=True)

    devices.set_up(training=True)

    from sp_batik_jax.reproduce import jobs, study  # only now, since these load JAX

    final = jobs.Final(metrics, args.final_samples)
    study.reproduce(study.Request(args.out, tables, seeds, budget, final, args.held_out), args.dry_run)
