"""plan.json: which folder each row trains in, with what settings, and for how many steps. Resuming keeps to it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import files
from sp_batik_jax.errors import UserError
from sp_batik_jax.reproduce import results
from sp_batik_jax.reproduce.rows import Row

FILE = "plan.json"
# A run may be resumed with these changed, but they tell rows apart.
_ALSO_COMPARED = ("train.precision", "train.deterministic", "eval.patience")
_SCHEDULE = ("train.steps", "train.checkpoint_every")
_DEFAULT_EVALUATIONS = 10
# The step multiplies by these, so that only whether they are zero can change its time.
_FACTORS = ("weight", "learning_rate", "beta1", "beta2", "ema_decay", "init_std")


class Budget(NamedTuple):
    """Zeros leave the steps and the checkpoints to each config."""

    minutes: float = 0.0
    evaluations: int = 0

    def schedule(self, config: ConfigDict, step_seconds: float) -> dict[str, int]:
        """The fields that say how long to train and how often to score."""
        if self.minutes:
            steps = max(1, round(self.minutes * 60 / step_seconds))
            evaluations = min(self.evaluations or _DEFAULT_EVALUATIONS, steps)
        else:
            steps, evaluations = config.train.steps, self.evaluations
        every = -(-steps // evaluations) if evaluations else config.train.checkpoint_every
        return {"train.steps": steps, "train.checkpoint_every": every}


def _fields(config: ConfigDict, *more: str) -> dict[str, Any]:
    fields = configs.learning_fields(config) | {name: config[name] for name in (*_ALSO_COMPARED, *more)}
    return {f"config.{name}": value for name, value in fields.items() if name != "seed"}


def settings(config: ConfigDict, budget: Budget, fingerprint: str, held_out: float) -> dict[str, Any]:
    """All that makes one training differ from another, under the names that the user knows it by."""
    fields = _fields(config) if budget.minutes else _fields(config, *_SCHEDULE)
    options = {"--minutes": budget.minutes, "--evaluations": budget.evaluations, "--held-out": held_out}
    return fields | options | {"the data's fingerprint": fingerprint[:16]}


def program(config: ConfigDict) -> str:
    """The same for configs whose steps take the same time and memory."""
    used = {name: value for name, value in _fields(config).items() if ".eval." not in name}
    return str({name: bool(value) if name.endswith(_FACTORS) else value for name, value in used.items()})


def outline(rows: Sequence[Row], seeds: Sequence[int], budget: Budget) -> str:
    """What will be trained, from the configs alone."""
    lines, first, width = [], dict[str, Row](), max(len(row.name) for row in rows)
    for row in rows:
        owner = first.setdefault(str(settings(row.config, budget, "", 0.0)), row)
        length = f"{budget.minutes:g} minutes" if budget.minutes else f"{row.config.train.steps:,} steps"
        lines.append(f"{row.name:{width}}  {length if owner is row else f'shares the runs of {owner.name}'}")
    config = rows[0].config
    heading = (
        f"Plan: {len(first)} × {len(seeds)} runs (trainings × seeds) on {config.data.source} at {config.model.size} px"
    )
    return "\n".join([heading, *lines, ""])


def _differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    # Read as a config, so that a field added since the plan was made has a value.
    config = configs.stored({name.removeprefix("config."): stored[name] for name in stored if "config." in name})
    was = (stored | _fields(config, *_SCHEDULE)).get
    return [f"{name} {was(name)!r} (now {value!r})" for name, value in wanted.items() if was(name) != value]


def require_planned(folder: results.Folder, config: ConfigDict, budget: Budget, fingerprint: str) -> None:
    """A finished run may have been copied in from another --out, which plan.json knows nothing of."""
    if record := results.read_record(folder.record):
        trained = configs.stored(record["run"]["config"])
        found = settings(trained, budget, record["run"]["data"]["fingerprint"], 0.0) | {"seed": trained.seed}
        wanted = settings(config, budget, fingerprint, 0.0) | {"seed": config.seed}
        if differences := _differences(found, wanted):
            raise UserError(f"{folder.path} was trained with {', '.join(differences)}; restore that, or move it away.")


class Plan:
    """`trainings` holds each folder's "settings" and "timing"."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self._record = results.read_record(out / FILE) or {"rows": {}, "trainings": {}, "image_seconds": {}}
        self._folders, self.trainings = self._record["rows"], self._record["trainings"]
        self.image_seconds: dict[str, float] = self._record["image_seconds"]

    def path(self, folder: str) -> Path:
        """Where a training's seeds are kept."""
        return self.out / "runs" / folder

    def _free_folder(self, row: str) -> str:
        stem = re.sub(r"[^\w=.+-]+", "_", row)[:100].rstrip(".").lower()
        return next(name for name in files.numbered(stem) if name not in self.trainings)

    def assign(self, wanted: dict[str, dict[str, Any]]) -> dict[str, str]:
        """The folder for each row's settings. Rows that coincide share one; a row that has begun can't change."""
        for row, each in wanted.items():
            known = self._folders.get(row, "")
            if known in self.trainings and (differences := _differences(self.trainings[known]["settings"], each)):
                if self.path(known).exists():
                    raise UserError(
                        f"Row {row} in {self.out} was begun with {', '.join(differences)}; "
                        "restore that, give the row another name, or choose another --out."
                    )
                del self.trainings[known]
        for row, each in wanted.items():
            same = (folder for folder, known in self.trainings.items() if not _differences(known["settings"], each))
            self._folders[row] = next(same, None) or self._free_folder(row)
            self.trainings.setdefault(self._folders[row], {"settings": each, "timing": {}})
        return {row: self._folders[row] for row in wanted}

    def save(self) -> None:
        """Writes plan.json."""
        results.write_record(self.out / FILE, self._record)
