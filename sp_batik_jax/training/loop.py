"""The loop round the step: set-up, resuming, logging and checkpoints."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from sp_batik_jax import devices, symmetry
from sp_batik_jax.data import inspection, sources
from sp_batik_jax.metrics.evaluation import Evaluator
from sp_batik_jax.runs import Run
from sp_batik_jax.training import checkpoints, fine_tuning, recipe, saving, state
from sp_batik_jax.training.stepper import Stepper

# The host runs this many steps ahead of an accelerator: enough to keep it fed, few enough to answer Ctrl-C soon.
STEPS_IN_FLIGHT = 16


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Notes the first Ctrl-C or SIGTERM. A second one ends the process at once, which is as safe as kill -9."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def load_data(plan: recipe.Recipe) -> sources.Dataset:
    config = plan.config
    data = sources.load(config.data.source, config.model.size, config.data.synthetic_count)
    inspection.require_symmetry(data.images, symmetry.group(plan.group), "config.symmetry.exact")
    inspection.require_symmetry(data.images, {op for each in plan.spe_sets for op in each}, "config.spe.flips")
    return data


def _starting_point(run: Run, plan: recipe.Recipe, frozen: recipe.Frozen) -> tuple[state.State, float]:
    """The state to go on from, and the training time behind it."""
    if arrays := checkpoints.read_latest(run):
        return checkpoints.from_names(state.template(plan, frozen), arrays), float(arrays[saving.SECONDS])
    fresh, source = state.initial(plan, frozen), plan.config.train.init_from
    return fine_tuning.inherit(plan, fresh, Path(source)) if source else fresh, 0.0


def out_of_patience(fids: list[float], patience: int) -> bool:
    """Whether the last `patience` scores have all failed to beat an earlier one."""
    return 0 < patience < len(fids) and min(fids[-patience:]) >= min(fids[:-patience])


class _Trainer:
    def __init__(self, run: Run, plan: recipe.Recipe) -> None:
        self.run, self.config = run, plan.config
        data = load_data(plan)
        frozen = recipe.load_frozen(plan)
        config, batch_size = self.config, self.config.train.batch_size
        evaluator = Evaluator(data.images, config.eval, config.pretrained_dir) if config.eval.metrics else None
        whole, _ = devices.shardings(batch_size)
        device = f"{whole.num_devices} × {jax.devices()[0].device_kind}, {np.dtype(plan.dtype).name}"
        run.begin(config, {"fingerprint": data.fingerprint, "count": len(data.images)}, device)
        start, self.seconds = _starting_point(run, plan, frozen)
        self.stepper, self.step = Stepper(plan, start, frozen, data.images), int(start.step)
        print(f"{run.path}: step {self.step:,}, {len(data.images):,} images, {device}", file=sys.stderr)
        self.saver = saving.Saver(run, config, evaluator)
        # Only now, after every refusal: tensorboardX spends seconds importing torch wherever that is installed.
        from sp_batik_jax.training.monitor import Monitor

        self.monitor = Monitor(run, config, start)
        self.fids = [score["fid"] for at, score in run.scores().items() if "fid" in score and at <= self.step]

    def on_schedule(self) -> bool:
        return self.step % self.config.train.checkpoint_every == 0 or self.step == self.config.train.steps

    def finished(self) -> bool:
        return self.step >= self.config.train.steps or out_of_patience(self.fids, self.config.eval.patience)

    def advance(self, until: int, caught: list[int], progress: tqdm) -> None:
        """Takes steps up to a log point, then logs their means."""
        ahead = 1 if jax.default_backend() == "cpu" else STEPS_IN_FLIGHT
        values: list[jax.Array] = []
        began = time.perf_counter()
        while self.step < until and not (caught and values):
            compiles = self.stepper.report is None
            report = self.stepper.advance()
            if compiles:  # which is not training time
                began = time.perf_counter()
                progress.unpause()
            self.step += 1
            values.append(report.values)
            if len(values) > ahead:
                values[-1 - ahead].block_until_ready()
            progress.update()
        table = np.array(jax.device_get(values))
        elapsed = time.perf_counter() - began
        self.seconds += elapsed
        if not (finite := np.isfinite(table).all(1)).all():
            self.saver.wait()
            raise saving.diverged(self.run, self.step - len(table) + 1 + int(finite.argmin()))
        means = dict(zip(report.names, table.mean(0).tolist(), strict=True))
        self.monitor.scalars(
            self.step, means | {"images_per_second": len(table) * self.config.train.batch_size / elapsed}
        )
        progress.set_postfix(
            {"d": means["loss/d"], "g": means["loss/g"]} | ({"fid": self.fids[-1]} if self.fids else {})
        )
        self.saver.wait(block=False)

    def checkpoint(self, scored: bool) -> None:
        model, score = self.saver.save(self.stepper.state, self.seconds, scored)
        self.fids += [score["fid"]] if score and "fid" in score else []
        self.monitor.checkpoint(model, score, self.stepper.report)

    def train(self, caught: list[int]) -> None:
        fields, on_schedule = self.config.train, self.on_schedule()
        if self.step and (self.step not in self.run.steps() or (on_schedule and not self.saver.is_complete(self.step))):
            self.checkpoint(scored=on_schedule)
        with tqdm(total=fields.steps, initial=self.step, unit="step", smoothing=0.05, mininterval=1) as progress:
            while not self.finished():
                stops = [(self.step // every + 1) * every for every in (fields.log_every, fields.checkpoint_every)]
                self.advance(min(*stops, fields.steps), caught, progress)
                if caught or self.on_schedule():
                    self.checkpoint(scored=not caught)
                    if caught:
                        return


def train(config: ConfigDict, workdir: str | Path) -> Run:
    """Trains to `config.train.steps`, resuming if the folder holds a run. After a signal it saves, then exits."""
    devices.set_up()
    run, plan = Run(workdir), recipe.from_config(config)
    with run.locked():
        run.require_same_config(config)
        trainer = _Trainer(run, plan)
        with _caught_signals() as caught, contextlib.closing(trainer.monitor):
            try:
                trainer.train(caught)
            finally:
                trainer.saver.wait()
    if caught:
        print(f"Saved step {trainer.step:,}. The same command resumes.", file=sys.stderr)
        raise SystemExit(128 + caught[0])
    if trainer.step < config.train.steps:
        print(f"Stopped early: no better FID in {config.eval.patience} checkpoints.", file=sys.stderr)
    return run
