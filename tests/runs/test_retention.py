"""What a run keeps: nothing that a user still needs is deleted by training on."""

import os
import shutil
import signal

import numpy as np
import pytest

import sp_batik_jax
from sp_batik_jax import config, images
from sp_batik_jax.runs import retention
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.training import loop


@pytest.fixture
def run(tiny_run, tmp_path):
    return Run(shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("kept.json")))


def train(run, base, steps, **fields):
    fields = {name.replace("__", "."): value for name, value in fields.items()}
    loop.train(config.override(base, fields | {"train.steps": steps}), run.path)


def score_with(monkeypatch, fid_of):
    class Scripted(loop.Evaluator):
        def __init__(self, *_, **__):
            pass

        def score(self, model):
            return {"fid": fid_of(model.step), "symmetry_error": {}}

    monkeypatch.setattr(loop, "Evaluator", Scripted)


def test_a_generator_that_drew_stays_until_it_is_freed(run, tiny_config, cli, tmp_path):
    cli("generate", run.path, "--seeds=0", f"--out={tmp_path}")
    train(run, tiny_config, 15)
    assert (run.steps(), run.checkpoint_steps()) == ([6, 12, 15], [12, 15])
    cli("remake", tmp_path / "seed0000.png", f"--out={tmp_path / 'again.png'}")
    np.testing.assert_array_equal(images.read(tmp_path / "again.png"), images.read(tmp_path / "seed0000.png"))
    assert cli("kept", run.path).splitlines()[1].split()[::3] == ["6", "drawn"]
    for steps, message in (((6, 15), "15 .* is among the latest"), ((6, 7), "7 .* is not there")):
        with pytest.raises(SystemExit, match=message):
            cli("kept", run.path, "--free", *steps)
    assert "drawn" not in cli("kept", run.path, "--free", 6).split("why")[1]
    assert run.steps() == [12, 15]


def test_so_does_one_that_drew_during_training(run, tiny_config, monkeypatch):
    score_with(monkeypatch, lambda step: -1.0 * sp_batik_jax.load(run.path, 9).step if step == 12 else 0.0)
    train(run, tiny_config, 21, eval__metrics="fid")
    assert run.steps() == [9, 12, 18, 21]


def test_a_best_checkpoint_that_ctrl_c_left_unscored_is_scored_and_kept(run, tiny_config, monkeypatch):
    score_with(monkeypatch, lambda step: 1.0 if step == 9 else 2.0)
    advance = loop._Trainer.advance

    def interrupted_at_9(self, until, *rest):
        advance(self, until, *rest)
        if until == 9:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(loop._Trainer, "advance", interrupted_at_9)
    with pytest.raises(SystemExit):
        train(run, tiny_config, 18, eval__metrics="fid")
    assert (run.checkpoint_steps()[-1], [*run.scores()]) == (9, [6])
    train(run, tiny_config, 18, eval__metrics="fid")
    assert run.checkpoint_steps() == run.steps() == [9, 15, 18]


def test_new_settings_apply_only_to_what_comes_after(run, tiny_config):
    train(run, tiny_config, 15, train__keep_checkpoints=3, train__snapshot_every=3)
    train(run, tiny_config, 27)
    assert (run.checkpoint_steps(), run.steps()) == ([9, 12, 15, 24, 27], [3, 6, 9, 12, 15, 24, 27])
    assert retention.stored(run)[0].reasons == ["earlier settings"]


def test_a_workdir_alone_resumes_with_the_stored_settings_and_home_is_expanded(run, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    cli("--workdir=~/run", "--config.train.steps=9", "--config.train.keep_checkpoints=9")
    cli("--workdir", "~/run", "--config.train.steps=12")
    cli("export", "~/run", "--out=~/model.safetensors")
    assert run.checkpoint_steps() == [3, 6, 9, 12]
    assert {path.name for path in tmp_path.iterdir()} == {"run", "model.safetensors"}
