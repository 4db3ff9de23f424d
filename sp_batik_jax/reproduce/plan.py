"""plan.json: which folder each row trains in, with what settings, and for how many steps. Resuming keeps to it."""

import dataclasses
import itertools
import json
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
# The data is compared by its fingerprint instead, so that it may move.
_IMMATERIAL = {
    *("seed", "pretrained_dir", "data.source", "data.synthetic_count", "data.device_limit_mb", "eval.metrics"),
    *("train.log_every", "train.keep_checkpoints", "train.snapshot_every"),
}
_SCHEDULE = {"train.steps", "train.checkpoint_every"}
_DEFAULT_EVALUATIONS = 10
# The step multiplies by these, so that only whether they are zero can change its time.
_FACTORS = ("weight", "learning_rate", "beta1", "beta2", "ema_decay", "init_std")


class Budget(NamedTuple):
    """Zeros leave the steps and the checkpoints to each config."""

    minutes: float = 0.0
    evaluations: int = 0

    def schedule(self, config: ConfigDict, step_seconds: float) -> dict[str, int]:
        if self.minutes:
            steps = max(1, round(self.minutes * 60 / step_seconds))
            evaluations = min(self.evaluations or _DEFAULT_EVALUATIONS, steps)
        else:
            steps, evaluations = config.train.steps, self.evaluations
        every = -(-steps // evaluations) if evaluations else config.train.checkpoint_every
        return {"train.steps": steps, "train.checkpoint_every": every}


def settings(config: ConfigDict, budget: Budget, fingerprint: str, held_out: float) -> dict[str, Any]:
    """All that makes one training differ from another, under the names that the user knows it by."""
    unused = _IMMATERIAL | (_SCHEDULE if budget.minutes else set())
    fields = {f"config.{name}": value for name, value in configs.flatten(config).items() if name not in unused}
    options = {"--minutes": budget.minutes, "--evaluations": budget.evaluations, "--held-out": held_out}
    return fields | options | {"the data's fingerprint": fingerprint[:16]}


def program(config: ConfigDict) -> str:
    """The same for configs whose steps take the same time and memory."""
    fields = configs.flatten(config).items()
    used = {name: value for name, value in fields if name not in _IMMATERIAL | _SCHEDULE and "eval." not in name}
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


def require_planned(folder: results.Folder, config: ConfigDict, budget: Budget, fingerprint: str) -> None:
    """A finished run may have been copied in from another --out, which plan.json knows nothing of."""
    if record := results.read_record(folder.record):
        trained = configs.complete(record["run"]["config"])
        found = settings(trained, budget, record["run"]["data"]["fingerprint"], 0.0) | {"seed": trained.seed}
        if differences := Training(found).differences(
            settings(config, budget, fingerprint, 0.0) | {"seed": config.seed}
        ):
            raise UserError(f"{folder.path} was trained with {', '.join(differences)}; restore that, or move it away.")


@dataclasses.dataclass
class Training:
    settings: dict[str, Any]
    timing: dict[str, float] = dataclasses.field(default_factory=dict)

    def differences(self, wanted: dict[str, Any]) -> list[str]:
        # A field added since the plan was made had, in effect, its default.
        stored = configs.flatten(configs.defaults(), "config.") | configs.flatten(self.settings)
        return [f"{name} {stored[name]!r} (now {value!r})" for name, value in wanted.items() if stored[name] != value]


class Plan:
    def __init__(self, out: Path) -> None:
        self.out = out
        record = results.read_record(out / FILE) or {"rows": {}, "trainings": {}, "image_seconds": {}}
        self._folders: dict[str, str] = record["rows"]
        self.trainings = {folder: Training(**each) for folder, each in record["trainings"].items()}
        self.image_seconds: dict[str, float] = record["image_seconds"]

    def path(self, folder: str) -> Path:
        return self.out / "runs" / folder

    def _free_folder(self, row: str) -> str:
        stem = re.sub(r"[^\w=.+-]+", "_", row)[:100].rstrip(".").lower()
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in self.trainings)

    def assign(self, wanted: dict[str, dict[str, Any]]) -> dict[str, str]:
        """The folder for each row's settings. Rows that coincide share one; a row that has begun can't change."""
        for row, each in wanted.items():
            known = self._folders.get(row, "")
            if known in self.trainings and (differences := self.trainings[known].differences(each)):
                if self.path(known).exists():
                    raise UserError(
                        f"Row {row} in {self.out} was begun with {', '.join(differences)}; "
                        "restore that, give the row another name, or choose another --out."
                    )
                del self.trainings[known]
        for row, each in wanted.items():
            same = (folder for folder, training in self.trainings.items() if not training.differences(each))
            self._folders[row] = next(same, None) or self._free_folder(row)
            self.trainings.setdefault(self._folders[row], Training(each))
        return {row: self._folders[row] for row in wanted}

    def save(self) -> None:
        record = {
            "version": results.VERSION,
            "rows": self._folders,
            "trainings": {folder: dataclasses.asdict(training) for folder, training in self.trainings.items()},
            "image_seconds": self.image_seconds,
        }
        files.write(self.out / FILE, json.dumps(record, indent=1) + "\n")
