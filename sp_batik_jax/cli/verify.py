"""`verify`: the networks and the step against the PyTorch twin."""

import argparse
import json
import math

from sp_batik_jax.cli import options
from sp_batik_jax.errors import UserError

MAX_STEPS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, default="eattn32")
    parser.add_argument("--steps", type=int, default=3, help="Adam steps to take (default: 3)")
    parser.add_argument("--json", action="store_true", help="print the checks as JSON")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax import config as configs
    from sp_batik_jax.interop import support

    if not 1 <= args.steps <= MAX_STEPS:
        raise UserError(f"--steps can't be {args.steps}; give a number from 1 to {MAX_STEPS}.")
    config = configs.load(args.config, configs.parse_overrides(args.overrides))
    support.require_twin(config)

    from tqdm import tqdm

    from sp_batik_jax.interop import pairing, verify

    pair = pairing.Pairing(config)
    ours = tqdm(pair.ours(args.steps), "Comparing", args.steps + 1, leave=False, disable=None)
    checks = verify.checks(iter(ours), pair.theirs(pair.twin(), args.steps))
    miss = verify.first_miss(checks)
    if args.json:
        rows = [
            each._asdict() | {"error": each.error if math.isfinite(each.error) else None, "passed": each.passed}
            for each in checks
        ]
        print(json.dumps({"passed": not miss, "checks": rows}, indent=2))
    else:
        ending = [] if miss else ["", f"All {len(checks)} checks passed: JAX and PyTorch agree."]
        print(verify.HEADING, *checks, *ending, sep="\n")
    if miss:
        count = sum(not each.passed for each in checks)
        raise UserError(f"{count} of {len(checks)} checks missed; look first at {miss.section}: {miss.name}.")
