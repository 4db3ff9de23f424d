"""Arguments that several commands share."""

import argparse
from pathlib import Path

from sp_batik_jax.errors import MAX_SEED, UserError

MAX_SEEDS = 100_000


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """Collects `--config.FIELD=VALUE` arguments in `args.overrides`, for `config.parse_overrides`."""
    parser.set_defaults(overrides=[])
    parser.epilog = "Set any config field with --config.FIELD=VALUE, such as --config.train.steps=5000."


def add_config(parser: argparse.ArgumentParser, default: str | None = None, required: bool = True) -> None:
    """`--config`, and the settings that override it."""
    parser.add_argument(
        "--config",
        default=default,
        required=required and not default,
        help="a config file or a built-in name, such as eattn32, or eattn32:small for its form that suits a CPU",
    )
    add_overrides(parser)


def add_model(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """The model to draw from, and `--step`."""
    about = "a run folder, an exported model, or `starter`" + (", which is the default" if optional else "")
    parser.add_argument(
        "model", metavar="RUN", type=Path, nargs="?" if optional else None, default="starter", help=about
    )
    parser.add_argument("--step", help="best, latest or a step number (default: best if scored, else latest)")


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    """`--overwrite`, without which no command replaces a file."""
    parser.add_argument("--overwrite", action="store_true", help="replace files that are already there")


def seeds(text: str) -> list[int]:
    """Reads a list such as "0-15,42"."""
    found: list[int] = []
    for part in text.split(","):
        ends = [end.strip() for end in part.split("-")]
        if len(ends) > 2 or not all(end.isdecimal() for end in ends) or not int(ends[0]) <= int(ends[-1]) <= MAX_SEED:
            raise UserError(f"Can't read the seeds {text!r}; write numbers from 0 to {MAX_SEED}, as in 0-15,42.")
        span = range(int(ends[0]), int(ends[-1]) + 1)
        if len(found) + len(span) > MAX_SEEDS:
            raise UserError(f"That is more than {MAX_SEEDS:,} seeds; ask for them in several goes.")
        found += span
    return found
