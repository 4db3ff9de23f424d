import jax
import numpy as np
import pytest

from sp_batik_jax import config as configs
from sp_batik_jax.data import sources
from sp_batik_jax.errors import UserError
from sp_batik_jax.reproduce import estimate, jobs, paper, plan, rows, split
from sp_batik_jax.reproduce.results import Folder
from sp_batik_jax.training import parts


def wanted(tables, budget=None, fingerprint="abc"):
    return {
        row.name: plan.settings(row.config, budget or plan.Budget(), fingerprint, 0.0) for row in rows.distinct(tables)
    }


def test_the_papers_protocol_is_fifteen_trainings(tmp_path):
    tables = rows.tables(rows.PAPER, ["twin: eattn8 attention.levels=32"], {})
    assert {title: len(each) for title, each in tables.items()} == {
        "Table 1": 5,
        "Table 2": 6,
        "Figure 4": 10,
        "Rows": 1,
    }
    folders = plan.Plan(tmp_path).assign(wanted(tables))
    assert len(set(folders.values())) == 15 and folders["twin"] == folders["eattn32"]


def test_the_comparison_trains_eattn32_once_for_itself_and_its_control(tmp_path):
    tables = rows.tables("comparison", [], {})
    assert [row.mirror for row in rows.distinct(tables)] == ["", "p4m", ""]
    assert [*plan.Plan(tmp_path).assign(wanted(tables)).values()] == ["eattn32", "eattn32", "exact"]


def test_a_rows_own_settings_win_and_its_name_stays_plain_text():
    shared = {"spe.weight": "2", "train.steps": "7"}
    row = rows.parse("spe_hv --config.spe.weight=3 data.source=tfds:mnist 'train.diffaug=color, cutout'", shared)
    assert (row.config.spe.weight, row.config.train.steps, row.config.train.diffaug) == (3, 7, ("color", "cutout"))
    assert rows.parse("@SUM(A1)|`<b>$: quickstart", {}).name == "SUMA1b"
    assert rows.parse("quickstart", {}).config.eval.metrics == ("fid",)


def test_a_sweep_gives_every_combination_and_leaves_a_rows_own_setting():
    sweeps = ["train.diffaug=[color,cutout],[]", "spe.flips=np,[hv,np]"]
    found = rows.distinct(rows.tables("spe_hv", ["off: spe_hv spe.flips="], {}, sweeps))
    swept = [(diffaug, flips) for diffaug in (("color", "cutout"), ()) for flips in ("np", "[hv,np]")]
    own = [(("color", "cutout"), ""), ((), "")]
    assert [(row.config.train.diffaug, row.config.spe.flips) for row in found] == swept + own
    assert [row.name for row in found[3:5]] == [
        "spe_hv train.diffaug= spe.flips=hv,np",
        "off train.diffaug=color,cutout",
    ]


def test_small_forms_by_flag_or_by_row():
    small = rows.distinct(rows.tables(rows.PAPER, ["mine: eattn32:small", "spe_np:small"], {}, form="small"))
    assert {row.config.model.size for row in small} == {32}
    assert [row.name for row in small[-3:]] == ["eattn32_no_spe", "mine", "spe_np small"]
    outline = plan.outline(small, [0, 1], plan.Budget())
    assert "15 × 2 runs" in outline and "shares the runs of eattn32" in outline


def test_the_papers_scores_need_the_papers_model_data_and_steps():
    assert paper.scores(configs.load("eattn32", {"train.checkpoint_every": 5000}))["recall"] == 0.204
    assert paper.scores(configs.load("eattn32", {"spe.flips": ""})) == {"fid": 127.06}
    for change in ({"train.steps": 1000}, {"data.source": "synthetic"}, {"model.size": 128}, {"eval.samples": 50_000}):
        assert paper.scores(configs.load("eattn32", change)) == {}


@pytest.mark.parametrize("name", [*rows.SETS["table1"][1], *rows.SETS["table2"][1][1:]])
def test_the_papers_scores_are_those_that_open_its_configs(name):
    opening = (configs.PRESETS / f"{name}.py").read_text(encoding="utf-8").splitlines()[0].split(":")[1]
    stated = {words.split()[0].lower(): float(words.split()[1].rstrip(".")) for words in opening.split(",")}
    assert paper.scores(configs.load(name)) == stated


