"""The loop round the step: set-up, resuming, logging and checkpoints."""

import collections
import contextlib
import functools
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from sp_batik_jax import config as configs
from sp_batik_jax import devices, symmetry
from sp_batik_jax.data import listing, sources
from sp_batik_jax.errors import Diverged, UserError
from sp_batik_jax.gan import state
from sp_batik_jax.images import resampling
from sp_batik_jax.metrics.evaluation import Evaluator
from sp_batik_jax.prepare import advice
from sp_batik_jax.runs import checkpoints, retention
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.training import fine_tuning, health, parts, saver
from sp_batik_jax.training.stepper import Stepper

# The host runs this many steps ahead of an accelerator: enough to keep it fed, few enough to answer Ctrl-C soon.
STEPS_IN_FLIGHT = 16
# A checkpoint that is not scored, so that a new run soon has pictures.
FIRST_LOOK = 50
_DAY = 86_400
_TIMED = 3  # steps, before a slow CPU is warned of


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Notes the first Ctrl-C, SIGTERM or SIGHUP. A second one ends the process at once, which is as safe as kill -9."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)

    numbers = (
        (signal.SIGINT, *devices.ending_signals()) if threading.current_thread() is threading.main_thread() else ()
    )
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _say(message: str) -> None:
    if message:
        tqdm.write(message, sys.stderr)


def load_data(config: ConfigDict) -> sources.Dataset:
    """The config's images, unless they are blank or lack the symmetry that it enforces."""
    size, group = configs.drawn_size(config), configs.enforced_group(config)
    data = sources.load(config.data.source, size, config.data.synthetic_count, group)
    _say(health.blank_warning(data.images, config.data.source))
    exact, flips = symmetry.group(config.symmetry.exact or "p1"), {op for each in parts.spe_sets(config) for op in each}
    advice.require_symmetry(data.images, exact, "config.symmetry.exact", config.data.source)
    advice.require_symmetry(data.images, flips, "config.spe.flips", config.data.source)
    return data


def training_tiles(config: ConfigDict, data: sources.Dataset) -> sources.Stack:
    """An ink model's are shrunk sharply. Flat inks can't imitate a blur, and score worse for trying."""
    if data.images.shape[1] == config.model.size:
        return data.images
    shrunk = functools.partial(
        resampling.as_tile, size=config.model.size, hexagonal=data.cell.is_hexagonal, kernel=resampling.LANCZOS
    )
    return np.stack(list(listing.in_parallel(shrunk, list(data.images), "Resizing")))


def _starting_point(run: Run, config: ConfigDict, gan: state.Gan, own: dict[str, Any]) -> tuple[state.State, float]:
    """The state to go on from, and the training time behind it."""
    if arrays := checkpoints.read_latest(run):
        seconds, template = float(arrays.pop(saver.SECONDS)), state.template(gan)
        with contextlib.suppress(KeyError):
            if len(arrays) == len(jax.tree.leaves(template)):
                return checkpoints.from_names(template, arrays), seconds
        raise UserError(f"{run.path} holds other networks or optimisers; restore those, or choose another --workdir.")
    if config.train.init_from:
        return fine_tuning.inherit(config, gan, own.get("generator")), 0.0
    return state.initial(gan, config.seed), 0.0


def slowness_warning(seconds: float, steps: int) -> str:
    """For a CPU that takes `seconds` over each of the `steps` that are left."""
    if seconds * steps < _DAY / 4:
        return ""
    return (
        f"On this CPU a step takes {seconds:.1f} s, so the run needs about {seconds * steps / _DAY:.1f} days. Use a "
        "GPU, or a form that trains in minutes, such as --config=eattn32:small."
    )


def out_of_patience(fids: list[float], patience: int) -> bool:
    """Whether the last `patience` scores have all failed to beat an earlier one."""
    return 0 < patience < len(fids) and min(fids[-patience:]) >= min(fids[:-patience])


