import functools
import json

import jax
import numpy as np
import pytest
import torch

from sp_batik_jax import config as configs
from sp_batik_jax.gan import layers
from sp_batik_jax.interop import pairing, verify
from sp_batik_jax.interop.twin import step as twin_step
from sp_batik_jax.reproduce import rows

pytestmark = pytest.mark.slow

PAPER = sorted({*rows.SETS["table1"][1], *rows.SETS["table2"][1]})
WITH_SLE = {"model.size": 64, "model.g_width": 1 / 16, "model.d_width": 1 / 32}
UNUSUAL = "eattn8 unusual"
# The decoders are the same in every config and slow to compile, so only these two have them.
CHANGED = {
    "eattn32": WITH_SLE | {"discriminator.reconstruction": "lpips", "train.ema_warmup": False},
    UNUSUAL: {
        "discriminator.reconstruction": "pixel",
        "spe.flips": "[hv,np]",
        "spe.similarity": "l1",
        "spe.reduction": "norm",
        "spe.output": "both",
        "spe.weight": 0.5,
        "attention.spectral_norm": True,
        "train.diffaug": "color,translation,cutout",
        "train.d_rate": 0.5,
    },
}


def paired(name):
    fields = {"train.batch_size": 2, "discriminator.reconstruction": "none"} | CHANGED.get(name, {})
    return pairing.Pairing(configs.load(f"{name.split()[0]}:small", fields))


@functools.cache
def recorded(name):
    pair = paired(name)
    return pair, list(pair.ours(2))


def first_miss(name, spoil=lambda twin: None, steps=2):
    pair, ours = recorded(name)
    spoil(twin := pair.twin())
    miss = verify.first_miss(verify.checks(ours[: 1 + steps], pair.theirs(twin, steps)))
    return miss and f"{miss.section}: {miss.name}"


@pytest.mark.parametrize("name", [*PAPER, UNUSUAL])
def test_every_paper_config_matches_the_twin(name):
    assert len(PAPER) == 10
    assert first_miss(name) is None


def setting(module, field, value):
    return lambda twin: setattr(functools.reduce(getattr, module.split("."), twin), field, value)


def after(module, change):
    return lambda twin: twin.get_submodule(module).register_forward_hook(lambda _, __, output: change(output))


def larger(x):
    return 1.0001 * x


def drawn(field, change):
    """The twin misuses one of the draws, in its steps only."""

    def spoil(twin):
        step = twin.step
        twin.step = lambda reals, draws: step(reals, draws._replace(**{field: change(getattr(draws, field))}))

    return spoil


def adam(network, **changed):
    return lambda twin: getattr(twin, f"{network}_optimiser").param_groups[0].update(changed)


