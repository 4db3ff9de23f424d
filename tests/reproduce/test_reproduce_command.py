import csv
import json
import os
import shutil

import filelock
import pytest

from sp_batik_jax import images
from sp_batik_jax.data import sources
from sp_batik_jax.errors import Diverged
from sp_batik_jax.reproduce import jobs, results, study
from sp_batik_jax.runs import sampling
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.symmetry.cell import SQUARE
from sp_batik_jax.training import loop

TIMING = {"step_seconds": 1.0, "generator_bytes": 1e3, "state_bytes": 5e3}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def arguments(tiny_overrides, out):
    """These train with the step that `tiny_run` compiled."""
    shared = {
        name: value for name, value in tiny_overrides.items() if name not in ("train.steps", "train.checkpoint_every")
    }
    return ["reproduce", "--rows=quickstart", f"--out={out}", *(f"--config.{name}={v}" for name, v in shared.items())]


@pytest.fixture
def untimed(monkeypatch):
    monkeypatch.setattr(jobs, "time_training", lambda *_: TIMING)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_whole_at_toy_size_through_an_interruption(cli, arguments, out, tiny_run, monkeypatch):
    rows = ["--row=same: quickstart", "--row=control: quickstart mirror=p4g"]
    command = [*arguments, *rows, "--seeds=0-1", "--steps=6", "--evaluations=2", "--held-out=0.2"]
    command.append("--config.data.synthetic_count=20")
    trained, train = [], loop.train

    def interrupted_once(config, workdir):
        trained.append(config.seed)
        if trained == [0, 1]:
            raise KeyboardInterrupt
        return train(config, workdir)

    monkeypatch.setattr(loop, "train", interrupted_once)
    with pytest.raises(SystemExit, match="130"):
        cli(*command)
    printed = cli(*command)
    assert trained == [0, 1, 1] and "2 of 2 runs to do on" in printed and "1 of 2 runs to do on" in printed
    assert (out / "results.md").read_text(encoding="utf-8") in printed

    assert [each.name for each in (out / "runs").iterdir()] == ["quickstart"]
    kept = {each.name.removeprefix("p4g-") for each in (out / "runs/quickstart/seed1").iterdir()}
    assert kept == {"generator.safetensors", "training.json", "scores.json", "samples.png", "copies.png"}
    runs, curves = table(out / "runs.csv"), table(out / "curves.csv")
    for run in runs[:2]:  # the generator that was kept scores as the best checkpoint did
        best = min((line for line in curves if line["seed"] == run["seed"]), key=lambda line: float(line["fid"]))
        assert (run["best_step"], run["fid"], run["reals"]) == (best["step"], best["fid"], "16")
    plain, same, control = table(out / "results.csv")
    assert plain["fid_best"] == same["fid_best"] != control["fid_best"] and "fid_paper" not in plain
    for name in ("fid", "fd_dino", "novelty"):
        first, second = (float(run[name]) for run in runs[:2])
        summary = [float(plain[f"{name}_{kind}"]) for kind in ("mean", "deviation")]
        assert summary == pytest.approx([(first + second) / 2, abs(first - second) / 2**0.5])
    assert all(images.read(out / name).std() > 5 for name in ("rows-fid.png", "rows-samples.png"))

    (held_out,) = out.glob("data/*/held-out")
    generator = out / "runs/quickstart/seed0/generator.safetensors"
    again = cli("evaluate", generator, f"--data={held_out.with_name('train')}", f"--held-out={held_out}", "--json")
    assert json.loads(again)["memorisation"]["ratio"] == float(runs[0]["novelty"])

    cli(*command, "--final-samples=24")
    assert trained == [0, 1, 1] and table(out / "runs.csv")[0]["samples"] == "24"
    with pytest.raises(SystemExit, match=r"begun with config.train.steps 6 \(now 9\)"):
        cli(*command, "--steps=9")


