import csv
import io
from pathlib import Path

import pytest

from sp_batik_jax import config
from sp_batik_jax.reproduce import claims, paper, plots, results, rows, tables
from sp_batik_jax.reproduce.results import Finished, Results

FACTS = {"samples": 9, "reals": 9, "size": 32, "k": 5, "seed": 0, "mirror": "", "extractors": {"fid": "some weights"}}


def run(seed, fids, recall, diverged=False):
    history = [{"step": 10 * n, "seconds": 100.0 * n, "fid": float(fid), **FACTS} for n, fid in enumerate(fids, 1)]
    errors = {"symmetry_error": dict.fromkeys("hvnp", 0.0), "seam_error": 0.0, "real_seam_error": 0.0}
    scores = min(history, key=lambda line: line["fid"]) | errors | {"recall": recall}
    return Finished(seed, history, diverged, scores, Path())


@pytest.fixture
def found():
    slow = Results("slow", "", [run(0, [90, 50, 60, 70], 0.1), run(1, [80, 70, 60, 54], 0.3)])
    fast = Results("fast", "", [run(0, [60, 20, 30], 0.5), run(1, [40], 0.5, diverged=True)], lost=[2])
    return {"Rows": [slow, fast, Results("lost", "", [], lost=[0])]}


def test_the_best_row_comes_whole_from_one_run(found):
    text = tables.markdown(found, {}, "")
    assert "| `slow` | 0 | 20 | 50.00 | 0.100 |" in text
    assert "| `slow` | 2 | 40 | 6.7 min | 52.00 ± 2.83 | 0.200 ± 0.141 |" in text
    assert "| `fast` | 100.0 s | 0.25 |" in text
    assert (
        "`fast` diverged or collapsed with seed 1" in text
        and "`lost` diverged with seed 0 before its first score" in text
    )
    assert "paper" not in text


def test_times_to_reach_use_every_seed(found):
    slow, fast, _ = found["Rows"]
    assert [results.seconds_to_reach(fast, fid) for fid in (50.0, 49.0, 29.0)] == [100, 200, None]
    assert results.seconds_to_reach(slow, results.fid_by(slow)) == 400


def row(name, flips, runs, attention="none", weight=1.0):
    settings = {"attention.kind": attention, "attention.levels": (8,), "spe.flips": flips, "spe.weight": weight}
    return Results(name, "", runs, settings=settings)


def test_each_claim_is_judged_from_the_rows_that_differ_only_in_spe():
    table = [
        row("baseline", "", [run(0, [90, 50], 0.1), run(1, [80, 60], 0.3)]),
        row("hv", "hv", [run(0, [50, 40], 0.1), run(1, [55, 45], 0.2)]),
        row("np", "np", [run(0, [70, 30], 0.0), run(1, [90, 70], 0.1)]),
        row("san", "hv", [run(0, [20], 0.0), run(1, [20], 0.0)], "san"),
        row("san off", "hv", [run(1, [30], 0.0)], "san", weight=0.0),
        row("unpaired", "hv", [run(0, [1], 1.0)], "efficient"),
    ]
    assert {claim: claims.verdict(each) for claim, each in claims.comparisons(table).items()} == {
        "SPE with one set of flips lowers FID": "held (2 of 2 comparisons; the seeds disagree in 1)",
        "SPE raises recall": "did not hold (0 of 2 comparisons; every seed agrees)",
        "Of the sets of flips, hv does best": "held (1 of 1 comparisons; the seeds disagree in 1)",
        "SPE speeds training": "held only in part (1 of 2 comparisons; every seed agrees)",
        "SPE helps every attention model": "held (1 of 1 comparisons; there is only one seed)",
        "SAN hurts": "did not hold (0 of 1 comparisons; every seed agrees)",
    }
    text = tables.markdown({"Rows": table}, {}, "")
    assert (
        "| `np` | `baseline` | FID | 50.00 against 55.00 | 0: 30.00 against 50.00; 1: 70.00 against 60.00 | yes | no |"
        in text
    )
    assert "checkpoint FID | never against 20 | 0: 20 against 20; 1: never against 20 | no | yes |" in text
    assert [*claims.comparisons(table[1:3])] == ["Of the sets of flips, hv does best"]
    assert [len(panel) for panel in plots._panels(table[:5])] == [3, 2] and len(plots._panels(table)) == 1


def published(**changed):
    found = []
    for text, values in (paper.SCORES | changed).items():
        name, settings, _ = rows.parse(text, {})
        scores = dict(zip(paper.COLUMNS, values, strict=False))
        best = Finished(0, [{"step": 200_000} | scores], False, scores, Path())
        found.append(Results(name, "", [best], settings=config.flatten(settings)))
    return claims.comparisons(found)


def test_the_papers_own_tables_bear_out_every_claim():
    found = published()
    assert {claims.verdict(each).partition(" (")[0] for each in found.values()} == {"held"}
    assert claims.CLAIMS.keys() - found.keys() == {"SPE speeds training"}  # which takes curves
    assert [len(each) for each in found.values()] == [10, 3, 1, 4, 2, 5, 3, 1, 2]


@pytest.mark.parametrize(
    ("changed", "broken"),
    [
        ({"eattn16": (90.0,)}, "Efficient attention at 32×32 with SPE is best"),
        ({"san8": (95.0,)}, "SAN hurts"),
        ({"spe_hv": (97.8, 0.9, 0.7, 0.1)}, "SPE over hv costs fidelity"),
        ({"spe_hvnp": (102.6, 0.835, 0.904, 0.067, 0.5)}, "SPE over hvnp beats the baseline on every metric"),
        ({"spe_hv_np": (105.0,)}, "Sets that take turns, [hv,np], do not beat the baseline"),
    ],
)
def test_one_changed_score_breaks_its_own_claim_alone(changed, broken):
    assert [claim for claim, each in published(**changed).items() if not all(one.held for one in each)] == [broken]


def test_the_papers_scores_come_with_the_caveat(found):
    beside = {"Table 1": [found["Rows"][0]._replace(paper={"fid": 110.106})]}
    text = tables.markdown(beside, {}, "")
    assert "| 50.00 (110.106) | 0.100 |" in text and "other weights give other numbers" in text
    (line,) = csv.DictReader(io.StringIO(tables.spreadsheets(beside)["results.csv"]))
    assert (line["fid_best"], line["fid_mean"], line["fid_paper"], line["samples"]) == ("50.0", "52.0", "110.106", "9")