class _Trainer:
    def __init__(self, run: Run, config: ConfigDict, own: dict[str, Any]) -> None:
        self.run, self.config = run, config
        data = load_data(config)
        tiles = training_tiles(config, data)
        gan = parts.from_config(config, reals=tiles, **own)
        if "data_operations" not in own:
            gan = gan.replace(data_operations=tuple(filter(data.typical.allows, gan.data_operations)))
        evaluator = (
            Evaluator(data.images, config.eval, config.pretrained_dir, cell=data.cell) if config.eval.metrics else None
        )
        whole, _ = devices.shardings(config.train.batch_size)
        device = f"{whole.num_devices} × {jax.devices()[0].device_kind}, {np.dtype(gan.dtype).name}"
        run.require_same_data(config.data.source, data.fingerprint, len(data.images))
        start, self.seconds = _starting_point(run, config, gan, own)
        retention.carry_over(run, config)
        described = {"fingerprint": data.fingerprint, "count": len(data.images), "cell": data.cell._asdict()}
        run.begin(config, described, device, parts.names(own))
        self.stepper, self.step = Stepper(config, gan, start, tiles), int(start.step)
        self.first_step = self.step
        _say(f"{run.path}: step {self.step:,}, {len(data.images):,} images, {device}")
        self.saver = saver.Saver(run, config, gan.generator, evaluator, data.cell)
        # Only now, after every refusal: tensorboardX spends seconds importing torch wherever that is installed.
        from sp_batik_jax.training.monitor import Monitor

        self.monitor = Monitor(run, config, start, data.images, data.cell)
        self.watch = health.Watch(data.images, config.train)
        self.fids = {at: score["fid"] for at, score in run.scores().items() if "fid" in score and at <= self.step}

    def on_schedule(self) -> bool:
        return self.step % self.config.train.checkpoint_every == 0 or self.step == self.config.train.steps

    def finished(self) -> bool:
        return self.step >= self.config.train.steps or out_of_patience([*self.fids.values()], self.config.eval.patience)

    def advance(self, until: int, caught: list[int], progress: tqdm) -> None:
        """Takes steps up to a log point, then logs their means."""
        on_cpu, first, began = jax.default_backend() == "cpu", self.step, time.perf_counter()
        in_flight: collections.deque[jax.Array] = collections.deque(maxlen=2 if on_cpu else STEPS_IN_FLIGHT)
        while self.step < until and not (caught and in_flight):
            in_flight.append(self.stepper.advance().values)
            if self.step == self.first_step:  # that step was compiled, which is not training time
                began = time.perf_counter()
                progress.unpause()
            in_flight[0].block_until_ready()
            self.step += 1
            progress.update()
            if on_cpu and self.step == self.first_step + _TIMED:
                self.stepper.wait()
                each = (time.perf_counter() - began) / (self.step - first)
                _say(slowness_warning(each, self.config.train.steps - self.step))
        means, sound = self.stepper.means()
        elapsed = time.perf_counter() - began
        self.seconds += elapsed
        if first + sound < self.step:
            self.saver.wait()
            raise saver.diverged(self.run, first + sound + 1)
        self.monitor.scalars(self.step, means | {"images_per_second": sound * self.config.train.batch_size / elapsed})
        latest_fid = {"fid": self.fids[max(self.fids)]} if self.fids else {}
        progress.set_postfix({"d": means["loss/d"], "g": means["loss/g"]} | latest_fid)
        self.saver.wait(block=False)

    def checkpoint(self, scored: bool) -> None:
        """Saves, scores and judges this step. On resuming, what was logged for it is not logged again."""
        was_scored, report = self.step in self.run.scores(), self.stepper.report
        model, score = self.saver.save(self.stepper.state, self.seconds, scored)
        self.fids |= {self.step: score["fid"]} if score and "fid" in score else {}
        tiles = model.generate(range(health.JUDGED))
        signs = health.measure(tiles)
        if score and (report or not was_scored):
            self.monitor.scalars(self.step, {f"eval/{name}": score[name] for name in configs.METRICS if name in score})
        if report:
            diversity = {"diversity/samples": signs.diversity, "diversity/data": self.watch.reals.diversity}
            self.monitor.scalars(self.step, diversity)
            self.monitor.checkpoint(model, tiles, score, report)
        devices.release_freed_memory()
        self.watch.see(self.step, signs)
        if self.watch.hopeless:
            raise Diverged(
                f"Stopped at step {self.step:,}, which is saved, since for {self.config.train.give_up_after:,} steps "
                f"nothing has mended: {self.watch.fault} To go on regardless, add --config.train.give_up_after=0."
            )
        if self.watch.fault and not self.finished():
            _say(f"At step {self.step:,} {self.watch.fault}")

    def train(self, caught: list[int]) -> None:
        fields = self.config.train
        if self.step:  # completes what a signal left out, such as a score that was due
            self.checkpoint(scored=self.on_schedule())
        with tqdm(total=fields.steps, initial=self.step, unit="step", smoothing=0.05, mininterval=1) as progress:
            while not self.finished():
                next_log, next_checkpoint = (
                    (self.step // every + 1) * every for every in (fields.log_every, fields.checkpoint_every)
                )
                next_save = min(stop for stop in (next_checkpoint, FIRST_LOOK, fields.steps) if stop > self.step)
                self.advance(min(next_log, next_save), caught, progress)
                if caught or self.step == next_save:
                    self.checkpoint(scored=self.on_schedule() and not caught)
                    if caught:
                        return


def train(config: ConfigDict, workdir: str | Path, **own: Any) -> Run:
    """Trains to `config.train.steps`, resuming if the folder holds a run. After a signal it saves, then exits.

    `own` replaces fields of `gan.state.Gan`, such as `g_optimiser` or `d_terms`; docs/extending.md lists them.
    """
    run, config = Run(workdir), configs.validate(configs.complete(config))
    with run.locked():
        config = run.resumed_with(config)
        run.require_same(config, parts.names(own))
        trainer = _Trainer(run, config, own)
        with _caught_signals() as caught, contextlib.closing(trainer.monitor):
            try:
                trainer.train(caught)
            finally:
                trainer.saver.wait()
    if caught:
        _say(f"Saved step {trainer.step:,}. The same command resumes.")
        raise SystemExit(128 + caught[0])
    if trainer.step < config.train.steps:
        _say(f"Stopped early: no better FID in {config.eval.patience} checkpoints.")
    ending = f"Training has ended, but {trainer.watch.fault}" if trainer.watch.fault else "Done."
    _say(f"{ending} The latest samples are in {run.path / 'samples.png'}.")
    return run
