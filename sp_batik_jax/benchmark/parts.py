"""The measurements. Each compiles and warms up, yields, and then yields what it measured: see waves.Job."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import devices
from sp_batik_jax.benchmark import h100, traffic
from sp_batik_jax.benchmark.waves import Result, Work
from sp_batik_jax.gan import state
from sp_batik_jax.metrics.evaluation import Evaluator
from sp_batik_jax.pretrained import lpips
from sp_batik_jax.pretrained.weights import Weights
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.runs.sampling import Model
from sp_batik_jax.training import calibration, clock, health, parts
from sp_batik_jax.training.monitor import Monitor
from sp_batik_jax.training.saver import Saver
from sp_batik_jax.training.stepper import Stepper

SETTLING_STEPS = 2
PROFILED_STEPS = 3
CPU_IMAGES = 32


class Setup(NamedTuple):
    """What every measurement is given."""

    config: ConfigDict
    platform: str
    seconds: float = 2.0
    random_weights: bool = False
    profile: Path | None = None

    def changed(self, fields: dict[str, Any]) -> "Setup":
        """With these fields of its config replaced."""
        return self._replace(config=configs.validate(configs.override(self.config, fields)))

    def images(self) -> UInt8[np.ndarray, "n s s 3"]:
        """As many as the paper's set has, so that memory is as in training; a CPU would take minutes to score them."""
        count, size = self.config.data.synthetic_count, self.config.model.size
        count = min(count, CPU_IMAGES) if self.platform == "cpu" else count
        return np.random.default_rng(0).integers(0, 256, (count, size, size, 3), np.uint8)

    def lpips_weights(self) -> Weights | None:
        """None if the step needs none."""
        if not parts.needs_lpips(self.config):
            return None
        return lpips.random() if self.random_weights else lpips.load(self.config.pretrained_dir)

    def untrained(self) -> tuple[state.Gan, state.State]:
        """The config's parts, and their state at step 0."""
        gan = parts.from_config(self.config, self.lpips_weights())
        return gan, state.initial(gan, self.config.seed)

    def model(self) -> Model:
        """An untrained generator, ready to draw."""
        gan, start = self.untrained()
        return Model(calibration.snapshot(self.config, gan.generator, 0, start.ema, start.g.singulars))

    def evaluator(self) -> Evaluator:
        """For as many samples as there are images, whatever `eval.samples` is."""
        return Evaluator(self.images(), self.changed({"eval.samples": 0}).config.eval, self.config.pretrained_dir)


def _megabytes(on_device: int | None) -> float | None:
    """The device's peak, or without one the whole process's."""
    if on_device is not None:
        return on_device / 1e6
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def _peak_on_device() -> int | None:
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def _settled(step: Callable[[], object], wait: Callable[[], float], setup: Setup) -> float:
    """A step's seconds, once the heap has stopped growing: fresh pages can double the time on a CPU."""
    for _ in range(SETTLING_STEPS):
        step()
        wait()
    seconds = clock.seconds_per_call(step, wait, setup.seconds)
    clock.require_finite(wait())
    return seconds


def machine(batch_size: int) -> Work:
    """The devices and cores that the other parts will have."""
    yield {
        "platform": jax.default_backend(),
        "device": jax.devices()[0].device_kind,
        "devices": devices.shardings(batch_size)[0].num_devices,
        # JAX's limit is three quarters of a card unless the user has set another share.
        "memory_gb": (jax.devices()[0].memory_stats() or {}).get("bytes_limit", 0) / 0.75e9 or None,
        "cores": len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
    }


def _first_step(setup: Setup) -> tuple[Stepper, Result]:
    gan, start = setup.untrained()
    training = Stepper(setup.config, gan, start, setup.images())
    training.wait()
    ready = time.perf_counter()
    training.advance()
    training.wait()
    return training, {"first_step_s": time.perf_counter() - ready, "precision": np.dtype(gan.dtype).name}


