import copy
import json

import numpy as np
import pytest
import torch

from sp_batik_jax import config as configs
from sp_batik_jax.interop import pairing, verify
from sp_batik_jax.interop.twin import step as twin_step
from sp_batik_jax.networks import layers

TOY = {"model.size": 32, "model.latent": 16, "model.g_width": 1 / 16, "model.d_width": 1 / 32, "train.batch_size": 4}
# With the command's test below, this takes every path that a paper config takes, and most that none does.
UNUSUAL = TOY | {
    "spe.flips": "[hv,np]",
    "spe.similarity": "l1",
    "spe.output": "both",
    "spe.weight": 0.5,
    "attention.spectral_norm": True,
    "discriminator.reconstruction": "pixel",
    "train.diffaug": "color,translation,cutout",
    "train.ema_warmup": True,
}


@pytest.fixture(scope="module")
def compiled():
    pair = pairing.Pairing(configs.load("san8", UNUSUAL))
    return pair, pair.state, copy.deepcopy((pair.twin.state_dict(), pair.twin.ema))


@pytest.fixture
def pair(compiled):
    """Back at step 0, with the JAX side already compiled."""
    pair, pair.state, (weights, ema) = compiled
    pair.twin.start()
    pair.twin.load_state_dict(weights)
    pair.twin.ema = copy.deepcopy(ema)
    return pair


def first_miss(pair):
    return next(((check.section, check.name) for check in verify.checks(pair, 2) if not check.passed), None)


def test_the_command_passes_for_eattn32(cli):
    flags = [f"--config.{name}={value}" for name, value in (TOY | {"model.size": 64}).items()]
    report = json.loads(cli("verify", "--config=eattn32", "--json", *flags))
    checked = {(check["section"], check["name"]) for check in report["checks"]}
    assert report["passed"]
    assert all(0 < check["error"] <= check["tolerance"] for check in report["checks"])
    assert {(section, name) for section in ("layer", "gradient") for name in ("G attention_32", "D sle_8")} < checked
    assert {("loss", "spe"), ("loss", "reconstruction_part"), ("after step 3", "EMA weights")} < checked


def test_san_and_the_other_options_pass(pair):
    assert first_miss(pair) is None


def test_a_fault_in_a_jax_layer_is_located(monkeypatch):
    leaky = layers.leaky_relu
    monkeypatch.setattr(layers, "leaky_relu", lambda x: leaky(x) + 0.002 * x.clip(max=0))  # a slope of 0.202
    assert first_miss(pairing.Pairing(configs.load("san8", UNUSUAL))) == ("layer", "D down_16")


def test_a_fault_in_attention_is_located_and_the_command_fails(pair, monkeypatch, cli, capsys):
    block = pair.twin.g.attention_8
    correct = block.neighbourhoods
    monkeypatch.setattr(block, "neighbourhoods", lambda x: correct(x).roll(1, 1))
    monkeypatch.setattr(pairing, "Pairing", lambda config: pair)
    with pytest.raises(SystemExit, match="look first at layer: G attention_8"):
        cli("verify")
    rows = {
        line[:40].split(None, 1)[1].strip(): line
        for line in capsys.readouterr().out.splitlines()
        if line.startswith("layer")
    }
    assert "MISS" in rows["G attention_8"]
    assert "MISS" not in rows["G refine_8"]


def test_a_fault_on_odd_steps_only_is_located(pair, monkeypatch):
    monkeypatch.setattr(pair.twin, "spe_sets", pair.twin.spe_sets[:1] * 2)
    assert first_miss(pair) == ("loss", "spe")


def test_a_fault_in_the_backward_pass_alone_is_located(pair):
    with pair.twin.g.feat_16.register_forward_hook(lambda _, __, x: 0.9 * x + 0.1 * x.detach()):
        assert first_miss(pair) == ("gradient", "G up_16")


def test_a_wrong_beta_is_located(pair):
    pair.twin.g_optimiser.param_groups[0]["betas"] = (0.5, 0.99)
    assert first_miss(pair) == ("after step 2", "G Adam second moments")


def test_a_wrong_ema_is_located(pair, monkeypatch):
    monkeypatch.setattr(pair.twin.training_fields, "ema_warmup", False)
    assert first_miss(pair) == ("after step 2", "EMA weights")


def test_stale_spectral_vectors_are_caught(pair, monkeypatch):
    monkeypatch.setattr(twin_step, "iterate", lambda network: None)
    assert first_miss(pair)[0] == "loss"


def test_nan_is_a_miss(pair):
    with torch.no_grad():
        pair.twin.d.rf_small.weight_orig[0, 0, 0, 0] = np.nan
    assert first_miss(pair) == ("layer", "D logits_small")


@pytest.mark.parametrize(("flag", "message"), [("--steps=0", "--steps"), ("--config=quickstart", "exact symmetry")])
def test_refusals(cli, flag, message):
    with pytest.raises(SystemExit, match=message):
        cli("verify", flag)
