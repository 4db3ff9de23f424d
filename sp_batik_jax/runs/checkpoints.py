"""Full training states in Orbax checkpoints, as plain arrays by name so that they fit any number of devices."""

import errno
import json
import os
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from sp_batik_jax.errors import UserError
from sp_batik_jax.runs.folder import Run

Arrays = dict[str, np.ndarray]
_MANIFEST = "manifest.ocdbt"
# TensorStore raises ValueError for everything, with a status first. These mean that the stored bytes are wrong.
_DAMAGE = re.compile("DATA_LOSS|NOT_FOUND|OUT_OF_RANGE|FAILED_PRECONDITION")


class Damaged(UserError):
    """A checkpoint's files are missing or wrong, so no later attempt could read it."""


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _is_key(leaf: Any) -> bool:
    """Some optimisers hold a random key, which is stored as its bits."""
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def by_name(tree: Any) -> Arrays:
    """Every array of a tree, on the host, under its dotted path."""
    leaves = jax.tree.leaves_with_path(tree)
    return jax.device_get({_name(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf for path, leaf in leaves})


def from_names(template: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    """The inverse of `by_name`. KeyError names an array that is missing or has another shape."""

    def fetch(path: tuple[Any, ...], wanted: Any) -> Any:
        name = prefix + _name(path)
        found: Any = arrays[name]
        found = jax.random.wrap_key_data(found, dtype=wanted.dtype) if _is_key(wanted) else found
        if found.shape != wanted.shape:
            raise KeyError(name)
        return found

    return jax.tree.map_with_path(fetch, template)


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__cause__) if error.__cause__ else error


def _as_os_error(error: BaseException, doing: str) -> BaseException:
    if not isinstance(error, ValueError):
        return error
    if "No space left" in str(error):
        return OSError(errno.ENOSPC, f"No space left on device while {doing}")
    return OSError(errno.EIO, f"{str(error).split(' [')[0]} while {doing}")


def _join(folder: Path) -> None:
    """Orbax finds what it wrote with a glob, so under a path like `Batik [2027]` it never puts that in its place.

    One process wrote it all, so its database is the whole checkpoint, and only has to move up.
    """
    written = folder / "ocdbt.process_0"
    if (written / _MANIFEST).exists() and not (folder / _MANIFEST).exists():
        for file in [*written.glob("d/*"), written / _MANIFEST]:
            os.renames(file, folder / file.relative_to(written))


def read(run: Run, step: int) -> Arrays:
    """A checkpoint's arrays. Raises `Damaged` only if trying again could not help."""
    folder = (run.checkpoints / str(step) / "default").resolve()
    try:
        _join(folder)
        with ocp.StandardCheckpointer() as checkpointer:
            return checkpointer.restore(folder)
    except Exception as error:
        cause = _root_cause(error)
        if isinstance(cause, FileNotFoundError | json.JSONDecodeError | UnicodeError) or _DAMAGE.match(str(cause)):
            raise Damaged(f"Checkpoint {step} of {run.path} is damaged; restore it from a backup.") from error
        raise _as_os_error(cause, f"reading checkpoint {step}") from None


def read_latest(run: Run) -> Arrays | None:
    """The newest checkpoint that is whole, or None for a new run. Damaged newer ones are set aside, not deleted."""
    steps = run.checkpoint_steps()
    for step in reversed(steps):
        try:
            arrays = read(run, step)
        except Damaged:
            continue
        for damaged in steps[steps.index(step) + 1 :]:
            run.set_aside(run.checkpoints / str(damaged), "checkpoint", damaged)
        return arrays
    if run.has_trained():
        raise UserError(
            f"{run.path} has no readable checkpoint to resume from; choose another --workdir, and add "
            f"--config.train.init_from={run.path} to start from its generator."
        )
    return None


class Writing:
    """One checkpoint, written and then read back in the background. It calls `last` just before it appears."""

    def __init__(self, run: Run, step: int, arrays: Arrays, last: Callable[[], None] | None = None) -> None:
        options = ocp.options.AsyncOptions(timeout_secs=24 * 3600, post_finalization_callback=last)
        checkpointer = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler(), async_options=options)
        folder = (run.checkpoints / str(step)).resolve()
        checkpointer.save(folder, ocp.args.Composite(default=ocp.args.StandardSave(arrays)))

        def finish() -> None:
            try:
                checkpointer.close()
            except Exception as error:
                raise _as_os_error(_root_cause(error), f"writing checkpoint {step}") from None
            try:
                read(run, step)
            except Damaged as error:
                raise UserError(
                    f"Checkpoint {step} of {run.path} can't be read back, so nothing older was deleted; move the run "
                    "to another disk or folder, and resume it there."
                ) from error

        background = ThreadPoolExecutor(1)
        self._done = background.submit(finish)
        background.shutdown(wait=False)

    def finished(self, block: bool = True) -> bool:
        """Whether it is known to open. Raises whatever writing or reading raised."""
        if not (block or self._done.done()):
            return False
        self._done.result()
        return True