def test_a_slanting_set_keeps_its_cell_in_the_split_and_in_the_final_scores(cli, arguments, out, untimed, monkeypatch):
    monkeypatch.setattr(jobs, "time_extractor", lambda *_: 0.0)
    scored = []
    monkeypatch.setattr(jobs, "_train", lambda _, folder: results.write_record(folder.record, {"history": [{}]}))
    monkeypatch.setattr(jobs, "_score", lambda evaluator, *_: scored.append(evaluator.cell))
    monkeypatch.setattr(study.Study, "write_up", lambda _: "")
    slanting = ["--config.data.source=synthetic:parang", "--config.symmetry.exact=p2", "--held-out=0.2"]
    cli(*arguments, *slanting, "--seeds=0", "--final-metrics=fid")
    cell = sources.load("synthetic:parang", 32, 2).cell
    assert {images.cell_of(path) for path in out.glob("data/*/*/*.png")} == {*scored} == {cell} != {SQUARE}


def test_small_runs_copied_from_two_folders_are_only_written_up(cli, arguments, out, tiny_run, tmp_path, monkeypatch):
    """Training is replaced by a copy of one run, with a history in which SPE wins."""

    def copy(config, workdir, **_):
        shutil.copytree(tiny_run, workdir)
        (workdir / "run.json").write_text(json.dumps(Run(tiny_run).record() | {"config": config.to_dict()}))
        fids = {3: 5.0 if config.spe.flips else 9.0, 6: 7.0}
        for step, fid in fids.items():
            Run(workdir).add_score({"step": step, "seconds": float(step), "fid": fid, "samples": config.eval.samples})

    asked = []
    monkeypatch.setattr(loop, "train", copy)
    monkeypatch.setattr(jobs, "time_training", lambda _, at_least: asked.append(at_least) or TIMING)
    command = [*arguments, "--small", "--rows=baseline,spe_hv", "--final-samples=12"]
    for seed in (0, 1):
        cli(*command, f"--seeds={seed}", f"--out={tmp_path / str(seed)}")
        shutil.copytree(tmp_path / str(seed) / "runs", out / "runs", dirs_exist_ok=True)
    assert asked == [0.0] * 4  # checked, but not compiled

    for module, name in ((loop, "train"), (jobs, "time_training"), (jobs, "time_extractor"), (jobs, "_score")):
        monkeypatch.delattr(module, name)
    printed = cli(*command)
    assert "4 of 4 runs are finished" in printed and "scored on 100 samples" in printed and "vgg16" not in printed
    assert "**SPE speeds training: held (1 of 1 comparisons; every seed agrees).**" in printed

    shutil.copyfile(out / "runs/baseline/seed1/training.json", out / "runs/spe_hv/seed0/training.json")
    with pytest.raises(SystemExit, match=r"seed0 was trained with config.spe.flips '' \(now 'hv'\).* seed 1 \(now 0\)"):
        cli(*command)


def test_a_dry_run_lists_its_plan_first_and_times_each_program_once(cli, arguments, capsys, monkeypatch):
    before = []
    monkeypatch.setattr(jobs, "time_training", lambda *_: before.append(capsys.readouterr().out) or TIMING)
    sweeps = ["--sweep=spe.weight=0,1,10", "--sweep=train.learning_rate=1e-3,1e-4"]
    printed = cli(*arguments, "--rows=spe_hv", *sweeps, "--seeds=0", "--dry-run")
    assert "6 × 1 runs" in before[0] and "spe_hv spe.weight=10 train.learning_rate=1e-4" in before[0]
    assert len(before) == 2 and printed.count("steps of  1,000.0 ms") == 6 and "6 of 6 runs to do: about" in printed


def test_equal_time_gives_a_slower_row_fewer_steps_and_resuming_keeps_them(cli, arguments, monkeypatch):
    def steps():
        printed = cli(*arguments, "--row=slow: quickstart train.batch_size=8", "--minutes=2", "--dry-run")
        return [line.split()[:2] for line in printed.splitlines() if " steps of " in line]

    monkeypatch.setattr(jobs, "time_training", lambda config, _: TIMING | {"step_seconds": config.train.batch_size / 8})
    assert steps() == [["quickstart", "240"], ["slow", "120"]]
    monkeypatch.setattr(jobs, "time_training", lambda *_: TIMING)
    assert steps() == [["quickstart", "240"], ["slow", "120"]]


