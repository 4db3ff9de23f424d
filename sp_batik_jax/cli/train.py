"""`train`: the default command."""

import argparse
from pathlib import Path

from sp_batik_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("--workdir", type=Path, help="the run folder (default: runs/<config name>)")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax import config as configs

    config = configs.load(args.config, configs.parse_overrides(args.overrides))

    from sp_batik_jax.training import loop  # after the config, so that a mistake in it is refused at once

    trained = loop.train(config, args.workdir or Path("runs") / Path(args.config).stem)
    print(f"Done. The latest samples are in {trained.path / 'samples.png'}.")
