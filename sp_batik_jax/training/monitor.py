"""What a person watches: TensorBoard, and the same pictures as PNGs."""

import json
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from clu import parameter_overview
from jaxtyping import UInt8
from ml_collections import ConfigDict
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import text

from sp_batik_jax import files, images
from sp_batik_jax.config import METRICS
from sp_batik_jax.metrics import pixels
from sp_batik_jax.runs import Run
from sp_batik_jax.sampling import Model, quantise
from sp_batik_jax.training.background import Background
from sp_batik_jax.training.state import State
from sp_batik_jax.training.step import Report

SAMPLES = 16
TILED = 4
LONGEST_SIDE = 1100  # a full run writes 600 pictures, twice over


class Monitor:
    """Writes events itself, because SummaryWriter's thread would die on a full disk and hang the run."""

    def __init__(self, run: Run, config: ConfigDict, state: State) -> None:
        self._run, self._background = run, Background()
        run.tensorboard.mkdir(exist_ok=True)
        self._events = RecordWriter(str(run.tensorboard / f"events.out.tfevents.{time.time_ns()}"))
        step = int(state.step)
        self._write(0, file_version="brain.Event:2")
        # Tells TensorBoard to forget what an earlier process logged beyond the checkpoint.
        self._write(step + 1, session_log=SessionLog(status=SessionLog.START))
        overview = parameter_overview.get_parameter_overview(
            {"g": state.g.params, "d": state.d.params}, include_stats=False
        )
        for tag, body in (("config", json.dumps(config.to_dict(), indent=2)), ("parameters", overview)):
            self._write(step, summary=text(tag, "".join(f"    {line}\n" for line in body.splitlines())))

    def _write(self, step: int, **content: Any) -> None:
        self._events.write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
        self._events.flush()

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._background.submit(self._write, step, summary=Summary(value=entries))

    def _sheet(self, step: int, name: str, tiles: UInt8[np.ndarray, "n h w 3"], columns: int) -> None:
        picture = images.sheet(tiles, columns)
        picture = images.fit(picture, min(LONGEST_SIDE, max(picture.shape)))
        png = images.encode_png(picture)
        entry = Summary.Image(height=picture.shape[0], width=picture.shape[1], colorspace=3, encoded_image_string=png)
        self._write(step, summary=Summary(value=[Summary.Value(tag=name, image=entry)]))
        files.write(self._run.pictures / f"{name}-{step:09d}.png", png)
        files.write(self._run.path / f"{name}.png", png)

    def checkpoint(self, model: Model, score: Mapping[str, Any] | None, report: Report | None) -> None:
        tiles = model.generate(range(SAMPLES))
        errors = (score or pixels.summary(np.asarray(pixels.errors(tiles))))["symmetry_error"]
        values = {f"symmetry_error/{flip}": error for flip, error in errors.items()}
        self.scalars(model.step, values | {f"eval/{name}": score[name] for name in METRICS if score and name in score})
        self._background.submit(self._sheet, model.step, "samples", tiles, 4)
        self._background.submit(self._sheet, model.step, "tiled", np.tile(tiles[:TILED], (1, 3, 3, 1)), 2)
        if report and report.reconstructions:
            rows = quantise(np.array(report.reconstructions, np.float32))
            by_image = np.concatenate(rows.swapaxes(0, 1))
            self._background.submit(self._sheet, model.step, "reconstructions", by_image, len(rows))

    def close(self) -> None:
        self._background.wait()
        self._events.close()
