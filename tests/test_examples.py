"""Each example trains, checkpoints, resumes and draws, and its own part takes effect."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import optax
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sp_batik_jax
from sp_batik_jax import config
from sp_batik_jax.errors import UserError
from sp_batik_jax.runs import checkpoints
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.training import loop

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def example(tiny_overrides, monkeypatch, tmp_path):
    def run(name):
        source = (EXAMPLES / f"{name}.py").read_text(encoding="utf-8")
        assert not re.search(r"import.*\b_|\._[a-z]", source)
        toy = tiny_overrides | {"discriminator.reconstruction": "none", "train.steps": 3, "model.g_width": 1 / 32}
        monkeypatch.setattr(sys, "argv", ["", *(f"--config.{field}={value}" for field, value in toy.items())])
        monkeypatch.chdir(tmp_path)
        calls, train = [], loop.train
        monkeypatch.setattr(loop, "train", lambda *given, **own: calls.append(own) or train(*given, **own))
        defined = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert defined["tiles"].shape == (16, 32, 32, 3)
        longer = config.override(defined["settings"], {"train.steps": 5})
        with pytest.raises(UserError, match="parts of your own"):
            train(longer, defined["run"].path)
        assert train(longer, defined["run"].path, **calls[0]).checkpoint_steps() == [3, 5]
        return defined["run"], checkpoints.read(defined["run"], 5)

    return run


def test_adamw(example):
    _, arrays = example("adamw")
    rates = [arrays[f"{network}.optimiser.hyperparams.learning_rate"] for network in "gd"]
    assert rates == pytest.approx([peak * (0.1 + 0.9 * 4 / 20) for peak in (1e-3, 2e-3)])


def test_r1(example):
    run, _ = example("r1")
    events = EventAccumulator(str(run.tensorboard)).Reload()
    r1, real, fake, total = (
        events.Scalars(f"loss/{name}")[-1].value for name in ("r1", "hinge_real", "hinge_fake", "d")
    )
    assert r1 > 1e-4
    assert total == pytest.approx(r1 + real + fake, abs=1e-5)


def test_mapping_network(example):
    run, arrays = example("mapping_network")
    assert (arrays["g.params.mapping_0.kernel"] != checkpoints.read(run, 3)["g.params.mapping_0.kernel"]).any()
    with pytest.raises(UserError, match="generator=MappedGenerator"):
        sp_batik_jax.load(run.path)


def test_an_optimiser_with_a_random_key_survives_a_checkpoint(tmp_path):
    noisy, params = optax.add_noise(1.0, 0.0, key=3), {"w": np.zeros(4, np.float32)}
    _, state = noisy.update(params, noisy.init(params))
    checkpoints.Writing(Run(tmp_path), 1, checkpoints.by_name(state)).finished()
    restored = checkpoints.from_names(noisy.init(params), checkpoints.read(Run(tmp_path), 1))
    np.testing.assert_array_equal(*(noisy.update(params, each)[0]["w"] for each in (state, restored)))
