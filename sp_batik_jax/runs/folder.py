"""The run folder: its record, scores and generator snapshots. docs/training.md describes the layout."""

import json
import platform
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import files
from sp_batik_jax.errors import UserError

FORMAT = 3
UNFINISHED = ".orbax-checkpoint-tmp"  # ends the name of a checkpoint that is being written or deleted
_LOCK = ".lock"
_PACKAGES = ("sp-batik-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pyvips")


class Run:
    """A run's folder, which need not exist yet. Nothing is remembered, since training may be writing to it."""

    def __init__(self, path: str | Path) -> None:
        self.path = files.expanded(path)
        self.checkpoints = self.path / "checkpoints"
        self.pictures = self.path / "pictures"
        self.tensorboard = self.path / "tensorboard"
        self._generators = self.path / "generators"
        self._record = self.path / "run.json"
        self._scores = self.path / "scores.jsonl"

    def record(self) -> dict[str, Any]:
        """The format version, config, user's own parts and data fingerprint, and each sitting's versions and device."""
        if not self._record.is_file():
            raise UserError(f"{self.path} is not a run folder (it has no run.json); give the --workdir of a training.")
        try:
            record = json.loads(self._record.read_bytes())
            newer = record["format"] > FORMAT
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self._record} is damaged; restore it from a backup, or use another run.") from error
        if newer:
            raise UserError(f"{self.path} is in run format {record['format']}; upgrade sp-batik-jax to open it.")
        return record

    def config(self) -> ConfigDict:
        """The settings that it was last trained with."""
        return configs.stored(self.record()["config"])

    def _predates(self) -> list[str]:
        """The settings that the release which began this run did not have."""
        record = self.record() if self.has_trained() else {"predates": []}
        return record.get("predates", [*configs.AS_BEFORE])

    def resumed_with(self, config: ConfigDict) -> ConfigDict:
        """The config, less any default that came after this run began, so that its first command still resumes it."""
        unasked = (name for name in self._predates() if config[name] == configs.defaults()[name])
        return configs.override(config, {name: configs.AS_BEFORE[name] for name in unasked})

    def has_trained(self) -> bool:
        """Whether it holds anything that starting afresh would lose."""
        return bool(self.steps() or self.checkpoint_steps())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Claims the folder for one writer. The lock dies with its process."""
        others = (each for each in self.path.glob("*") if not each.name.startswith("."))
        if not self._record.exists() and (self.path.is_file() or any(others)):
            raise UserError(f"{self.path} holds other files and is not a run; choose an empty or new folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        refusal = f"Another process is training in {self.path}; stop it, or choose another --workdir."
        with files.locked(self.path / _LOCK, refusal):
            for leftover in self.checkpoints.glob(f"*{UNFINISHED}*"):
                shutil.rmtree(leftover)
            yield

    def set_aside(self, path: Path, kind: str, step: int) -> None:
        """Moves a damaged checkpoint or generator out of the way, and says so."""
        aside = path.rename(self.path / f"damaged-{kind}-{step}-{uuid.uuid4().hex[:6]}")
        print(f"{kind.capitalize()} {step} is damaged and was moved to {aside}.", file=sys.stderr)

    def require_same(self, config: ConfigDict, parts: Sequence[str] = ()) -> None:
        """Refuses to go on with other settings, or with other parts of the user's own."""
        if not self.has_trained():
            return
        if (trained_with := self.record().get("parts", [])) != [*parts]:
            was, now = (", ".join(each) or "none" for each in (trained_with, parts))
            raise UserError(
                f"{self.path} was trained with other parts of your own ({was}; now {now}); resume it as it was "
                "started, or choose another --workdir."
            )
        stored, given = configs.learning_fields(self.config()), configs.learning_fields(config)
        if not config.train.init_from:  # it has done its work, and need not be repeated
            given["train.init_from"] = stored["train.init_from"]
        if changed := [name for name in stored | given if stored.get(name) != given.get(name)]:
            said = ", ".join(f"config.{name}={stored.get(name)!r} (now {given.get(name)!r})" for name in changed)
            raise UserError(
                f"{self.path} was trained with {said}; `main.py --workdir={self.path}` resumes it with its own "
                "settings, or choose another --workdir."
            )

    def require_same_data(self, source: str, fingerprint: str, count: int) -> None:
        """Refuses to go on with other images than it began with."""
        if not self.has_trained():
            return
        stored = self.record()["data"]
        if not stored["count"]:
            raise UserError(
                f"{self.path} was imported; choose another --workdir, and add --config.train.init_from={self.path}."
            )
        if stored["fingerprint"] == fingerprint:
            return
        # The synthetic set belongs to this package, so the user has no older images to restore.
        if source == self.config().data.source and source.partition(":")[0] == "synthetic" and count == stored["count"]:
            print(
                f"The synthetic set has changed since {self.path} was trained; it goes on with the new one.",
                file=sys.stderr,
            )
        else:
            raise UserError(
                f"{self.path} was trained on other data ({stored['count']} images from {self.config().data.source}; "
                f"now {count} from {source}, with another fingerprint); restore those images, or choose another "
                "--workdir."
            )

    def begin(self, config: ConfigDict, data: Mapping[str, Any], device: str, parts: Sequence[str] = ()) -> None:
        """Records a new run, or another sitting of this one. `data` holds its "fingerprint", "count" and "cell"."""
        sittings = []
        if self.has_trained():
            sittings = self.record()["sittings"]
            config = configs.override(config, {"train.init_from": self.config().train.init_from})
        installed = {each.name.lower().replace("_", "-"): each for each in metadata.distributions()}
        versions = {name: installed[name].version for name in _PACKAGES if name in installed}
        sitting = {"device": device, "versions": {"python": platform.python_version(), **versions}}
        sittings += [] if sitting in sittings[-1:] else [sitting]
        record = {"format": FORMAT, "config": config.to_dict(), "predates": self._predates(), "parts": parts}
        record |= {"data": data, "sittings": sittings}
        files.write(self._record, json.dumps(record, indent=2) + "\n")

    def scores(self) -> dict[int, dict[str, Any]]:
        """Each scored step's line of scores.jsonl, in order."""
        lines = self._scores.read_text(encoding="utf-8").splitlines() if self._scores.exists() else []
        try:
            return {score["step"]: score for score in map(json.loads, filter(str.strip, lines))}
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self._scores} has a damaged line; remove that line.") from error

    def add_score(self, score: dict[str, Any]) -> None:
        """Records a step's scores, in place of any that it had."""
        scores = self.scores() | {score["step"]: score}
        files.write(self._scores, "".join(json.dumps(scores[step]) + "\n" for step in sorted(scores)))

    def steps(self) -> list[int]:
        """The steps that have a generator."""
        return sorted(int(path.stem) for path in self._generators.glob("*.safetensors") if path.stem.isdecimal())

    def checkpoint_steps(self) -> list[int]:
        """Orbax renames a folder to its bare step number only once it is complete."""
        return sorted(int(folder.name) for folder in self.checkpoints.glob("*") if folder.name.isdecimal())

    def best_step(self) -> int | None:
        """The generator with the lowest FID, if any was scored."""
        scores = self.scores()
        scored = [step for step in self.steps() if "fid" in scores.get(step, {})]
        return min(scored, key=lambda step: scores[step]["fid"], default=None)

    def generator_file(self, step: int) -> Path:
        """Where a step's generator is, or would be."""
        return self._generators / f"{step:09d}.safetensors"

    def generator_path(self, step: int | str | None = None) -> Path:
        """The file for "best", "latest" or a step number. By default the best, or the latest if none was scored."""
        self.record()
        steps, best = self.steps(), self.best_step()
        if not steps:
            raise UserError(f"{self.path} has no checkpoint yet; train for longer, or stop training with Ctrl-C.")
        if step == "best" and best is None:
            raise UserError(f"No step of {self.path} has an FID, so none is best; use --step=latest.")
        named = {"best": best, "latest": steps[-1], "None": steps[-1] if best is None else best}
        chosen = int(step or 0) if str(step).isdecimal() else named.get(str(step))
        if chosen is None or chosen not in steps:
            raise UserError(f"{self.path} has no step {step}; choose best, latest, or one of {steps}.")
        return self.generator_file(chosen)