def start(setup: Setup) -> Work:
    """From launch to the end of the first step."""
    yield _first_step(setup)[1]


def our_step(setup: Setup) -> Work:
    """The step that training calls: its time, memory, arithmetic and traffic."""
    training, found = _first_step(setup)
    yield found
    seconds, peak = _settled(training.advance, training.wait, setup), _megabytes(_peak_on_device())
    if setup.profile:
        with jax.profiler.trace(setup.profile, create_perfetto_trace=True):
            for _ in range(PROFILED_STEPS):
                training.advance()
            training.wait()
    # Arithmetic as the step is written, and memory traffic after fusion. XLA's count of that would include barriers.
    lowered = training.lowered()
    moved = sum(size for _, size in traffic.kernels(lowered.compile().as_text() or ""))
    flops = (lowered.cost_analysis() or {}).get("flops")  # none on a GPU, where the fused count leaves out cuDNN's
    yield {"ms": 1000 * seconds, "peak_mb": peak, "flops": flops, "bytes": moved}


def twin_step(mode: str, setup: Setup) -> Work:
    """The twin's step, "eager" or "tuned": its time and memory."""
    from sp_batik_jax.interop import timing

    with timing.tuned_kernels():
        runner = timing.Runner(setup.config, mode, setup.images(), setup.lpips_weights(), setup.platform == "gpu")
        yield {}
        seconds, peak = _settled(runner.step, runner.wait, setup), _megabytes(runner.peak_bytes())
        if setup.profile:
            runner.profile(setup.profile, PROFILED_STEPS)
    yield {"ms": 1000 * seconds, "peak_mb": peak, "precision": "bfloat16" if runner.bfloat16 else "float32"}


def sampling(setup: Setup) -> Work:
    """From seeds to 8-bit tiles on the host."""
    model, seeds = setup.model(), range(16 if setup.platform == "cpu" else 256)
    model.generate(seeds)
    yield {}
    seconds = clock.seconds_per_call(lambda: model.generate(seeds), lambda: None, setup.seconds)
    yield {"images_per_s": len(seeds) / seconds}


def evaluation(setup: Setup) -> Work:
    """Drawing samples and scoring them on the config's metrics, once compiled and with the reals' features known."""
    evaluator, model = setup.evaluator(), setup.model()
    evaluator.score(model)
    yield {"samples": evaluator.count, "metrics": list(setup.config.eval.metrics)}
    yield {"seconds": clock.seconds_per_call(lambda: evaluator.score(model), lambda: None, setup.seconds)}


def checkpoint(setup: Setup) -> Work:
    """How long training stands still at a checkpoint: calibration, scores, pictures and the copy to the host."""
    config, (gan, untrained) = setup.config, setup.untrained()
    with tempfile.TemporaryDirectory() as folder:
        run, untrained = Run(folder), jax.device_put(untrained)
        run.begin(config, {"fingerprint": "random", "count": 0}, setup.platform)
        saver = Saver(run, config, gan.generator, setup.evaluator() if config.eval.metrics else None)
        with contextlib.closing(Monitor(run, config, untrained, setup.images())) as monitor:
            for number in (1, 2):  # the first compiles
                began = time.perf_counter()
                model, score = saver.save(untrained._replace(step=untrained.step + number), 0.0)
                health.measure(tiles := model.generate(range(health.JUDGED)))
                monitor.checkpoint(model, tiles, score, None)
                seconds = time.perf_counter() - began
                saver.wait()  # training goes on during the write
                if number == 1:
                    yield {}
    yield {"seconds": seconds}


def compile_for_h100(setup: Setup) -> Work:
    """What the step would launch on a card that is not there."""
    yield h100.figures(setup.config)


WORK = {"step": our_step, "deterministic": our_step, "cold": start, "cached": start}
WORK |= {"sampling": sampling, "evaluation": evaluation, "checkpoint": checkpoint, "h100": compile_for_h100}
