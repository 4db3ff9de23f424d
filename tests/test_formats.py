"""Runs stored by released versions must keep opening, whole. Never regenerate the files in formats/."""

import shutil
from pathlib import Path

import jax
import numpy as np

import sp_batik_jax
from sp_batik_jax import images
from sp_batik_jax.runs import Run
from sp_batik_jax.training import checkpoints, recipe, saving, state


def test_format_1(tmp_path):
    run = Run(shutil.copytree(Path(__file__).parent / "formats" / "run-1", tmp_path / "run"))
    drawn = images.sheet(sp_batik_jax.load(run.path).generate(range(16)))
    np.testing.assert_allclose(drawn.astype(int), images.read(run.path / "samples.png"), atol=1)
    config, arrays = run.config(), checkpoints.read_latest(run)
    restored = checkpoints.from_names(state.template(recipe.from_config(config), {}), arrays)
    assert (restored.step, len(jax.tree.leaves(restored))) == (20, len(arrays.keys() - {saving.SECONDS}))
