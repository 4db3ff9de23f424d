"""What happens at a checkpoint: calibrate and score on the device, then write in the background."""

from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from sp_batik_jax import model_file
from sp_batik_jax.errors import Diverged
from sp_batik_jax.metrics.evaluation import Evaluator
from sp_batik_jax.runs import Run
from sp_batik_jax.sampling import Model
from sp_batik_jax.training import calibration, checkpoints
from sp_batik_jax.training.background import Background
from sp_batik_jax.training.state import State

SECONDS = "seconds"  # stored beside the state: the time spent in steps so far


def diverged(run: Run, step: int) -> Diverged:
    saved = checkpoints.steps(run)
    spared = f"checkpoint {saved[-1]} is intact" if saved else "nothing was saved"
    return Diverged(
        f"Training met a non-finite number at step {step}; {spared}. Try --config.train.precision=float32, or a new "
        "run with a lower --config.train.learning_rate."
    )


class Saver:
    """The checkpoint is written first, so a snapshot or score never runs ahead of what can be resumed."""

    def __init__(self, run: Run, config: ConfigDict, evaluator: Evaluator | None = None) -> None:
        self._run, self._config, self._evaluator = run, config, evaluator
        self._calibrate = calibration.calibrator(config)
        self._writer = checkpoints.Writer(run, config.train.keep_checkpoints)
        self._background = Background()

    def is_complete(self, step: int) -> bool:
        """False if a process died between writing this step's checkpoint and its snapshot or score."""
        return step in self._run.steps() and (self._evaluator is None or step in self._run.scores())

    def save(self, state: State, seconds: float, scored: bool = True) -> tuple[Model, dict[str, Any] | None]:
        step = int(state.step)
        calibrated = self._calibrate(step, state.ema, state.g.singulars)[3:]
        host_state, host_snapshot = jax.device_get((state, calibrated))
        # Every EMA weight has a part in these, and the losses have vouched for the rest of the state.
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(host_snapshot)):
            raise diverged(self._run, step)
        model, score = Model(model_file.Snapshot(self._config, step, host_state.ema, *host_snapshot)), None
        if scored and self._evaluator:
            score = {"step": step, SECONDS: round(seconds, 3)} | self._evaluator.score(model)
        arrays = checkpoints.by_name(host_state) | {SECONDS: np.array(seconds)}
        self.wait()
        self._background.submit(self._write, arrays, model.snapshot, score)
        return model, score

    def _write(self, arrays: checkpoints.Arrays, snapshot: model_file.Snapshot, score: dict[str, Any] | None) -> None:
        if snapshot.step not in checkpoints.steps(self._run):
            self._writer.write(snapshot.step, arrays, (score or {}).get("fid"))
        model_file.write(self._run.generator_file(snapshot.step), snapshot)
        if score:
            self._run.add_score(score)
        self._run.prune_generators(self._config.train.keep_checkpoints, self._config.train.snapshot_every)

    def wait(self, block: bool = True) -> None:
        """Raises whatever the last write raised."""
        self._background.wait(block)
