"""What a finished run leaves behind, and the statistics of a row's runs."""

import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sp_batik_jax import files
from sp_batik_jax.errors import UserError
from sp_batik_jax.metrics import report

VERSION = 1


def read_record(path: Path) -> dict[str, Any] | None:
    """A JSON file that `reproduce` wrote, or None if it has not yet."""
    if not path.is_file():
        return None
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        version = record["version"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged; restore it, or choose another --out.") from error
    if version != VERSION:
        raise UserError(f"{path} is in format {version}, not {VERSION}; use the release that wrote it.")
    return record


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """As JSON, with the format's version."""
    files.write(path, json.dumps({"version": VERSION, **record}, indent=1) + "\n")


class Folder(NamedTuple):
    """The files of one seed of one training. `training` is an ordinary run folder, deleted once `record` exists."""

    path: Path

    @property
    def training(self) -> Path:
        """The run while it trains."""
        return self.path / "training"

    @property
    def record(self) -> Path:
        """The run's settings and its scores at each checkpoint."""
        return self.path / "training.json"

    @property
    def generator(self) -> Path:
        """The best one, as an exported model."""
        return self.path / "generator.safetensors"

    def final(self, kind: str, mirror: str) -> Path:
        """`kind` is scores.json, samples.png or copies.png."""
        return self.path / (f"{mirror}-{kind}" if mirror else kind)


class Finished(NamedTuple):
    """One seed of a row, trained and scored."""

    seed: int
    history: Sequence[dict[str, Any]]  # the scores at each checkpoint
    diverged: bool
    scores: dict[str, Any]  # the final ones, of the best checkpoint
    sheet: Path

    @property
    def figures(self) -> dict[str, float]:
        """The final scores that a table can show."""
        return report.figures(self.scores)


class Results(NamedTuple):
    """One row. `lost` are the seeds that diverged before their first score."""

    name: str
    mirror: str
    runs: Sequence[Finished]
    lost: Sequence[int] = ()
    paper: dict[str, float] | None = None
    settings: Mapping[str, Any] = {}  # the row's config, flat

    @property
    def flips(self) -> str:
        """What SPE enforces: "" when it is off."""
        return self.settings["spe.flips"] if self.settings.get("spe.weight") else ""

    def apart_from(self, *prefixes: str) -> tuple[tuple[str, Any], ...]:
        """Its settings, but for those whose names begin so."""
        return tuple(item for item in self.settings.items() if not item[0].startswith(prefixes))

    @property
    def best(self) -> Finished | None:
        """As in the paper, every figure of the best comes from the one run with the lowest FID."""
        return min(self.runs, key=lambda run: run.scores["fid"], default=None)


def fid_by(row: Results, seconds: float = float("inf")) -> float:
    """The mean, over a row's runs, of the best FID that each had at a checkpoint within so much training."""
    return statistics.fmean(
        min((line["fid"] for line in run.history if line["seconds"] <= seconds), default=float("inf"))
        for run in row.runs
    )


def seconds_to_reach(row: Results, fid: float) -> float | None:
    """The training time after which `fid_by` is this low, if it ever is."""
    times = sorted(line["seconds"] for run in row.runs for line in run.history)
    return next((seconds for seconds in times if fid_by(row, seconds) <= fid), None)


def training_seconds(row: Results) -> float:
    """The mean over a row's runs."""
    return statistics.fmean(run.history[-1]["seconds"] for run in row.runs)


def duration(seconds: float) -> str:
    """In the largest unit that it has two of, such as "3.5 h"."""
    for unit, name in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.1f} {name}"
    return f"{seconds:.1f} s"
