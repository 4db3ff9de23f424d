"""The one place that decides which of a run's checkpoints and generators stay.

The run's settings keep the latest few, the best and the snapshots. Anything else stays if kept.json gives a reason.
"""

import contextlib
import errno
import json
import shutil
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from sp_batik_jax import files
from sp_batik_jax.errors import UserError
from sp_batik_jax.runs.folder import UNFINISHED, Run

_MARKS = "kept.json"
_LATEST, _BEST = "latest", "best FID"


class Stored(NamedTuple):
    """A generator's file or a checkpoint's folder, and why it stays."""

    step: int
    path: Path
    reasons: list[str]


def _exclusive(run: Run) -> contextlib.AbstractContextManager[None]:
    """So that training can't delete a generator between another process choosing it and marking it."""
    return files.locked(run.path / ".kept.lock")


def _name(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def _marks(run: Run) -> dict[str, str]:
    file = run.path / _MARKS
    try:
        return dict(json.loads(file.read_bytes())) if file.exists() else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{file} is damaged, so nothing can be deleted safely; correct or restore it.") from error


def _write_marks(run: Run, marks: dict[str, str]) -> None:
    if marks != _marks(run):
        files.write(run.path / _MARKS, json.dumps(marks, indent=1, sort_keys=True) + "\n")


def stored(run: Run) -> list[Stored]:
    """Every generator and checkpoint, with the reasons that it stays."""
    train, best, marks, found = run.config().train, run.best_step(), _marks(run), []
    generators = {step: run.generator_file(step) for step in run.steps()}
    checkpoints = {step: run.checkpoints / str(step) for step in run.checkpoint_steps()}
    for paths, every in ((generators, train.snapshot_every), (checkpoints, 0)):
        for step, path in paths.items():
            holds = {_LATEST: step in [*paths][-train.keep_checkpoints :], _BEST: step == best}
            holds |= {"snapshot": every > 0 and step % every == 0, marks.get(_name(path), ""): _name(path) in marks}
            found.append(Stored(step, path, [reason for reason in holds if holds[reason]]))
    return sorted(found)


def _delete(path: Path) -> None:
    if path.is_dir():  # renamed first, or a kill would leave what looks like a damaged checkpoint
        shutil.rmtree(path.rename(path.with_name(path.name + UNFINISHED)))
    else:
        path.unlink()


def prune(run: Run) -> None:
    """Deletes whatever has no reason to stay."""
    with _exclusive(run):
        for each in stored(run):
            if not each.reasons:
                _delete(each.path)


def choose_and_keep(run: Run, step: int | str | None) -> Path:
    """`run.generator_path(step)`, marked as drawn from."""
    path = run.generator_path(step)  # refuses what is not a run before leaving a lock in it
    try:
        with _exclusive(run):
            path = run.generator_path(step)
            _write_marks(run, _marks(run) | {_name(path): "drawn from"})
    except OSError as error:  # a run that can't be written to can still be drawn from
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
    return path


def carry_over(run: Run, config: ConfigDict) -> None:
    """Before a run takes on new settings, marks whatever it holds that they would not keep."""
    if not run.has_trained():
        return
    with _exclusive(run):
        old, new, marks = run.config().train, config.train, {}
        fewer = new.keep_checkpoints < old.keep_checkpoints
        for _, path, reasons in stored(run):
            if run.record()["format"] == 1 and path.is_file():  # that format did not record what was drawn from
                marks[_name(path)] = "perhaps drawn from"
            elif (fewer and _LATEST in reasons) or (new.snapshot_every != old.snapshot_every and "snapshot" in reasons):
                marks[_name(path)] = "earlier settings"
        _write_marks(run, marks | _marks(run))


def free(run: Run, steps: list[int]) -> list[Stored]:
    """Deletes what these steps hold, apart from the latest and the best, and returns it."""
    run.record()
    with _exclusive(run):
        held = stored(run)
        spare = [each for each in held if each.step in steps and not {_LATEST, _BEST} & {*each.reasons}]
        for step in sorted({*steps} - {each.step for each in spare}):
            why = "is among the latest or is the best" if step in (each.step for each in held) else "is not there"
            raise UserError(f"Step {step} of {run.path} {why}, so nothing was deleted; leave it out.")
        for each in spare:
            _delete(each.path)
        gone = {_name(each.path) for each in spare}
        _write_marks(run, {name: reason for name, reason in _marks(run).items() if name not in gone})
    return spare
