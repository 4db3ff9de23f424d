"""Full training states in Orbax checkpoints, as plain arrays by name so that they fit any number of devices."""

import errno
import functools
import logging
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from orbax.checkpoint.checkpoint_managers import AnyPreservationPolicy, BestN, LatestN

from sp_batik_jax.errors import UserError
from sp_batik_jax.runs import Run

Arrays = dict[str, np.ndarray]


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def by_name(tree: Any) -> dict[str, Any]:
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def from_names(template: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    """The inverse of `by_name`. KeyError names an array that is missing or has another shape."""

    def fetch(path: tuple[Any, ...], wanted: Any) -> np.ndarray:
        name = prefix + _name(path)
        if arrays[name].shape != wanted.shape:
            raise KeyError(name)
        return arrays[name]

    return jax.tree.map_with_path(fetch, template)


def steps(run: Run) -> list[int]:
    """Orbax renames a folder to its bare step number only once it is complete."""
    return sorted(int(folder.name) for folder in run.checkpoints.glob("*") if folder.name.isdecimal())


@functools.cache
def _silence_orbax() -> None:
    """After an error that it also raises, Orbax logs a trace, and one more for each transfer still in flight."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    report = sys.unraisablehook
    sys.unraisablehook = lambda lost: None if str(lost.exc_value) == "Event loop is closed" else report(lost)


def read(run: Run, step: int) -> Arrays:
    _silence_orbax()
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            return checkpointer.restore((run.checkpoints / str(step) / "default").resolve())
    except Exception as error:  # TensorStore reports damage under several types
        raise UserError(f"Checkpoint {step} of {run.path} is damaged; restore it from a backup.") from error


def read_latest(run: Run) -> Arrays | None:
    """The newest checkpoint that can be read, or None for a new run. Damaged newer ones are set aside, not deleted."""
    damaged: list[Path] = []
    for step in reversed(steps(run)):
        try:
            arrays = read(run, step)
        except UserError:
            damaged.append(run.checkpoints / str(step))
            continue
        for folder in damaged:
            aside = folder.rename(run.path / f"damaged-checkpoint-{folder.name}-{uuid.uuid4().hex[:6]}")
            print(f"Checkpoint {folder.name} is damaged and was moved to {aside}.", file=sys.stderr)
        return arrays
    if run.has_trained():
        raise UserError(
            f"{run.path} has no readable checkpoint to resume from; choose another --workdir, and add "
            f"--config.train.init_from={run.path} to start from its generator."
        )
    return None


class Writer:
    """Writes atomically, and keeps the latest few and the one with the lowest FID."""

    def __init__(self, run: Run, keep: int) -> None:
        _silence_orbax()
        best = BestN(
            get_metric_fn=lambda metrics: metrics["fid"], reverse=True, n=1, keep_checkpoints_without_metrics=False
        )
        options = ocp.CheckpointManagerOptions(
            preservation_policy=AnyPreservationPolicy([LatestN(n=keep), best]),
            best_fn=lambda metrics: metrics["fid"],
            best_mode="min",
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,  # the caller's thread writes the snapshot and scores after this
        )
        self._manager = ocp.CheckpointManager(run.checkpoints.resolve(), options=options)

    def write(self, step: int, arrays: Arrays, fid: float | None) -> None:
        try:
            metrics = None if fid is None else {"fid": fid}
            self._manager.save(step, args=ocp.args.StandardSave(arrays), metrics=metrics, force=True)
        except ValueError as error:  # how TensorStore reports a failed write
            full = "RESOURCE_EXHAUSTED" in str(error)
            cause = "No space left on device" if full else str(error).split(" [")[0]
            raise OSError(errno.ENOSPC if full else errno.EIO, f"{cause} while writing checkpoint {step}") from error
