"""The benchmark of one config. Its parts run one after another, each alone on the machine."""

import functools
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from importlib import metadata

from ml_collections import ConfigDict

from sp_batik_jax.benchmark import parts
from sp_batik_jax.benchmark.parts import Setup
from sp_batik_jax.benchmark.waves import FAILED, Job, Result, in_waves
from sp_batik_jax.errors import UserError
from sp_batik_jax.interop import support

FORMAT = 1
MODES = ("eager", "tuned")
# torch.compile takes many minutes on a CPU, and a CPU's results are always deterministic.
GPU_ONLY_BY_DEFAULT = ("tuned", "deterministic", "checkpoint")


def describe_machine(config: ConfigDict) -> Result:
    """Asked of another process, so that this one never holds the GPU."""
    (found,) = in_waves([[Job("the machine", functools.partial(parts.machine, config.train.batch_size))]]).values()
    if FAILED in found:
        raise UserError(f"JAX does not start ({found[FAILED]}); check its installation.")
    installed = {each.name: each for each in metadata.distributions()}
    del found["start_s"]
    return found | {"versions": {name: installed[name].version for name in ("jax", "torch") if name in installed}}


def default_parts(setup: Setup, every: Collection[str]) -> list[str]:
    """Those that suit this machine and config."""
    left_out = {"h100", *(GPU_ONLY_BY_DEFAULT if setup.platform == "cpu" else ())}
    if setup.random_weights:  # scores need the real extractors
        left_out |= {"evaluation", "checkpoint"}
    if not setup.config.eval.metrics:
        left_out.add("evaluation")
    try:
        support.require_twin(setup.config)
    except UserError as error:
        print(f"The twin is left out. {error}", file=sys.stderr)
        left_out |= set(MODES)
    return [part for part in every if part not in left_out]


