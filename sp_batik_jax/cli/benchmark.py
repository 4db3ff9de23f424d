"""`benchmark`: time the step, sampling and scoring, beside the PyTorch twin."""

import argparse
import json
import time
from pathlib import Path

from sp_batik_jax.cli import options
from sp_batik_jax.errors import UserError

PARTS = ("start", "step", "eager", "tuned", "deterministic", "sampling", "evaluation", "checkpoint", "h100")


def _parts(text: str) -> list[str]:
    chosen = [word.strip() for word in text.split(",")]
    if not set(chosen) <= set(PARTS):
        raise UserError(f"Can't read the parts {text!r}; choose from {','.join(PARTS)}.")
    return chosen


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, default="eattn32")
    add = parser.add_argument
    add("--parts", type=_parts, help=f"some of {','.join(PARTS)} (default: all that suit the machine and the config)")
    add("--skip", type=_parts, default=[], metavar="PARTS", help="parts to leave out")
    add("--seconds", type=float, default=2.0, help="how long to time each part, at least three calls (default: 2)")
    add("--random-weights", action="store_true", help="give VGG random weights, so that nothing is downloaded")
    add("--profile", type=Path, metavar="DIR", help="write a trace of three steps of each framework there")
    add("--json", action="store_true", help="print the report as JSON")
    add("--suite", action="store_true", help="on a GPU, hold every paper config, size and batch to its target")
    add("--minutes", type=float, default=60.0, help="the suite's time limit (default: 60)")
    add("--jobs", type=int, default=1, help="the suite's programs to compile at once; they share the card (default: 1)")


def _check(args: argparse.Namespace) -> None:
    for name, most in (("seconds", 600), ("minutes", 1440), ("jobs", 64)):
        if not 0 < (value := getattr(args, name)) <= most:
            raise UserError(f"--{name} can't be {value}; give a number above 0, up to {most}.")
    if args.suite and (args.parts or args.skip or Path(args.config).stem != "eattn32"):
        raise UserError("--suite has its own configs and parts; leave out --config, --parts and --skip.")
    if args.profile:
        args.profile.mkdir(parents=True, exist_ok=True)


def run(args: argparse.Namespace) -> None:
    began = time.monotonic()
    from sp_batik_jax import config as configs
    from sp_batik_jax import devices
    from sp_batik_jax.interop import support

    _check(args)
    overrides = configs.parse_overrides(args.overrides)
    config = configs.load(args.config, overrides)
    if args.suite or {"eager", "tuned"} & set(args.parts or ()) - set(args.skip):
        support.require_twin(config)
    devices.set_up()

    from sp_batik_jax.benchmark import parts, single, suite
    from sp_batik_jax.runs import architecture

    architecture.generator(config)  # refuses attention that does not fit
    machine = single.describe_machine(config)
    setup = parts.Setup(config, machine["platform"], args.seconds, args.random_weights, args.profile)
    if args.suite:
        if setup.platform != "gpu":
            raise UserError("--suite needs a GPU, and JAX found none; install the cuda extra, or leave out --suite.")
        left = 60 * args.minutes - (time.monotonic() - began)
        report = suite.measure(setup, machine, overrides, args.jobs, left)
    else:
        asked = dict.fromkeys(args.parts or single.default_parts(setup, PARTS))
        chosen = [part for part in asked if part not in args.skip]
        if not chosen:
            raise UserError("No part is left to measure; shorten --skip.")
        report = single.measure(setup, machine, chosen)
    print(json.dumps(report, indent=2) if args.json else (suite if args.suite else single).table(report))
    if report["failed"]:
        part, reason = next(iter(report["failed"].items()))
        raise UserError(f"{len(report['failed'])} part(s) were not measured; {part}: {reason}")
