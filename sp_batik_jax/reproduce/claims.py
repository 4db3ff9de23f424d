"""The paper's claims, each put as comparisons between rows that differ only in SPE."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sp_batik_jax.reproduce.results import Finished, Results

Pair = tuple[Results, Results]


class Measure(NamedTuple):
    """`of(run, rival)` is a run's figure, given the run with the same seed that it is compared with."""

    label: str
    digits: int
    of: Callable[[Finished, Finished], float]
    higher_is_better: bool = False


def _steps_to_reach(run: Finished, rival: Finished) -> float:
    target = min(line["fid"] for line in rival.history)
    return next((float(line["step"]) for line in run.history if line["fid"] <= target), math.inf)


FID = Measure("FID", 2, lambda run, _: run.scores["fid"])
RECALL = Measure("recall", 3, lambda run, _: run.scores["recall"], higher_is_better=True)
STEPS = Measure("steps to reach the rival's best checkpoint FID", 0, _steps_to_reach)


class Comparison(NamedTuple):
    """A row that should beat its rival, with both figures for each seed that both have finished."""

    row: str
    rival: str
    measure: Measure
    by_seed: dict[int, tuple[float, float]]

    @property
    def means(self) -> tuple[float, float]:
        ours, theirs = map(statistics.fmean, zip(*self.by_seed.values(), strict=True))
        return ours, theirs

    def wins(self, figures: tuple[float, float]) -> bool:
        ours, theirs = figures
        return ours > theirs if self.measure.higher_is_better else ours < theirs

    @property
    def held(self) -> bool:
        return self.wins(self.means)

    @property
    def unanimous(self) -> bool:
        return all(self.wins(figures) == self.held for figures in self.by_seed.values())


def _compare(measure: Measure, row: Results, rival: Results) -> Comparison:
    rivals = {run.seed: run for run in rival.runs}
    both = [(run, rivals[run.seed]) for run in row.runs if run.seed in rivals]
    by_seed = {ours.seed: (measure.of(ours, theirs), measure.of(theirs, theirs)) for ours, theirs in both}
    return Comparison(row.name, rival.name, measure, by_seed)


def _pairs(rows: Sequence[Results]) -> tuple[list[Pair], list[Pair], list[Pair]]:
    """SPE against none without attention, the same with attention, and hv against each other set of flips."""
    plain: list[Pair] = []
    attending: list[Pair] = []
    flips: list[Pair] = []
    for row in (row for row in rows if row.flips):
        for rival in rows:
            if not rival.flips and row.apart_from("spe.") == rival.apart_from("spe."):
                (plain if row.settings["attention.kind"] == "none" else attending).append((row, rival))
            elif row.flips == "hv" != rival.flips and row.apart_from("spe.flips") == rival.apart_from("spe.flips"):
                flips.append((row, rival))
    return plain, attending, flips


def comparisons(rows: Sequence[Results]) -> dict[str, list[Comparison]]:
    """The comparisons behind each claim that these rows can test."""
    trained = [row for row in rows if row.runs and not row.mirror]
    plain, attending, flips = _pairs(trained)
    has_recall = all("recall" in run.scores for row in trained for run in row.runs)
    claims = {
        "SPE lowers FID": (FID, plain),
        "SPE raises recall": (RECALL, plain if has_recall else []),
        "Of the sets of flips, hv does best": (FID, flips),
        "SPE speeds training": (STEPS, plain),
        "SPE helps every attention model": (FID, attending),
    }
    found = {
        claim: [each for pair in pairs if (each := _compare(measure, *pair)).by_seed]
        for claim, (measure, pairs) in claims.items()
    }
    return {claim: each for claim, each in found.items() if each}


def verdict(found: Sequence[Comparison]) -> str:
    held, split = sum(each.held for each in found), sum(not each.unanimous for each in found)
    outcome = "held" if held == len(found) else "held only in part" if held else "did not hold"
    if min(len(each.by_seed) for each in found) == 1:
        seeds = "some rest on one seed" if any(len(each.by_seed) > 1 for each in found) else "there is only one seed"
    else:
        seeds = f"the seeds disagree in {split}" if split else "every seed agrees"
    return f"{outcome} ({held} of {len(found)} comparisons; {seeds})"