def job(part: str, setup: Setup, cache: str = "", prefix: str = "") -> Job:
    """`cache` replaces the usual folder of compiled programs."""
    if part in MODES:
        environment = {"JAX_PLATFORMS": "cpu", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": str(int(part == "tuned"))}
        return Job(prefix + part, functools.partial(parts.twin_step, part, setup), environment)
    if part == "h100":  # the plugin must not look for a card, and can't cache a program for an absent one
        environment = {
            "JAX_PLATFORMS": "cpu",
            "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
            "JAX_ENABLE_COMPILATION_CACHE": "0",
        }
        return Job(prefix + part, functools.partial(parts.WORK[part], setup), environment)
    if part == "deterministic":  # the other setting, whichever the config has
        setup = setup.changed({"train.deterministic": not setup.config.train.deterministic})._replace(profile=None)
    environment = {"JAX_COMPILATION_CACHE_DIR": cache} if cache else {}
    return Job(prefix + part, functools.partial(parts.WORK[part], setup), environment)


def summarise(setup: Setup, machine: Result, results: Mapping[str, Result]) -> Result:
    """The report. What was not measured is None, or missing from its mapping."""
    done = {part: result for part, result in results.items() if FAILED not in result}
    ours, config = done.get("step", {}), setup.config
    starts = {"cold": done["cold"], "cached": done.get("cached", ours)} if "cold" in done else {}
    other, scoring = done.get("deterministic", {}), done.get("evaluation")
    with_it, without = (ours, other) if config.train.deterministic else (other, ours)
    return {
        "format": FORMAT,
        **machine,
        "size": config.model.size,
        "batch_size": config.train.batch_size,
        "precision": ours.get("precision"),
        "random_weights": setup.random_weights,
        "step_ms": ours.get("ms"),
        "torch_step_ms": {mode: done[mode]["ms"] for mode in MODES if mode in done},
        "torch_precision": {mode: done[mode].get("precision") for mode in MODES if mode in done},
        "peak_memory_mb": ours.get("peak_mb"),
        "torch_peak_memory_mb": {mode: done[mode]["peak_mb"] for mode in MODES if mode in done},
        "flops": ours.get("flops"),
        "bytes": ours.get("bytes"),
        "start_s": {kind: each["start_s"] for kind, each in starts.items() if each},
        "compile_s": {kind: each["first_step_s"] - ours["ms"] / 1000 for kind, each in starts.items() if ours},
        "deterministic_cost": with_it["ms"] / without["ms"] - 1 if ours and other else None,
        "sampling_images_per_s": done.get("sampling", {}).get("images_per_s"),
        "evaluation": scoring and {key: scoring[key] for key in ("seconds", "samples", "metrics")},
        "checkpoint_s": done.get("checkpoint", {}).get("seconds"),
        "h100": done.get("h100") and {key: value for key, value in done["h100"].items() if key != "start_s"},
        FAILED: {part: result[FAILED] for part, result in results.items() if FAILED in result},
    }


def measure(setup: Setup, machine: Result, chosen: Collection[str]) -> Result:
    """Runs the chosen parts, and returns the report."""
    with tempfile.TemporaryDirectory() as empty:
        jobs = [job(part, setup) for part in chosen if part not in ("start", "step")]
        if "start" in chosen:  # the step's own process gives the cached start
            jobs = [job("cold", setup, empty), job("step", setup, empty), *jobs]
        elif "step" in chosen or "deterministic" in chosen:
            jobs = [job("step", setup), *jobs]
        return summarise(setup, machine, in_waves([[each] for each in jobs]))


def _rows(report: Result) -> Iterator[tuple[str, str]]:
    ours = report["step_ms"]
    if ours:
        rate = 1000 * report["batch_size"] / ours
        yield f"step, JAX, {report['precision']}", f"{ours:,.2f} ms ({rate:,.1f} images/s)"
    for mode, ms in report["torch_step_ms"].items():
        label = f"step, PyTorch {mode}, {report['torch_precision'][mode]}"
        yield label, f"{ms:,.2f} ms" + (f" ({ms / ours:.2f} × ours)" if ours else "")
    if report["deterministic_cost"] is not None:
        yield "cost of train.deterministic", f"{report['deterministic_cost']:+.1%}"
    if report["flops"]:
        yield "arithmetic a step", f"{report['flops'] / 1e9:,.1f} GFLOP ({report['flops'] / ours / 1e9:,.3f} TFLOP/s)"
    if report["bytes"]:
        yield "memory traffic a step", f"{report['bytes'] / 1e9:,.2f} GB ({report['bytes'] / ours / 1e6:,.1f} GB/s)"
    peaks = {"JAX": report["peak_memory_mb"]} | {f"PyTorch {k}": mb for k, mb in report["torch_peak_memory_mb"].items()}
    whose = " (the whole process)" if report["platform"] == "cpu" else ""
    yield from ((f"peak memory, {name}", f"{mb:,.0f} MB{whose}") for name, mb in peaks.items() if mb)
    for kind, seconds in report["start_s"].items():
        compiling = f" ({report['compile_s'][kind]:.1f} s to compile the step)" if kind in report["compile_s"] else ""
        yield f"launch to first step, {kind}", f"{seconds:.1f} s{compiling}"
    if report["sampling_images_per_s"]:
        yield "sampling", f"{report['sampling_images_per_s']:,.1f} images/s"
    if scoring := report["evaluation"]:
        rate = scoring["samples"] / scoring["seconds"]
        yield "evaluation", f"{scoring['seconds']:.2f} s for {scoring['samples']:,} samples ({rate:,.1f} images/s)"
    if report["checkpoint_s"]:
        yield "pause at a checkpoint", f"{report['checkpoint_s']:.2f} s"
    if card := report["h100"]:
        yield "compiled for an H100", f"{card['kernels']:,} kernels, {card['bytes'] / 1e9:.1f} GB of traffic a step"
        yield "memory on an H100", f"{card['arguments_mb']:,.0f} MB held, {card['scratch_mb']:,.0f} MB of scratch"
    yield from ((part, f"failed: {reason}") for part, reason in report[FAILED].items())


def table(report: Result) -> str:
    """The report for a terminal."""
    device = (
        f"{report['cores']} CPU cores" if report["platform"] == "cpu" else f"{report['devices']} × {report['device']}"
    )
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    lines = [f"{report['size']} px, batch {report['batch_size']}, random images; {device}; {versions}"]
    lines += ["VGG's weights are random, which is good for timing only."] if report["random_weights"] else []
    lines += ["The twin runs on one device."] if report["devices"] > 1 and report["torch_step_ms"] else []
    return "\n".join([*lines, "", *(f"{label:32}{value}" for label, value in _rows(report))])