def test_a_row_can_change_only_until_it_begins(tmp_path):
    def assign(*texts, **options):
        stored = plan.Plan(tmp_path)
        folders = stored.assign(wanted(rows.tables("", texts, {}), **options))
        stored.save()
        return [*folders.values()]

    assert assign("a: baseline") == assign("a: spe_hv") == ["a"]
    (tmp_path / "runs" / "a").mkdir(parents=True)
    assert assign("A: baseline", "b: spe_hv train.log_every=7") == ["a-2", "a"]
    with pytest.raises(UserError, match=r"begun with config.spe.flips 'hv' \(now 'np'\)"):
        assign("a: spe_np")
    with pytest.raises(UserError, match="begun with the data's fingerprint"):
        assign("a: spe_hv", fingerprint="other")
    with pytest.raises(UserError, match="begun with --minutes"):
        assign("a: spe_hv", budget=plan.Budget(minutes=1.0))


def test_a_setting_of_a_part_that_is_off_does_not_stop_a_plan_from_resuming(tmp_path):
    stored, same = plan.Plan(tmp_path), wanted(rows.tables("baseline", [], {}))
    stored.assign({"baseline": same["baseline"] | {"config.spe.weight": 0.25}})
    stored.path("baseline").mkdir(parents=True)
    assert stored.assign(same) == {"baseline": "baseline"}


def test_runs_with_one_program_are_one_entry_in_the_jit_cache():
    changes = ({}, {"seed": 1, "spe.weight": 3}, {"spe.flips": "np"})
    first, second, other = (jax.tree.structure(parts.from_config(configs.load("san8:small", each))) for each in changes)
    assert first == second != other


def test_budgets():
    config = configs.defaults()
    assert [*plan.Budget().schedule(config, 0.006).values()] == [200_000, 1000]
    assert [*plan.Budget(evaluations=3).schedule(config, 0.006).values()] == [200_000, 66_667]
    assert [*plan.Budget(minutes=2.0).schedule(config, 0.006).values()] == [20_000, 2000]
    assert [*plan.Budget(minutes=0.1).schedule(config, 15.0).values()] == [1, 1]


def test_the_whole_protocol_fits_in_about_ten_gigabytes(tmp_path):
    config = configs.load("eattn32")
    job = jobs.Job(config, Folder(tmp_path), [""], jobs.Final(configs.METRICS).settings(config), None)
    timing = {"step_seconds": 0.006, "generator_bytes": 4 * 29.2e6, "state_bytes": 600e6}
    cost = estimate.remaining(job, timing, dict.fromkeys(("inception", "vgg16", "dinov2"), 1e-3), 1000)
    assert cost.seconds == pytest.approx(1200 + 200 * 2 + 3)
    whole = estimate.total([cost] * 75, devices=4)
    assert whole.seconds == pytest.approx(19 * cost.seconds) and 9e9 < whole.kept_bytes < 10e9


@pytest.mark.parametrize("names", ["{}{}.png", "{}{}-kawung.png", "set/rose{}_{}.JPG", "photo{}x{}.png"])
def test_phases_are_kept_together_by_name(names):
    noise = np.random.default_rng(0).integers(0, 256, (24, 8, 8, 3), np.uint8).repeat(4, 1).repeat(4, 2)
    dataset = sources.Dataset(noise, [names.format(index // 2, "ab"[index % 2]) for index in range(24)], "")
    held = split.held_out(dataset, 0.25)
    assert held.sum() == 6 and (held[::2] == held[1::2]).all()


def test_phases_are_kept_together_by_their_pixels():
    dataset = sources.Dataset(sources.load("synthetic", 64, 24).images, [f"train-{index}" for index in range(24)], "")
    assert split.designs(dataset).tolist() == [index // 2 for index in range(24)]
    with pytest.raises(UserError, match="leaves none to train on"):
        split.held_out(dataset, 0.99)
