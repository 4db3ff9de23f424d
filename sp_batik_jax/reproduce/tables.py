"""Results as Markdown and CSV."""

import csv
import io
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sp_batik_jax.config import METRICS
from sp_batik_jax.metrics import report
from sp_batik_jax.metrics.report import MEASURES
from sp_batik_jax.reproduce import claims, paper, results
from sp_batik_jax.reproduce.results import Finished, Results

_KEY = "Each run is scored at its checkpoint with the lowest FID. Training time leaves out compiling and scoring."


def _columns(rows: Iterable[Results]) -> list[str]:
    every = [run.figures for row in rows for run in row.runs]
    return [name for name in MEASURES if every and all(name in figures for figures in every)]


def _spread(row: Results, name: str) -> tuple[float, float | None]:
    """The mean and the sample deviation, which one run does not have."""
    values = [run.figures[name] for run in row.runs]
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None


def _markdown_table(header: Sequence[str], body: Iterable[Sequence[str]], align: str = "---:") -> str:
    lines = [header, ["---", *[align] * (len(header) - 1)], *body]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _best_cells(row: Results, names: Sequence[str]) -> Iterator[str]:
    assert row.best
    yield from (f"`{row.name}`", str(row.best.seed), f"{row.best.scores['step']:,}")
    for name in names:
        published = f" ({row.paper[name]:g})" if row.paper and name in row.paper else ""
        yield MEASURES[name].show(row.best.figures[name]) + published


def _mean_cells(row: Results, names: Sequence[str]) -> Iterator[str]:
    steps = round(sum(run.history[-1]["step"] for run in row.runs) / len(row.runs))
    yield from (f"`{row.name}`", str(len(row.runs)), f"{steps:,}", results.duration(results.training_seconds(row)))
    for name in names:
        yield " ± ".join(MEASURES[name].show(value) for value in _spread(row, name) if value is not None)


def _race(rows: Sequence[Results]) -> Iterator[str]:
    """How long each row took to match the first."""
    first, target = rows[0], results.fid_by(rows[0])
    yield f"Training time to reach `{first.name}`'s best FID at a checkpoint, {target:.2f} (means over the seeds):"
    body = []
    for row in rows:
        seconds = results.seconds_to_reach(row, target)
        whole = results.training_seconds(first)
        cells = ["not reached", ""] if seconds is None else [results.duration(seconds), f"{seconds / whole:.2f}"]
        body.append([f"`{row.name}`", *cells])
    yield _markdown_table(["row", "time", f"share of `{first.name}`'s training time"], body)


def _troubles(row: Results) -> Iterator[str]:
    for run in row.runs:
        if run.diverged:
            yield f"`{row.name}` diverged or collapsed with seed {run.seed}; its best checkpoint is counted."
    for seed in row.lost:
        yield f"`{row.name}` diverged with seed {seed} before its first score, and that run is not counted."


def _section(title: str, rows: Sequence[Results], pictures: Sequence[str]) -> Iterator[str]:
    yield f"## {title}"
    if scored := [row for row in rows if row.runs]:
        names = _columns(scored)
        labels = [MEASURES[name].label for name in names]
        yield "The best run, by FID:"
        yield _markdown_table(["row", "seed", "step", *labels], ([*_best_cells(row, names)] for row in scored))
        yield "Mean ± sample deviation over the runs:"
        header = ["row", "runs", "steps", "training", *labels]
        yield _markdown_table(header, ([*_mean_cells(row, names)] for row in scored))
    if len(trained := [row for row in scored if not row.mirror]) > 1:
        yield from _race(trained)
    for row in rows:
        if row.mirror:
            yield f"`{row.name}` mirrors, to {row.mirror}, the samples of the checkpoint that was best unmirrored."
        yield from _troubles(row)
    yield from (f"![{picture}]({picture})" for picture in pictures)


def _claim_cells(comparison: claims.Comparison) -> Iterator[str]:
    def against(figures: tuple[float, float]) -> str:
        return " against ".join(f"{x:,.{comparison.measure.digits}f}" if math.isfinite(x) else "never" for x in figures)

    yield from (f"`{comparison.row}`", f"`{comparison.rival}`", comparison.measure.label, against(comparison.means))
    yield "; ".join(f"{seed}: {against(figures)}" for seed, figures in comparison.by_seed.items())
    yield from ("yes" if answer else "no" for answer in (comparison.held, comparison.unanimous))


