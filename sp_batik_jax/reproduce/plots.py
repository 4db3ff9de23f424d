"""The pictures of a table: FID as training goes on, and each row's samples."""

import collections
import io
import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sp_batik_jax import images
from sp_batik_jax.printing import lettering
from sp_batik_jax.reproduce.results import Results

_COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]


def _panels(rows: Sequence[Results]) -> list[list[Results]]:
    """One for each model if every model comes with several settings of SPE, as in Figure 4; else one for all."""
    models = collections.defaultdict(list)
    for row in rows:
        models[row.apart_from("spe.")].append(row)
    return [*models.values()] if min(map(len, models.values()), default=0) > 1 else [[*rows]]


def _draw(axes: Axes, rows: Sequence[Results], key: str, unit: int) -> None:
    for row, colour in zip(rows, itertools.cycle(_COLOURS)):
        lines = [np.array([(line[key] / unit, line["fid"]) for line in run.history]) for run in row.runs]
        for line in lines:
            axes.plot(*line.T, color=colour, linewidth=0.7, alpha=0.4)
        shared = min(map(len, lines))
        mean = np.mean([line[:shared] for line in lines], axis=0)
        axes.plot(*mean.T, color=colour, linewidth=2, marker="o" if shared < 30 else "", markersize=4, label=row.name)
    axes.set(yscale="log", xlim=(0, None))
    axes.grid(which="both", alpha=0.25)
    axes.yaxis.set_major_formatter(ticker.ScalarFormatter())
    axes.yaxis.set_minor_locator(ticker.LogLocator(subs=(1.5, 2, 2.5, 3, 4, 5, 7)))
    axes.yaxis.set_minor_formatter(ticker.ScalarFormatter())


def curves(title: str, rows: Sequence[Results]) -> bytes:
    """FID by step and by time: thin for each seed, heavy for their mean. A mirrored row has no course of its own."""
    panels = _panels([row for row in rows if row.runs and not row.mirror])
    alone = len(panels) == 1
    figure = Figure(figsize=(12, 4.5) if alone else (max(8, 3 * len(panels)), 7), layout="constrained")
    grid = figure.subplots(*((1, 2) if alone else (2, len(panels))), sharey=True).reshape(2, -1)
    for panel, (by_step, by_time) in zip(panels, grid.T, strict=True):
        _draw(by_step, panel, "step", 1)
        _draw(by_time, panel, "seconds", 60)
        by_step.set_xlabel("step")
        by_time.set_xlabel("minutes of training")
        if panel:
            by_step.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3 if alone else 1, frameon=False)
    figure.suptitle(title)
    figure.supylabel("FID")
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
            caption = np.full((height, sheet.shape[1], 3), 255, np.uint8)
            text = f"{row.name}: FID {row.best.scores['fid']:.1f}"
            lettering.write(caption, text, 4, height // 5, height * 0.6, sheet.shape[1] - 4)
            bands += [caption, sheet]
    return images.encode_png(np.concat(bands))
