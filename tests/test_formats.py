"""Runs stored by released versions must keep opening, whole. Never regenerate the files in formats/."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import sp_batik_jax
from sp_batik_jax import images, retention
from sp_batik_jax.errors import UserError
from sp_batik_jax.runs import Run


def test_a_format_1_run_draws_the_same_pixels_and_resumes_with_its_own_settings(cli, tmp_path):
    run = Run(shutil.copytree(Path(__file__).parent / "formats" / "run-1", tmp_path / "run"))
    released, generator = images.read(run.path / "samples.png"), run.generator_file(20).read_bytes()
    cli(f"--workdir={run.path}", "--config.train.steps=23", "--config.train.checkpoint_every=1")
    assert (run.checkpoint_steps(), run.config().spe.weight, run.record()["format"]) == ([22, 23], 1.0, 2)
    assert (run.generator_file(20).read_bytes(), retention.stored(run)[0].reasons) == (
        generator,
        ["perhaps drawn from"],
    )
    drawn = {step: images.sheet(sp_batik_jax.load(run.path, step).generate(range(16))).astype(int) for step in (20, 23)}
    np.testing.assert_allclose(drawn[20], released, atol=1)
    assert np.corrcoef(drawn[23].ravel(), released.ravel())[0, 1] > 0.95


def test_only_a_run_on_as_many_synthetic_tiles_goes_on_with_a_changed_set(capsys):
    run = Run(Path(__file__).parent / "formats" / "run-1")
    run.require_same_data("synthetic", run.record()["data"]["fingerprint"], 16)
    assert capsys.readouterr().err == ""
    run.require_same_data("synthetic", "another", 16)
    assert capsys.readouterr().err.startswith("The synthetic set has changed")
    for source, count in (("synthetic", 17), ("./synthetic", 16)):
        with pytest.raises(UserError, match="other data"):
            run.require_same_data(source, "another", count)
