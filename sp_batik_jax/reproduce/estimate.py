"""How much time and disk the runs still to be done will take."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from sp_batik_jax.metrics import evaluation
from sp_batik_jax.reproduce import jobs
from sp_batik_jax.runs.folder import Run

# A checkpoint's pictures, as files and again for TensorBoard, take about as much as this many raw tiles.
_TILES_PER_CHECKPOINT = 60


class Cost(NamedTuple):
    """Time, the disk that stays in use, and the disk that is needed only meanwhile."""

    seconds: float  # NaN if a step has not been timed
    kept_bytes: float
    working_bytes: float


def _scoring_seconds(settings: ConfigDict, reals: int, image_seconds: Mapping[str, float]) -> float:
    return (settings.samples or reals) * sum(image_seconds[name] for name in {*evaluation.networks(settings).values()})


def remaining(job: jobs.Job, timing: Mapping[str, float], image_seconds: Mapping[str, float], reals: int) -> Cost:
    """Leaves out starting up, compiling, and the real images' features, which are computed once for all runs."""
    train, seconds = job.config.train, len(job.unscored()) * _scoring_seconds(job.final, reals, image_seconds)
    if job.folder.record.exists():
        return Cost(seconds, 0.0, 0.0)
    steps = train.steps - max(Run(job.folder.training).steps(), default=0)
    checkpoints = math.ceil(steps / train.checkpoint_every)
    seconds += steps * timing.get("step_seconds", math.nan)
    seconds += checkpoints * _scoring_seconds(job.config.eval, reals, image_seconds)
    pictures = _TILES_PER_CHECKPOINT * 3 * min(job.config.model.size, jobs.SHEET_TILE_PX) ** 2
    # The latest and the best of each kind, and a third while it is being written.
    working = 3 * (timing["state_bytes"] + timing["generator_bytes"]) + checkpoints * pictures
    return Cost(seconds, timing["generator_bytes"] + pictures, working)


def total(costs: list[Cost], devices: int) -> Cost:
    """As if the runs were all as long as their mean, and each device took one at a time."""
    at_once, rounds = min(devices, len(costs)), math.ceil(len(costs) / devices)
    seconds, kept, working = np.reshape(costs, (-1, 3)).T
    return Cost(
        rounds * float(seconds.sum()) / max(1, len(costs)), float(kept.sum()), float(working.max(initial=0)) * at_once
    )


def size(count: float) -> str:
    """Bytes in words, such as "1.2 GB"."""
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"
