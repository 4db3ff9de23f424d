"""`import-torch`: a run from a FastGAN checkpoint."""

import argparse
import shlex
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="FILE.pth", type=Path, help="FastGAN's N.pth or all_N.pth")
    parser.add_argument("--out", metavar="RUN", type=Path, required=True, help="the run folder to make")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax import config as configs
    from sp_batik_jax.interop import support

    support.require_torch()

    from sp_batik_jax.interop import importing
    from sp_batik_jax.runs import architecture

    config, has_discriminator = importing.import_run(args.checkpoint, args.out)
    usual = architecture.fields(configs.defaults())
    settings = {name: value for name, value in architecture.fields(config).items() if value != usual[name]}
    flags = [f"--config.{name}={value}" for name, value in ({"train.init_from": args.out} | settings).items()]
    networks = "generator and discriminator" if has_discriminator else "generator"
    print(f"Wrote {args.out}: a {config.model.size} px {networks}.")
    print("Draw:      python main.py generate", shlex.quote(str(args.out)))
    print(
        "Fine-tune: python main.py --config=baseline --config.data.source=IMAGES --workdir=NEW_RUN", shlex.join(flags)
    )
