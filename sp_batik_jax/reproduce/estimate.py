"""How much time and disk the runs still to be done will take."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ml_collections import ConfigDict

from sp_batik_jax.metrics import evaluation
from sp_batik_jax.reproduce import jobs
from sp_batik_jax.runs.folder import Run

# Of its raw size, about what a picture of tiles takes as a PNG.
_PNG_SHARE = 0.6
# A checkpoint's pictures, as files and again for TensorBoard, come to about this many tiles.
_TILES_PER_CHECKPOINT = 100


class Cost(NamedTuple):
    seconds: float  # NaN if a step has not been timed
    kept_bytes: float
    working_bytes: float


def _scoring_seconds(settings: ConfigDict, reals: int, image_seconds: Mapping[str, float]) -> float:
    return (settings.samples or reals) * sum(image_seconds[name] for name in {*evaluation.networks(settings).values()})


def remaining(job: jobs.Job, timing: Mapping[str, float], image_seconds: Mapping[str, float], reals: int) -> Cost:
    """Leaves out starting up, compiling, and the real images' features, which are computed once for all runs."""
    train, finals = job.config.train, len(job.unscored())
    tile_bytes = 3 * min(job.config.model.size, jobs.SHEET_TILE_PX) ** 2 * _PNG_SHARE
    seconds = finals * _scoring_seconds(job.final, reals, image_seconds)
    kept = finals * (jobs.SHEET_TILES + 2 * jobs.COPY_PAIRS) * tile_bytes
    if job.folder.record.exists():
        return Cost(seconds, kept, 0.0)
    steps = train.steps - max(Run(job.folder.training).steps(), default=0)
    checkpoints = math.ceil(steps / train.checkpoint_every)
    seconds += steps * timing.get("step_seconds", math.nan)
    seconds += checkpoints * _scoring_seconds(job.config.eval, reals, image_seconds)
    # The latest and the best of each kind, and a third while it is being written.
    working = 3 * (timing["state_bytes"] + timing["generator_bytes"]) + checkpoints * _TILES_PER_CHECKPOINT * tile_bytes
    return Cost(seconds, kept + timing["generator_bytes"], working)


def total(costs: list[Cost], devices: int) -> Cost:
    """Each run goes to the device that is free first."""
    busy = [0.0] * devices
    for cost in costs:
        busy[busy.index(min(busy))] += cost.seconds
    longest = math.nan if any(map(math.isnan, busy)) else max(busy)
    largest = sorted(cost.working_bytes for cost in costs)[-devices:]
    return Cost(longest, math.fsum(cost.kept_bytes for cost in costs), math.fsum(largest))


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"
