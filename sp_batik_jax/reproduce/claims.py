"""The paper's claims, each put as comparisons between rows that differ only in SPE and attention."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sp_batik_jax import symmetry
from sp_batik_jax.reproduce.results import Finished, Results


class Measure(NamedTuple):
    """`of(run, rival)` is a run's figure, given the run with the same seed that it is compared with.

    It is NaN if the run was not measured in that way.
    """

    label: str
    digits: int
    of: Callable[[Finished, Finished], float]
    higher_is_better: bool = False


def _steps_to_reach(run: Finished, rival: Finished) -> float:
    if len(run.history) < 2:  # one score is no curve
        return math.nan
    target = min(line["fid"] for line in rival.history)
    return next((float(line["step"]) for line in run.history if line["fid"] <= target), math.inf)


def _share(name: str) -> Measure:
    return Measure(name, 3, lambda run, _: run.scores.get(name, math.nan), higher_is_better=True)


FID = Measure("FID", 2, lambda run, _: run.scores["fid"])
PRECISION, DENSITY, RECALL, COVERAGE = map(_share, ("precision", "density", "recall", "coverage"))
STEPS = Measure("steps to reach the rival's best checkpoint FID", 0, _steps_to_reach)


class Model(NamedTuple):
    """What the paper varies. Each is empty when it is off."""

    flips: str
    attention: str = ""
    levels: tuple[int, ...] = ()

    @classmethod
    def of(cls, row: Results) -> "Model":
        """That which a row trains."""
        kind = row.settings["attention.kind"]
        return cls(row.flips) if kind == "none" else cls(row.flips, kind, row.settings["attention.levels"])

    @property
    def has_one_set(self) -> bool:
        """Whether SPE enforces the same flips at every step."""
        return len(symmetry.parse_sets(self.flips)) == 1

    def adds_spe_to(self, other: "Model") -> bool:
        """Whether this is the other model with SPE turned on."""
        return bool(self.flips) and other == self._replace(flips="")


BASELINE, HV, HVNP, ALTERNATING = map(Model, ("", "hv", "hvnp", "[hv,np]"))
BEST = Model("hv", "efficient", (32,))
# Each claim's measures, and whether it says that the first model beats the second in them.
CLAIMS: dict[str, tuple[Sequence[Measure], Callable[[Model, Model], bool]]] = {
    "Efficient attention at 32×32 with SPE is best": ([FID], lambda a, b: a == BEST != b),
    "SPE with one set of flips lowers FID": ([FID], lambda a, b: b == BASELINE and a.adds_spe_to(b) and a.has_one_set),
    "Sets that take turns, [hv,np], do not beat the baseline": ([FID], lambda a, b: (a, b) == (BASELINE, ALTERNATING)),
    "SPE raises recall": ([RECALL], lambda a, b: b == BASELINE and a.adds_spe_to(b)),
    "SPE over hv costs fidelity": ([PRECISION, DENSITY], lambda a, b: (a, b) == (BASELINE, HV)),
    "SPE over hvnp beats the baseline on every metric": (
        [FID, PRECISION, DENSITY, RECALL, COVERAGE],
        lambda a, b: (a, b) == (HVNP, BASELINE),
    ),
    "Of the sets of flips, hv does best": (
        [FID],
        lambda a, b: a == HV and b.flips not in ("", "hv") and not b.attention,
    ),
    "SPE speeds training": ([STEPS], lambda a, b: b == BASELINE and a.adds_spe_to(b) and a.has_one_set),
    "SPE helps every attention model": ([FID], lambda a, b: bool(a.attention) and a.adds_spe_to(b)),
    "SAN hurts": ([FID], lambda a, b: b.attention == "san" and bool(b.flips) and a == Model(b.flips)),
}


class Comparison(NamedTuple):
    """A row that should beat its rival, with both figures for each seed that both have finished."""

    row: str
    rival: str
    measure: Measure
    by_seed: dict[int, tuple[float, float]]

    @property
    def means(self) -> tuple[float, float]:
        """The row's figure and the rival's, over the seeds."""
        ours, theirs = map(statistics.fmean, zip(*self.by_seed.values(), strict=True))
        return ours, theirs

    def wins(self, figures: tuple[float, float]) -> bool:
        """Whether the first figure is the better. A tie is no win."""
        ours, theirs = figures
        return ours > theirs if self.measure.higher_is_better else ours < theirs

    @property
    def held(self) -> bool:
        """Whether the row wins in the mean."""
        return self.wins(self.means)

    @property
    def unanimous(self) -> bool:
        """Whether every seed agrees with the mean."""
        return all(self.wins(figures) == self.held for figures in self.by_seed.values())


def _compare(measure: Measure, row: Results, rival: Results) -> Comparison:
    rivals = {run.seed: run for run in rival.runs}
    both = [(run, rivals[run.seed]) for run in row.runs if run.seed in rivals]
    figures = {ours.seed: (measure.of(ours, theirs), measure.of(theirs, theirs)) for ours, theirs in both}
    return Comparison(row.name, rival.name, measure, {seed: x for seed, x in figures.items() if not math.isnan(sum(x))})


def _is_fair(row: Results, rival: Results) -> bool:
    """Whether they agree in all but their `Model`. The settings of a part that either lacks don't count."""
    ours, theirs = Model.of(row), Model.of(rival)
    varied = ["spe.flips" if ours.flips and theirs.flips else "spe."]
    varied += ["attention.levels" if ours.attention == theirs.attention != "" else "attention."]
    return row.apart_from(*varied) == rival.apart_from(*varied)


def comparisons(rows: Sequence[Results]) -> dict[str, list[Comparison]]:
    """The comparisons behind each claim that these rows can test."""
    trained = [row for row in rows if row.runs and row.settings and not row.mirror]
    pairs = [pair for pair in itertools.permutations(trained, 2) if _is_fair(*pair)]
    found = {}
    for claim, (measures, applies) in CLAIMS.items():
        named = [pair for pair in pairs if applies(*map(Model.of, pair))]
        found[claim] = [each for pair in named for measure in measures if (each := _compare(measure, *pair)).by_seed]
    return {claim: each for claim, each in found.items() if each}


def verdict(found: Sequence[Comparison]) -> str:
    """Such as "held (3 of 3 comparisons; every seed agrees)"."""
    held, split = sum(each.held for each in found), sum(not each.unanimous for each in found)
    outcome = "held" if held == len(found) else "held only in part" if held else "did not hold"
    if min(len(each.by_seed) for each in found) == 1:
        seeds = "some rest on one seed" if any(len(each.by_seed) > 1 for each in found) else "there is only one seed"
    else:
        seeds = f"the seeds disagree in {split}" if split else "every seed agrees"
    return f"{outcome} ({held} of {len(found)} comparisons; {seeds})"