def _claims(rows: Sequence[Results]) -> Iterator[str]:
    if found := claims.comparisons(rows):
        yield "## The paper's claims"
        yield "A comparison holds if the row beats its rival in the mean over the seeds. A tie does not count."
    for claim, each in found.items():
        yield f"**{claim}: {claims.verdict(each)}.**"
        header = ["row", "rival", "measure", "mean", "by seed", "held", "seeds agree"]
        yield _markdown_table(header, ([*_claim_cells(comparison)] for comparison in each))


def markdown(tables: Mapping[str, Sequence[Results]], pictures: Mapping[str, Sequence[str]], summary: str) -> str:
    """The text of results.md."""
    rows = list({row.name: row for each in tables.values() for row in each}.values())
    blocks = ["# Results", summary, *_claims(rows)]
    for title, each in tables.items():
        blocks += _section(title, each, pictures.get(title, ()))
    if run := next((run for row in rows for run in row.runs), None):
        shown = [MEASURES[name] for name in run.figures]
        key = [(each.label, each.better, each.meaning.format(**run.scores)) for each in shown]
        blocks += ["## How to read them", _KEY, _markdown_table(["measure", "better", "meaning"], key, "---")]
        if any(row.paper for row in rows):
            blocks.append(paper.CAVEAT)
        during = f"Checkpoints, and so the plots and times, were scored on {run.history[0]['samples']:,} samples."
        facts = [report.conditions(run.scores | {"mirror": ""}), during, *report.extractor_lines(run.scores)]
        blocks.append("\n".join(f"- {fact}" for fact in facts))
    return "\n\n".join(blocks) + "\n"


def _csv(lines: Sequence[Mapping[str, Any]]) -> str:
    written = io.StringIO()
    writer = csv.DictWriter(written, list({key: None for line in lines for key in line}), lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return written.getvalue()


def _conditions(run: Finished) -> dict[str, Any]:
    counts = {name: run.scores[name] for name in ("samples", "reals", "size", "k")}
    return counts | {"sample_seed": run.scores["seed"], "extractors": " ".join(report.extractor_lines(run.scores))}


def _summary_line(title: str, row: Results, names: Sequence[str]) -> dict[str, Any]:
    assert row.best
    line: dict[str, Any] = {"table": title, "row": row.name, "runs": len(row.runs), "best_seed": row.best.seed}
    for name in names:
        mean, deviation = _spread(row, name)
        line |= {f"{name}_best": row.best.figures[name], f"{name}_mean": mean, f"{name}_deviation": deviation}
    published = {f"{name}_paper": value for name, value in (row.paper or {}).items()}
    return line | published | _conditions(row.best)


def spreadsheets(tables: Mapping[str, Sequence[Results]]) -> dict[str, str]:
    """CSV files by name."""
    rows = list({row.name: row for each in tables.values() for row in each if row.runs}.values())
    trained, names = [row for row in rows if not row.mirror], _columns(rows)
    sheets = {
        "results.csv": [_summary_line(title, row, names) for title, each in tables.items() for row in each if row.runs],
        "runs.csv": [
            {"row": row.name, "seed": run.seed, "best_step": run.scores["step"], "steps": run.history[-1]["step"]}
            | {"seconds": run.history[-1]["seconds"], "diverged": run.diverged}
            | run.figures
            | _conditions(run)
            for row in rows
            for run in row.runs
        ],
        "curves.csv": [
            {"row": row.name, "seed": run.seed}
            | {key: line[key] for key in ("step", "seconds", *METRICS, "samples") if key in line}
            for row in trained
            for run in row.runs
            for line in run.history
        ],
        "times.csv": [
            {"row": row.name, "to_reach": name, "fid": fid, "seconds": results.seconds_to_reach(row, fid)}
            for name, fid in {row.name: results.fid_by(row) for row in trained}.items()
            for row in trained
        ],
    }
    return {name: _csv(lines) for name, lines in sheets.items()}
