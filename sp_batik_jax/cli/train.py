"""`train`: the default command."""

import argparse
from pathlib import Path

from sp_batik_jax.cli import options
from sp_batik_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, required=False)
    parser.add_argument(
        "--workdir", type=Path, help="the run folder (default: runs/<config name>); given alone, it resumes that run"
    )


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax import config as configs
    from sp_batik_jax.runs.folder import Run

    if not (args.config or args.workdir):
        raise UserError("Give --config=eattn32 or another config to train, or --workdir=RUN to resume.")
    config = configs.read(args.config) if args.config else Run(args.workdir).config()
    config = configs.validate(configs.override(config, configs.parse_overrides(args.overrides, config)))

    from sp_batik_jax.training import loop  # after the config, so that a mistake in it is refused at once

    file, form = configs.split_form(args.config or "")
    loop.train(config, args.workdir or Path("runs") / (f"{file.stem}-{form}" if form else file.stem))
