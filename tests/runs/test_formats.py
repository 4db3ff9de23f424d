"""Runs stored by released versions must keep opening, whole. Never regenerate the files in formats/."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sp_batik_jax
from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.runs import retention
from sp_batik_jax.runs.folder import Run


def test_a_format_1_run_draws_the_same_pixels_and_resumes_with_its_own_settings(cli, tmp_path):
    run = Run(shutil.copytree(Path(__file__).parents[1] / "formats" / "run-1", tmp_path / "run"))
    released, generator = images.read(run.path / "samples.png"), run.generator_file(20).read_bytes()
    cli(f"--workdir={run.path}", "--config.train.steps=23", "--config.train.checkpoint_every=1")
    assert (run.checkpoint_steps(), run.config().spe.weight, run.record()["format"]) == ([22, 23], 1.0, 3)
    assert (run.generator_file(20).read_bytes(), retention.stored(run)[0].reasons) == (
        generator,
        ["perhaps drawn from"],
    )
    drawn = {step: images.sheet(sp_batik_jax.load(run.path, step).generate(range(16))).astype(int) for step in (20, 23)}
    np.testing.assert_allclose(drawn[20], released, atol=1)
    assert np.corrcoef(drawn[23].ravel(), released.ravel())[0, 1] > 0.95


def test_a_format_2_run_goes_on_without_the_floor_by_the_command_that_began_it(cli, tmp_path):
    """It was written under a path with brackets, where its own release could not resume it."""
    run = Run(shutil.copytree(Path(__file__).parents[1] / "formats" / "run-2", tmp_path / "run"))
    toy = {"model.g_width": 0.0079, "model.d_width": 0.0079, "model.latent": 4, "train.batch_size": 4}
    toy |= {"data.source": "synthetic", "data.synthetic_count": 16, "discriminator.reconstruction": "none"}
    command = ["--config=spe_hv:small", f"--workdir={run.path}", *(f"--config.{k}={v}" for k, v in toy.items())]
    drawn = images.sheet(sp_batik_jax.load(run.path).generate(range(16))).astype(int)
    np.testing.assert_allclose(drawn, images.read(run.path / "samples.png"), atol=1)
    for steps in (21, 22):  # the second sitting finds the run in the new format
        cli(*command, f"--config.train.steps={steps}")
    curves = EventAccumulator(str(run.tensorboard)).Reload()
    assert [event.step for event in curves.Scalars("loss/spe")] == [21, 22]
    assert run.config().spe.floor == 0 and "loss/floor" not in curves.Tags()["scalars"]
    with pytest.raises(SystemExit, match=r"config.spe.floor=0.0 \(now 0.5\)"):
        cli(*command, "--config.spe.floor=0.5")


def test_only_a_run_on_as_many_synthetic_tiles_goes_on_with_a_changed_set(capsys):
    run = Run(Path(__file__).parents[1] / "formats" / "run-1")
    run.require_same_data("synthetic", run.record()["data"]["fingerprint"], 16)
    assert capsys.readouterr().err == ""
    run.require_same_data("synthetic", "another", 16)
    assert capsys.readouterr().err.startswith("The synthetic set has changed")
    for source, count in (("synthetic", 17), ("./synthetic", 16)):
        with pytest.raises(UserError, match="other data"):
            run.require_same_data(source, "another", count)
