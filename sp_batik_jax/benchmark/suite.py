"""Every GPU target in one command, within a time limit."""

import operator
import tempfile
import time
from collections.abc import Iterator, Mapping
from typing import Any

from sp_batik_jax import config as configs
from sp_batik_jax.benchmark import single
from sp_batik_jax.benchmark.parts import Setup
from sp_batik_jax.benchmark.waves import Job, Result, in_waves

HEADLINE = "eattn32"
# Those that differ most from the headline come first, so that a time limit drops the least.
ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "1024 px": (HEADLINE, {"model.size": 1024}),
    "512 px": (HEADLINE, {"model.size": 512}),
    "batch 32": (HEADLINE, {"train.batch_size": 32}),
    **{
        name: (name, {})
        for name in ("san16", "san8", "baseline", "eattn16", "eattn8", "spe_hvnp", "spe_hv_np", "spe_hv", "spe_np")
    },
}
_COMPARISONS = {"≥": operator.ge, "≤": operator.le, ">": operator.gt, "<": operator.lt}


def plan(setup: Setup, overrides: Mapping[str, Any], at_once: int, empty: str) -> list[list[Job]]:
    """The two starts run alone, with an `empty` cache. The rest compile `at_once`."""
    scoring = () if setup.random_weights else ("evaluation", "checkpoint")
    jobs = [single.job(part, setup) for part in ("step", "tuned", "eager", "deterministic", *scoring, "sampling")]
    for row, (name, fields) in ROWS.items():
        its_own = setup._replace(config=configs.load(name, {**overrides, **fields}), profile=None)
        jobs += [single.job(part, its_own, prefix=f"{row} ") for part in ("step", "tuned")]
    starts = [[single.job(part, setup, empty)] for part in ("cold", "cached")]
    return starts + [jobs[first : first + at_once] for first in range(0, len(jobs), at_once)]


def _targets(results: Mapping[str, Result]) -> Iterator[tuple[str, float | None, str, float]]:
    def figure(job: str, key: str, scale: float = 1.0) -> float | None:
        value = results.get(job, {}).get(key)
        return None if value is None else value * scale

    def speed_up(mode: str, prefix: str = "") -> float | None:
        ours, theirs = figure(f"{prefix}step", "ms"), figure(prefix + mode, "ms")
        return theirs / ours if ours and theirs else None

    yield "step, times the tuned twin's speed", speed_up("tuned"), "≥", 2
    yield "step, times the eager twin's speed", speed_up("eager"), "≥", 8
    yield "step, ms (the target is for an H100)", figure("step", "ms"), "≤", 6
    yield "pause at a checkpoint, s", figure("checkpoint", "seconds"), "≤", 1.5
    yield "evaluation, s", figure("evaluation", "seconds"), "<", 1
    yield "memory at 256 px, GB", figure("step", "peak_mb", 1e-3), "<", 4
    yield "memory at 1024 px, GB", figure("1024 px step", "peak_mb", 1e-3), "≤", 12
    yield "launch to first step, cold, s", figure("cold", "start_s"), "<", 90
    yield "launch to first step, cached, s", figure("cached", "start_s"), "<", 20
    for row in ROWS:
        yield f"{row}, times the tuned twin's speed", speed_up("tuned", f"{row} "), ">", 1


def summarise(setup: Setup, machine: Result, results: Mapping[str, Result]) -> Result:
    """The headline's report, with each row's times and a verdict on each target."""
    rows = {}
    for row in ROWS:
        its_own = {part: results[f"{row} {part}"] for part in ("step", "tuned")}
        report = single.summarise(setup, machine, its_own)
        rows[row] = {key: report[key] for key in ("step_ms", "torch_step_ms", "peak_memory_mb", "torch_peak_memory_mb")}
    targets = [
        {
            "name": name,
            "measured": value,
            "target": f"{sign} {bound}",
            "met": None if value is None else _COMPARISONS[sign](value, bound),
        }
        for name, value, sign, bound in _targets(results)
    ]
    return single.summarise(setup, machine, results) | {"rows": rows, "targets": targets}


def measure(setup: Setup, machine: Result, overrides: Mapping[str, Any], at_once: int, seconds: float) -> Result:
    """Runs as much of the suite as fits in `seconds`, and returns the report."""
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        results = in_waves(plan(setup, overrides, at_once, folder), deadline, reserve=setup.seconds + 1)
    return summarise(setup, machine, results)


def table(report: Result) -> str:
    """The report for a terminal."""

    def number(value: float | None) -> str:
        return f"{'-':>10}" if value is None else f"{value:10,.2f}"

    lines = [single.table(report), "", f"{'':42}{'JAX ms':>10}{'tuned ms':>10}"]
    for row, each in report["rows"].items():
        lines.append(f"{row:42}{number(each['step_ms'])}{number(each['torch_step_ms'].get('tuned'))}")
    lines += ["", f"{'':42}{'measured':>10}  target"]
    verdicts = {True: "met", False: "MISSED", None: "not measured"}
    for each in report["targets"]:
        lines.append(f"{each['name']:42}{number(each['measured'])}  {each['target']:8}{verdicts[each['met']]}")
    return "\n".join(lines)