def test_a_diverged_run_is_reported_and_holds_up_no_other(cli, arguments, tiny_run, untimed, monkeypatch):
    def diverge(config, workdir):
        shutil.copytree(tiny_run, workdir)
        (workdir / "run.json").write_text(json.dumps(Run(tiny_run).record() | {"config": config.to_dict()}))
        if config.seed:
            (workdir / "scores.jsonl").write_text('{"step": 3, "seconds": 1.0, "fid": 9.0, "samples": 16}\n')
        raise Diverged

    monkeypatch.setattr(loop, "train", diverge)
    printed = cli(*arguments, "--seeds=0-1")
    assert "diverged with seed 0 before its first score" in printed and "| `quickstart` | 1 | 3 |" in printed
    assert "0 of 2 runs to do" in cli(*arguments, "--seeds=0-1", "--dry-run")


@pytest.mark.slow
def test_runs_spread_over_virtual_devices_equal_one_devices(cli, spawn, arguments, out, tiny_run, untimed, tmp_path):
    """With the real Inception, as patches do not reach other processes."""
    command = [*arguments, "--steps=6", "--evaluations=1", "--final-metrics=fid"]
    command += ["--config.eval.samples=2", "--config.eval.k=1"]
    cli(*command, "--seeds=1", "--final-samples=3")  # so that one worker has only to score, and one step compiles
    process = spawn(*command, "--seeds=0-1", env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"})
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert (
        errors.index("seed 0: started on cpu:0") < errors.index("seed 1: started on cpu:1") < errors.index("finished")
    )
    first, second = (sampling.load(out / f"runs/quickstart/seed{seed}/generator.safetensors") for seed in (0, 1))
    assert sampling.load(tiny_run).fingerprint == first.fingerprint != second.fingerprint
    text = (out / "results.md").read_text(encoding="utf-8")
    assert "Device: 1 × cpu" in text and "timm/inception_v3.tv_in1k" in text


def test_too_little_disk_is_refused_beforehand(cli, arguments, out, monkeypatch):
    monkeypatch.setattr(jobs, "time_training", lambda *_: TIMING | {"generator_bytes": 1e15})
    with pytest.raises(SystemExit, match="GB of disk"):
        cli(*arguments)
    assert not (out / "runs").exists()


def test_a_folder_in_use_is_left_alone(cli, arguments, out):
    out.mkdir()
    with filelock.FileLock(out / ".lock"), pytest.raises(SystemExit, match="Another `reproduce`"):
        cli(*arguments)
    (out / "results.md").write_text("mine")
    with pytest.raises(SystemExit, match="holds other files"):
        cli(*arguments)
    assert (out / "results.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--rows=table9"], "no config 'table9'"),
        (["--row=baseline spe.flips"], "Can't read the row"),
        (["--row=baseline spe.flip=h"], "did you mean config.spe.flips"),
        (["--row=baseline mirror=p5"], "no symmetry group"),
        (["--row=baseline model.size=64"], "could not be compared"),
        (["--row=flat: quickstart model.inks=4"], "only one draws inks"),
        (["--row=quickstart: baseline"], "Two different rows"),
        (["--config.seed=3"], "--seeds"),
        (["--sweep=spe.weight"], "Can't sweep"),
        (["--sweep=spe.weight=1,ten"], "spe.weight"),
        (["--minutes=nan"], "--minutes can't be"),
        (["--minutes=1", "--config.train.steps=5"], "one or the other"),
        (["--held-out=10"], "share of the designs"),
        (["--final-metrics=is"], "no metric 'is'"),
        (["--config.data.synthetic_count=4"], "more than k = 5 real images"),
    ],
)
def test_refusals(cli, arguments, extra, message):
    with pytest.raises(SystemExit, match=f"^error: [^\n]*{message}[^\n]*$"):
        cli(*arguments, *extra)
