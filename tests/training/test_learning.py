"""Small runs: of every config, on two devices, and long enough to learn."""

import functools
import os
import shutil

import jax
import numpy as np
import pytest

import sp_batik_jax
from sp_batik_jax import config, devices, symmetry
from sp_batik_jax.data import sources
from sp_batik_jax.gan import state
from sp_batik_jax.runs import checkpoints
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.training import loop, parts, stepper

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", sorted({path.stem for path in config.PRESETS.glob("*.py")} - {"quickstart", "inks"}))
def test_every_small_form_is_small_and_only_ours_needs_a_download(name):
    small, full = config.load(f"{name}:small"), config.load(name)
    assert (small.spe, small.attention, small.symmetry) == (full.spe, full.attention, full.symmetry)
    assert (config.network_size(small), parts.needs_lpips(small), small.eval.metrics) == (32, False, ())
    assert (small.discriminator.kind == "pixel") == (name != "exact")


def test_our_model_takes_a_step_that_moves_every_kernel():
    """The paper's configs take theirs beside the PyTorch twin."""
    settings = config.load("exact:small", {"model.size": 32, "model.d_width": 1 / 64, "train.batch_size": 2})
    gan = parts.from_config(settings)
    before = jax.device_get(state.initial(gan, 0))
    training = stepper.Stepper(settings, gan, jax.tree.map(np.copy, before), sources.load("synthetic", 32, 4).images)
    assert np.isfinite(training.advance().values).all()
    after = jax.device_get(training.state)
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


def test_a_small_form_learns_and_spe_teaches_the_flips_that_it_enforces(tmp_path, monkeypatch):
    """Networks any narrower satisfy SPE by drawing nothing. These take enough steps to repay an optimised compile."""
    monkeypatch.setattr(devices, "compiler_options", lambda *_, **__: {"xla_backend_optimization_level": 1})
    monkeypatch.setattr(stepper, "_jitted", functools.cache(stepper._jitted.__wrapped__))
    settings = config.load("spe_hv:small", {"data.source": "synthetic", "data.synthetic_count": 128})

    def samples(name, steps, weight):
        spe = parts.from_config(settings).spe.replace(weight=weight)  # rather than none, which would compile anew
        run = loop.train(config.override(settings, {"train.steps": steps}), tmp_path / name, spe=spe)
        return sp_batik_jax.load(run.path).generate(range(64)) / 1

    def distance_to_reals(tiles):
        """The sliced Wasserstein distance between the two sets' 2×2 patches."""
        directions = np.random.default_rng(0).standard_normal((12, 64))
        patches = [each.reshape(-1, 2, 16, 6).swapaxes(1, 2).reshape(-1, 12) for each in (tiles, reals)]
        quantiles = [np.quantile(each @ directions, np.linspace(0.01, 0.99, 50), axis=0) for each in patches]
        return np.abs(quantiles[0] - quantiles[1]).mean()

    def taught(tiles):
        errors = {flip: np.abs(tiles - symmetry.OPERATIONS[flip](tiles)).mean() for flip in "hvnp"}
        return max(errors["h"], errors["v"]) < 0.5 * min(errors["n"], errors["p"])

    reals = sources.load("synthetic", 32, 128).images / 1
    untrained, plain = samples("plain", 1, 0.0), samples("plain", 250, 0.0)
    with_spe = samples("spe", 250, settings.spe.weight)
    assert (taught(with_spe), taught(plain)) == (True, False)
    assert distance_to_reals(plain) < 0.8 * distance_to_reals(untrained)