FAULTS = {
    "batch norm": (UNUSUAL, setting("g.init.init.1", "eps", 1.1e-5), "layer: G seed"),
    "upsampling": (UNUSUAL, after("g.feat_16.0", lambda x: x.roll(1, 3)), "layer: G up_16"),
    "noise": (UNUSUAL, lambda twin: twin.g.feat_8[6].weight.data.mul_(1.0001), "layer: G refine_8"),
    "SAN": ("san8", after("g.attention_8.weights", lambda x: x.roll(1, 1)), "layer: G attention_8"),
    "efficient attention": ("eattn32", after("g.attention_32.keys", larger), "layer: G attention_32"),
    "skip-layer excitation": ("eattn32", after("g.se_64.main.2", larger), "layer: G sle_64"),
    "DiffAug": (UNUSUAL, setting("training_fields", "diffaug", ("color", "translation")), "layer: DiffAug fake big"),
    "leaky ReLU": (UNUSUAL, setting("d.down_32.main.2", "negative_slope", 0.2001), "layer: D down_16"),
    "NaN": (UNUSUAL, after("d.rf_small", lambda x: x * np.nan), "layer: D logits_small"),
    "decoder": (UNUSUAL, after("d.decoder_part.main.5", larger), "layer: D decoder_part"),
    "hinge": (UNUSUAL, drawn("fake_margin", larger), "loss: hinge_fake"),
    "quarter": (UNUSUAL, drawn("quarter", lambda n: 3 - n), "loss: reconstruction_part"),
    "LPIPS": ("eattn32", lambda twin: twin.lpips.coefficients[4].mul_(1.001), "loss: reconstruction_big"),
    "SPE on odd steps only": (UNUSUAL, drawn("spe_set", torch.zeros_like), "loss: spe"),
    "SPE's floor": (UNUSUAL, setting("spe", "floor", 2.1001), "loss: floor"),
    "SPE's weight": (UNUSUAL, setting("spe", "weight", 0.5001), "loss: g"),
    "backward pass": (UNUSUAL, after("g.feat_16", lambda x: x + 1e-4 * (x - x.detach())), "gradient: G up_16"),
    "one gain": (UNUSUAL, lambda twin: twin.g.feat_8[2].weight.register_hook(larger), "gradient: G up_8"),
    "beta 1": (UNUSUAL, adam("d", betas=(0.501, 0.999)), "update: D Adam first moments"),
    "beta 2": (UNUSUAL, adam("g", betas=(0.5, 0.9991)), "update: G Adam second moments"),
    "learning rate": (UNUSUAL, adam("g", lr=1.001e-3), "update: G weights"),
    "spectral norm": (UNUSUAL, lambda twin: setattr(twin, "iterate_d", lambda: None), "update: D spectral vectors"),
    "EMA": ("eattn32", setting("training_fields", "ema_decay", 0.9901), "update: EMA weights"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_small_fault_in_each_part_is_located(fault):
    name, spoil, place = FAULTS[fault]
    assert first_miss(name, spoil, 0 if place.startswith("layer") else 1 + ("odd" in fault)) == place


def test_a_fault_in_the_jax_code_is_located(monkeypatch):
    monkeypatch.setattr(layers, "BN_EPSILON", 1.1e-5)
    monkeypatch.setattr(pairing, "_layers", functools.partial(pairing._layers))  # so that it is traced afresh
    pair = paired("baseline")
    assert verify.first_miss(verify.checks(pair.ours(0), pair.theirs(pair.twin(), 0))).name == "G seed"


def test_a_gradient_that_nearly_cancels_is_judged_against_its_layers():
    g = recorded(UNUSUAL)[0].g
    ours, theirs = (g.joined(g.start | {"feat_8.2.weight": np.array([gain])}, "up_8") for gain in (1e-15, -1e-15))
    assert 0 < verify.relative_error(ours, theirs) < verify.TOLERANCES["gradient"]


def test_attention_starts_neither_uniform_nor_saturated():
    kernel = recorded("eattn8")[0].g.start["attention_8.keys.weight"]
    assert kernel.std() * kernel.shape[1] ** 0.5 == pytest.approx(1, abs=0.1)


def test_the_command_passes_or_names_the_first_miss(cli, capsys, monkeypatch):
    pair = recorded("eattn32")[0]
    monkeypatch.setattr(pairing, "Pairing", lambda config: pair)
    report = json.loads(cli("verify", "--steps=1", "--json"))
    assert report["passed"] and not jax.config.jax_enable_x64
    checked = {(check["section"], check["name"]) for check in report["checks"]}
    assert {(section, name) for section in ("layer", "gradient") for name in ("G attention_32", "D sle_8")} < checked

    monkeypatch.setattr(twin_step, "moved", lambda x, _: x)
    with pytest.raises(SystemExit, match="look first at loss: spe"):
        cli("verify", "--steps=1")
    missed = {line[:40].split(None, 1)[1].strip(): "MISS" in line for line in capsys.readouterr().out.splitlines()[1:]}
    assert (missed["spe"], missed["adversarial"]) == (True, False)


@pytest.mark.parametrize(("flag", "message"), [("--steps=0", "--steps"), ("--config=quickstart", "exact symmetry")])
def test_refusals(cli, flag, message):
    with pytest.raises(SystemExit, match=message):
        cli("verify", flag)
