"""`export RUN`: a generator as one file."""

import argparse
from pathlib import Path

from sp_batik_jax import files
from sp_batik_jax.cli import options
from sp_batik_jax.errors import UserError

_PYTORCH = (".pth", ".pt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "--out",
        type=Path,
        help="NAME.safetensors, which every command takes in place of a run, or NAME.pth for a PyTorch state dict "
        "(default: the run's name, as .safetensors)",
    )
    options.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    source = args.model.resolve()
    out = args.out or Path(f"{source.stem if source.is_file() else source.name}.safetensors")
    if out.suffix.lower() not in (".safetensors", *_PYTORCH) or out.is_dir():
        raise UserError(f"Can't export to {out}; give --out a file name that ends in .safetensors or .pth.")

    from sp_batik_jax.interop import support
    from sp_batik_jax.runs import model_file, sampling

    snapshot = sampling.load(args.model, args.step, keep=False).snapshot
    if out.suffix.lower() in _PYTORCH:
        support.require_twin_generator(snapshot.config)
        from sp_batik_jax.interop import exporting

        content = exporting.encode(snapshot)
    else:
        content = model_file.encode(snapshot)
    files.write_new({out: content}, args.overwrite)
    print(f"Wrote {out}: the generator of step {snapshot.step:,}, {len(content) / 1e6:.1f} MB.")
