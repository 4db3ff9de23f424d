"""What happens at a checkpoint: calibrate and score on the device, then write in the background."""

from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from sp_batik_jax.errors import Diverged, UserError
from sp_batik_jax.gan.generator import Generator
from sp_batik_jax.gan.state import State
from sp_batik_jax.metrics.evaluation import Evaluator
from sp_batik_jax.runs import checkpoints, model_file, retention
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.runs.sampling import Model
from sp_batik_jax.symmetry.cell import SQUARE, Cell
from sp_batik_jax.training import calibration

SECONDS = "seconds"  # stored beside the state: the time spent in steps so far


def diverged(run: Run, step: int) -> Diverged:
    """The error for a non-finite number, saying what was spared."""
    saved = run.checkpoint_steps()
    spared = f"checkpoint {saved[-1]} is intact" if saved else "nothing was saved"
    return Diverged(
        f"Training met a non-finite number at step {step}; {spared}. Try --config.train.precision=float32, or a new "
        "run with a lower --config.train.learning_rate."
    )


class Saver:
    """Writes whichever of a step's checkpoint, generator and score the run lacks, and never replaces one."""

    def __init__(
        self,
        run: Run,
        config: ConfigDict,
        generator: Generator,
        evaluator: Evaluator | None = None,
        cell: Cell = SQUARE,
    ) -> None:
        self._run, self._config, self._generator, self._evaluator = run, config, generator, evaluator
        self._cell = cell
        self._writing: checkpoints.Writing | None = None

    def _snapshot(self, state: State) -> model_file.Snapshot:
        step = int(state.step)
        if step in self._run.steps():  # tiles may have been drawn from it
            try:
                return model_file.read(self._run.generator_file(step))
            except UserError:  # the state has all that it was made from
                self._run.set_aside(self._run.generator_file(step), "generator", step)
        snapshot = calibration.snapshot(self._config, self._generator, step, state.ema, state.g.singulars)
        # Every EMA weight has a part in these, and the losses have vouched for the rest of the state.
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((snapshot.singulars, snapshot.batch_stats))):
            raise diverged(self._run, step)
        return snapshot._replace(cell=self._cell)

    def save(self, state: State, seconds: float, scored: bool = True) -> tuple[Model, dict[str, Any] | None]:
        """Starts writing the state, and returns its generator and any score."""
        self.wait()
        run, model = self._run, Model(self._snapshot(state), generator=self._generator)
        step, is_new = model.step, model.step not in run.steps()
        score = None if is_new and step not in run.checkpoint_steps() else run.scores().get(step)
        if scored and self._evaluator and not score:
            score = {"step": step, SECONDS: round(seconds, 3)} | self._evaluator.score(model)

        def write_the_rest() -> None:
            if is_new:
                model_file.write(run.generator_file(step), model.snapshot)
            if score:
                run.add_score(score)

        if step in run.checkpoint_steps():
            write_the_rest()
        else:
            arrays = checkpoints.by_name(state) | {SECONDS: np.array(seconds)}
            self._writing = checkpoints.Writing(run, step, arrays, write_the_rest)
        return model, score

    def wait(self, block: bool = True) -> None:
        """Once the last write is whole, deletes what it supersedes. Raises whatever that write raised."""
        writing, self._writing = self._writing, None
        if writing and writing.finished(block):
            retention.prune(self._run)
        else:
            self._writing = writing
