"""Small runs: of every config, on two devices, and long enough to learn."""

import os
import shutil

import jax
import numpy as np
import pytest

import sp_batik_jax
from sp_batik_jax import config, symmetry
from sp_batik_jax.data import sources
from sp_batik_jax.runs import Run
from sp_batik_jax.training import checkpoints, loop, recipe, state
from sp_batik_jax.training.stepper import Stepper


@pytest.mark.parametrize("name", sorted(path.stem for path in config.PRESETS.glob("*.py")))
def test_every_config_takes_a_step_that_moves_both_networks(name):
    toy = {"model.size": 32, "model.g_width": 1 / 8, "model.d_width": 1 / 64, "train.batch_size": 2}
    # The decoders are half the time to compile, and the same in every config; other tests train them.
    plan = recipe.from_config(config.load(name, toy | {"discriminator.reconstruction": "none"}))
    frozen = recipe.load_frozen(plan)
    before = state.initial(plan, frozen)
    stepper = Stepper(plan, jax.tree.map(np.copy, before), frozen, sources.load("synthetic", 32, 4).images)
    report = stepper.advance()
    scalars = dict(zip(report.names, np.asarray(report.values), strict=True))
    assert np.isfinite(list(scalars.values())).all()
    assert (scalars["loss/spe"] > 0) == bool(plan.config.spe.flips)
    after = jax.device_get(stepper.state)
    old, new = (checkpoints.by_name((each.g.params, each.d.params)) for each in (before, after))
    still = [name for name in old if name.endswith("kernel") and (old[name] == new[name]).all()]
    assert still == []


def test_two_devices_continue_a_run_as_one_would(tiny_run, tiny_overrides, spawn, tmp_path):
    run = Run(shutil.copytree(tiny_run, tmp_path / "run"))
    shutil.rmtree(run.checkpoints / "6")
    flags = os.environ["XLA_FLAGS"] + " --xla_force_host_platform_device_count=2"
    settings = (f"--config.{name}={value}" for name, value in tiny_overrides.items())
    process = spawn("--config=quickstart", f"--workdir={run.path}", *settings, env=os.environ | {"XLA_FLAGS": flags})
    assert "2 × cpu" in process.communicate()[1]
    assert process.returncode == 0
    start, one, two = checkpoints.read(run, 3), checkpoints.read(Run(tiny_run), 6), checkpoints.read(run, 6)
    for network in ("g.params", "d.params", "ema"):
        flat = [np.concatenate([s[n].ravel() for n in sorted(s) if n.startswith(network)]) for s in (start, one, two)]
        assert np.linalg.norm(flat[2] - flat[1]) < 0.02 * np.linalg.norm(flat[1] - flat[0])


def test_a_small_run_learns_and_spe_makes_it_more_symmetric(tiny_config, tmp_path):
    def samples(name, steps, **fields):
        settings = {"symmetry.exact": "", "model.g_width": 1 / 32, "discriminator.reconstruction": "none"}
        settings |= {"train.steps": steps, "train.checkpoint_every": 1000, "train.log_every": 100} | fields
        run = loop.train(config.override(tiny_config, settings), tmp_path / name)
        return sp_batik_jax.load(run.path).generate(range(64)) / 1

    def distance_to_reals(tiles):
        """The sliced Wasserstein distance between the two sets' 2×2 patches."""
        directions = np.random.default_rng(0).standard_normal((12, 64))
        patches = [each.reshape(-1, 2, 16, 6).swapaxes(1, 2).reshape(-1, 12) for each in (tiles, reals)]
        quantiles = [np.quantile(each @ directions, np.linspace(0.01, 0.99, 50), axis=0) for each in patches]
        return np.abs(quantiles[0] - quantiles[1]).mean()

    def asymmetry(tiles):
        return np.mean([np.abs(tiles - symmetry.OPERATIONS[flip](tiles)).mean() for flip in "hv"])

    reals = sources.load("synthetic", 32, 16).images / 1
    untrained, plain = samples("plain", 1), samples("plain", 800)
    with_spe = samples("spe", 800, **{"spe.flips": "hv"})
    print(distance_to_reals(untrained), distance_to_reals(plain), asymmetry(plain), asymmetry(with_spe))
    assert distance_to_reals(plain) < 0.5 * distance_to_reals(untrained)
    assert asymmetry(with_spe) < 0.9 * asymmetry(plain)
