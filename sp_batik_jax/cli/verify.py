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

    from sp_batik_jax import devices
    from sp_batik_jax.interop import pairing, verify

    devices.set_up()
    checks: list[verify.Check] = []
    for check in verify.checks(pairing.Pairing(config), args.steps):
        if not args.json:
            print(check if checks else f"{verify.HEADING}\n{check}", flush=True)
        checks.append(check)
    misses = [check for check in checks if not check.passed]
    if args.json:
        rows = [
            check._asdict() | {"error": check.error if math.isfinite(check.error) else None, "passed": check.passed}
            for check in checks
        ]
        print(json.dumps({"passed": not misses, "checks": rows}, indent=2))
    elif not misses:
        print(f"\nAll {len(checks)} checks passed: JAX and PyTorch agree.")
    if misses:
        first = misses[0]
        raise UserError(f"{len(misses)} of {len(checks)} checks missed; look first at {first.section}: {first.name}.")
