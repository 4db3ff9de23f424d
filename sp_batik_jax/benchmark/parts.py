"""The measurements. Each compiles and warms up, then returns the function that times it: see waves.Job."""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import devices
from sp_batik_jax.benchmark.waves import Measure, Result
from sp_batik_jax.metrics.evaluation import Evaluator
from sp_batik_jax.pretrained import lpips
from sp_batik_jax.runs import Run
from sp_batik_jax.sampling import Model
from sp_batik_jax.training import calibration, clock, recipe, saving, state
from sp_batik_jax.training.monitor import Monitor
from sp_batik_jax.training.stepper import Stepper

PROFILED_STEPS = 3
CPU_IMAGES = 32


class Setup(NamedTuple):
    config: ConfigDict
    platform: str
    seconds: float = 2.0
    random_weights: bool = False
    profile: Path | None = None

    def changed(self, fields: dict[str, Any]) -> "Setup":
        return self._replace(config=configs.validate(configs.override(self.config, fields)))

    def images(self) -> UInt8[np.ndarray, "n s s 3"]:
        """As many as the paper's set has, so that memory is as in training; a CPU would take minutes to score them."""
        count, size = self.config.data.synthetic_count, self.config.model.size
        count = min(count, CPU_IMAGES) if self.platform == "cpu" else count
        return np.random.default_rng(0).integers(0, 256, (count, size, size, 3), np.uint8)


def _frozen(setup: Setup, plan: recipe.Recipe) -> recipe.Frozen:
    if not setup.random_weights:
        return recipe.load_frozen(plan)
    without = setup.changed({"discriminator.reconstruction": "none", "spe.similarity": "l2"}).config
    return recipe.load_frozen(recipe.from_config(without)) | {"lpips": lpips.random()}


def _megabytes(on_device: int | None) -> float | None:
    """The device's peak, or without one the whole process's."""
    if on_device is not None:
        return on_device / 1e6
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def machine(batch_size: int, began: float) -> Measure:
    return lambda: {
        "platform": jax.default_backend(),
        "device": jax.devices()[0].device_kind,
        "devices": devices.shardings(batch_size)[0].num_devices,
        # JAX's limit is three quarters of a card unless the user has set another share.
        "memory_gb": (jax.devices()[0].memory_stats() or {}).get("bytes_limit", 0) / 0.75e9 or None,
        "cores": len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
    }


def _first_step(setup: Setup, began: float) -> tuple[Stepper, Result]:
    devices.set_up()
    plan = recipe.from_config(setup.config)
    frozen = _frozen(setup, plan)
    training = Stepper(plan, state.initial(plan, frozen), frozen, setup.images())
    training.wait()
    ready = time.time()
    training.advance()
    training.wait()
    now = time.time()
    return training, {"start_s": now - began, "first_step_s": now - ready, "precision": np.dtype(plan.dtype).name}


def _costs(lowered: jax.stages.Lowered) -> Result:
    """XLA's own estimates: arithmetic as the step is written, and memory traffic after fusion."""
    compiled = lowered.compile().cost_analysis() or {}
    return {"flops": (lowered.cost_analysis() or compiled).get("flops"), "bytes": compiled.get("bytes accessed")}


def start(setup: Setup, began: float) -> Measure:
    """From launching Python to the end of the first step."""
    return _first_step(setup, began)[1].copy


def our_step(setup: Setup, began: float) -> Measure:
    training, found = _first_step(setup, began)
    found["peak_mb"] = _megabytes((jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use"))
    found |= _costs(training.lowered())

    def measure() -> Result:
        seconds = clock.seconds_per_call(training.advance, training.wait, setup.seconds)
        clock.require_finite(training.wait())
        if setup.profile:
            with jax.profiler.trace(setup.profile, create_perfetto_trace=True):
                for _ in range(PROFILED_STEPS):
                    training.advance()
                training.wait()
        return found | {"ms": 1000 * seconds}

    return measure


def twin_step(mode: str, setup: Setup, began: float) -> Measure:
    from sp_batik_jax.interop import timing

    devices.set_up()  # the peer gets the same allocator settings
    config, weights = setup.config, None
    if recipe.from_config(config).needs_lpips:
        weights = lpips.random() if setup.random_weights else lpips.load(config.pretrained_dir)
    runner = timing.Runner(config, mode, setup.images(), weights, "cuda" if setup.platform == "gpu" else "cpu")

    def measure() -> Result:
        seconds = clock.seconds_per_call(runner.step, runner.wait, setup.seconds)
        clock.require_finite(runner.wait())
        peak = _megabytes(runner.peak_bytes())
        if setup.profile:
            runner.profile(setup.profile, PROFILED_STEPS)
        return {"ms": 1000 * seconds, "peak_mb": peak}

    return measure


def _untrained(setup: Setup) -> state.State:
    devices.set_up()
    plan = recipe.from_config(setup.config)
    return jax.device_put(state.initial(plan, _frozen(setup, plan)))


def _model(setup: Setup) -> Model:
    untrained = _untrained(setup)
    return Model(calibration.calibrator(setup.config)(0, untrained.ema, untrained.g.singulars))


def sampling(setup: Setup, began: float) -> Measure:
    """From seeds to 8-bit tiles on the host."""
    model, seeds = _model(setup), range(16 if setup.platform == "cpu" else 256)
    model.generate(seeds)
    return lambda: {
        "images_per_s": len(seeds) / clock.seconds_per_call(lambda: model.generate(seeds), lambda: None, setup.seconds)
    }


def _evaluator(setup: Setup) -> Evaluator:
    """For as many samples as there are images, whatever `eval.samples` is."""
    config = setup.changed({"eval.samples": 0}).config
    return Evaluator(setup.images(), config.eval, config.pretrained_dir)


def evaluation(setup: Setup, began: float) -> Measure:
    """Drawing samples and scoring them on the config's metrics, once compiled and with the reals' features known."""
    evaluator, model = _evaluator(setup), _model(setup)
    evaluator.score(model)

    def measure() -> Result:
        seconds = clock.seconds_per_call(lambda: evaluator.score(model), lambda: None, setup.seconds)
        return {"seconds": seconds, "samples": evaluator.count, "metrics": list(setup.config.eval.metrics)}

    return measure


def checkpoint(setup: Setup, began: float) -> Measure:
    """How long training stands still at a checkpoint: calibration, scores, pictures and the copy to the host."""
    evaluator = _evaluator(setup) if setup.config.eval.metrics else None
    untrained, folder = _untrained(setup), tempfile.TemporaryDirectory()
    run = Run(folder.name)
    saver, monitor = saving.Saver(run, setup.config, evaluator), Monitor(run, setup.config, untrained)

    def pause(number: int) -> float:
        started = time.perf_counter()
        monitor.checkpoint(*saver.save(untrained._replace(step=untrained.step + number), 0.0), None)
        seconds = time.perf_counter() - started
        saver.wait()  # training goes on during the write
        return seconds

    def measure() -> Result:
        with folder, contextlib.closing(monitor):
            return {"seconds": pause(2)}

    pause(1)
    return measure
