"""The pictures of a table: FID as training goes on, and each row's samples."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from sp_batik_jax import images
from sp_batik_jax.reproduce.results import Results

_COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]


def curves(title: str, rows: Sequence[Results]) -> bytes:
    """A line for each run, heavy for each row's best. A row mirrored afterwards has no course of its own."""
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    by_step, by_time = figure.subplots(1, 2, sharey=True)
    for index, row in enumerate(row for row in rows if not row.mirror):
        for run in row.runs:
            best = run is row.best
            style = {"color": _COLOURS[index % 20], "linewidth": 2 if best else 0.7, "alpha": 1 if best else 0.5}
            steps, seconds, fids = ([line[key] for line in run.history] for key in ("step", "seconds", "fid"))
            marker = "." if len(fids) < 30 else ""
            by_step.plot(steps, fids, marker=marker, label=row.name if best else None, **style)
            by_time.plot(np.divide(seconds, 60), fids, marker=marker, **style)
    for axes, label in ((by_step, "step"), (by_time, "minutes of training")):
        axes.set(xlabel=label, yscale="log", xlim=(0, None))
        axes.grid(which="both", alpha=0.25)
    by_step.set_ylabel("FID")
    by_step.yaxis.set_major_formatter(ticker.ScalarFormatter())
    by_step.yaxis.set_minor_formatter(ticker.LogFormatter(minor_thresholds=(2, 0.5)))
    figure.suptitle(title)
    if by_step.lines:
        figure.legend(loc="outside right upper", frameon=False)
    written = io.BytesIO()
    figure.savefig(written, format="png", dpi=120)
    return written.getvalue()


def side_by_side(rows: Sequence[Results]) -> bytes:
    """The same seeds from each row's best run, under the row's name."""
    bands = []
    for row in rows:
        if row.best:
            sheet = images.read(row.best.sheet)
            height = max(22, sheet.shape[1] // 48)
            caption = Image.new("RGB", (sheet.shape[1], height), "white")
            font = ImageFont.load_default(height * 0.6)
            text = f"{row.name}: FID {row.best.scores['fid']:.1f}"
            ImageDraw.Draw(caption).text((4, height - 2), text, "black", font, anchor="ld")
            bands += [np.asarray(caption), sheet]
    return images.encode_png(np.concat(bands))
