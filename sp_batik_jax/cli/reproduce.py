"""`reproduce`: rows times seeds, written up as the paper's tables."""

import argparse
from pathlib import Path

from sp_batik_jax.cli import options
from sp_batik_jax.errors import UserError

MAX_SEEDS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rows",
        help="a list of configs (names or files) and sets: table1, table2, figure4, and comparison for eattn32, its "
        "mirrored control and exact (default, without --row: the paper's three sets)",
    )
    parser.add_argument(
        "--row",
        action="append",
        default=[],
        metavar="'[NAME:] CONFIG [FIELD=VALUE ...] [mirror=GROUP]'",
        help="one more row, with settings of its own, or with its samples mirrored afterwards; may be repeated",
    )
    parser.add_argument("--seeds", default="0-4", help="the training seeds, as in 0-2,7 (default: 0-4)")
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"), help="default: runs/reproduce")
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
    parser.add_argument("--final-samples", type=int, default=0, help="default: as many as at the checkpoints")
    parser.add_argument("--dry-run", action="store_true", help="time the rows, say what the runs need, and stop")
    options.add_overrides(parser)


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
        if field in shared or any(f"{field}=" in row for row in args.row):
            raise UserError(f"--minutes and --evaluations decide config.{field}; give one or the other.")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax import config as configs
    from sp_batik_jax.reproduce import rows

    shared, seeds = configs.parse_overrides(args.overrides), list(dict.fromkeys(options.seeds(args.seeds)))
    shorthands = {"data.source": args.data, "train.steps": args.steps}
    shared |= {field: str(value) for field, value in shorthands.items() if value is not None}
    _check(args, shared, seeds)
    listed = args.rows if args.rows is not None else "" if args.row else rows.PAPER
    tables = rows.tables(listed, args.row, shared)
    metrics = configs.METRICS if args.final_metrics is None else args.final_metrics.replace(",", " ").split()
    if unknown := [metric for metric in metrics if metric not in configs.METRICS]:
        raise UserError(f"There is no metric {unknown[0]!r}; choose --final-metrics from {', '.join(configs.METRICS)}.")

    from sp_batik_jax.reproduce import jobs, plan, study  # after the rows, so that a mistake in them is refused at once

    budget = plan.Budget(args.minutes or 0.0, args.evaluations or 0)
    final = jobs.Final(metrics, args.final_samples)
    study.reproduce(study.Request(args.out, tables, seeds, budget, final, args.held_out), args.dry_run)
