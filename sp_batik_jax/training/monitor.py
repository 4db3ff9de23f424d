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

from sp_batik_jax import files, images, symmetry
from sp_batik_jax.gan.state import State
from sp_batik_jax.metrics import pixels
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.runs.sampling import Model, quantise
from sp_batik_jax.symmetry.cell import SQUARE, Cell
from sp_batik_jax.training import health
from sp_batik_jax.training.stepper import Report

SAMPLES = 16
TILED = 4
LONGEST_SIDE = 1100  # a full run writes 600 pictures, twice over


def _on_page(tiles: health.Tiles, cell: Cell, repeats: int = 1) -> UInt8[np.ndarray, "n h w 3"]:
    return np.stack([images.on_page(tile, cell, repeats * len(tile), repeats) for tile in tiles])


class Monitor:
    """Writes events itself, because SummaryWriter's thread would die on a full disk and hang the run."""

    def __init__(self, run: Run, config: ConfigDict, state: State, reals: health.Tiles, cell: Cell = SQUARE) -> None:
        self._run = run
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
        self._sheet(0, "reals", _on_page(health.some_of(reals)[:SAMPLES], cell), 4)

    def _write(self, step: int, **content: Any) -> None:
        self._events.write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
        self._events.flush()

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        """Adds a point to each named curve."""
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step, summary=Summary(value=entries))

    def _sheet(self, step: int, name: str, tiles: UInt8[np.ndarray, "n h w 3"], columns: int) -> None:
        picture = images.sheet(tiles, columns)
        picture = images.fit(picture, min(LONGEST_SIDE, max(picture.shape)))
        png = images.encode_png(picture)
        entry = Summary.Image(height=picture.shape[0], width=picture.shape[1], colorspace=3, encoded_image_string=png)
        self._write(step, summary=Summary(value=[Summary.Value(tag=name, image=entry)]))
        files.write(self._run.pictures / f"{name}-{step:09d}.png", png)
        files.write(self._run.path / f"{name}.png", png)

    def checkpoint(
        self, model: Model, tiles: health.Tiles, score: Mapping[str, Any] | None, report: Report | None
    ) -> None:
        """Logs the pictures and the symmetry of some of the model's tiles."""
        errors = (score or pixels.summary(np.asarray(pixels.errors(tiles, model.cell)), model.cell))["symmetry_error"]
        exact = symmetry.names(symmetry.GROUPS.get(model.group, ()))  # under these the error is always zero
        self.scalars(model.step, {f"symmetry_error/{flip}": errors[flip] for flip in errors if flip not in exact})
        self._sheet(model.step, "samples", _on_page(tiles[:SAMPLES], model.cell), 4)
        self._sheet(model.step, "tiled", _on_page(tiles[:TILED], model.cell, 3), 2)
        if report and report.reconstructions:
            rows = quantise(np.array(report.reconstructions, np.float32))
            self._sheet(model.step, "reconstructions", np.concatenate(rows.swapaxes(0, 1)), len(rows))

    def close(self) -> None:
        """Closes the event file."""
        self._events.close()
