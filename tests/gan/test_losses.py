import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from sp_batik_jax import config, symmetry
from sp_batik_jax.gan import layers, losses, state
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.training import parts, stepper

IMAGE = jnp.array([[1.0, 2.0], [3.0, 5.0]])[None, :, :, None].repeat(3, -1)


def gan_for(**overrides):
    fields = {key.replace("__", "."): value for key, value in overrides.items()}
    return parts.from_config(config.load("baseline:small", fields))


# By hand: h swaps (1,2) and (3,5), v swaps (1,3) and (2,5), n swaps (2,3), p swaps (1,5).
@pytest.mark.parametrize(
    ("flips", "fields", "turn", "expected"),
    [
        ("h", {}, 0, (1 + 4) / 2),
        ("v", {}, 0, (4 + 9) / 2),
        ("n", {}, 0, 1 / 2),
        ("p", {}, 0, 16 / 2),
        ("hvnp", {}, 0, (2.5 + 6.5 + 0.5 + 8) / 4),
        ("[hv,np]", {}, 0, 4.5),
        ("[hv,np]", {}, 1, 4.25),
        ("p2", {}, 0, (16 + 1) / 2),
        ("hv", {"spe__similarity": "l1"}, 0, (1.5 + 2.5) / 2),
        ("h", {"spe__reduction": "sum"}, 0, 2.5 * 12),
        ("h", {"spe__output": "small"}, 0, 2.5 * 4),
        ("h", {"spe__output": "both"}, 0, 2.5 * 5),
        ("h", {"spe__reduction": "norm"}, 0, (2.5 * 12) ** 0.5),
    ],
)
def test_spe_by_hand(flips, fields, turn, expected):
    spe = gan_for(spe__flips=flips, **fields).spe
    assert spe(IMAGE, 2 * IMAGE, Random(0, turn)) == pytest.approx(expected)


@pytest.mark.slow
def test_perceptual_spe_is_zero_only_for_symmetric_tiles():
    spe = gan_for(spe__flips="h", spe__similarity="lpips").spe
    loss = jax.jit(lambda spe, tiles: spe(tiles, tiles, Random(0, 0)))
    noise = np.random.default_rng(0).uniform(-1, 1, (2, 16, 16, 3)).astype(np.float32)
    mirrored = symmetry.copy_exact(noise, "pm")
    assert loss(spe, mirrored) < 1e-8 < 0.01 < loss(spe, noise)


def test_hinge_by_hand():
    assert losses.hinge(jnp.array([[2.0, 0.5, -1.0]]), 0.9) == pytest.approx((0 + 0.4 + 1.9) / 3)


def test_a_draw_depends_on_its_seed_step_and_name_alone():
    draw = jax.jit(lambda seed, step, name: Random(seed, step).choice(name, 4, (64,)), static_argnums=2)
    drawn = [tuple(draw(*each).tolist()) for each in [(0, 0, "a"), (1, 0, "a"), (0, 1, "a"), (0, 0, "b"), (0, 0, "a")]]
    assert (len({*drawn}), drawn[0], {*drawn[0]}) == (4, drawn[-1], {0, 1, 2, 3})


def test_a_normalised_block_has_right_derivatives_of_every_order():
    """An R1 penalty differentiates twice, through the convolution and BN."""
    block, x = layers.GatedConv(2, up=False), np.random.default_rng(0).normal(size=(2, 5, 4, 2))
    with jax.enable_x64():
        params = jax.tree.map(lambda p: np.asarray(p, float) * 10, jax.jit(block.init)(jax.random.key(0), x)["params"])
        check_grads(jax.jit(lambda params, x: block.apply({"params": params}, x)), (params, x), 2, eps=1e-6)


def test_data_is_augmented_only_in_ways_that_keep_its_group():
    assert gan_for(symmetry__exact="cm_diagonal").data_operations == (symmetry.IDENTITY,)
    operations = gan_for(symmetry__exact="p4m", model__size=64, data__augment="group").data_operations
    assert symmetry.OPERATIONS["xy"] in operations
    assert symmetry.OPERATIONS["x"] not in operations


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("exact", {"model.size": 1024}),
        ("exact", {"symmetry.exact": "pmg", "discriminator.kind": "both", "discriminator.reconstruction": "lpips"}),
        ("san16", {"model.size": 512, "attention.san_kind": "pairwise", "attention.spectral_norm": True}),
    ],
)
@pytest.mark.slow
def test_bfloat16_steps_keep_the_state_in_float32(name, overrides):
    narrow = {"model.g_width": 1 / 8, "model.d_width": 1 / 16, "train.precision": "bfloat16"}
    settings = config.load(name, narrow | overrides)
    gan, size = parts.from_config(settings), settings.model.size
    before = state.template(gan)
    traced = stepper.jitted(settings).trace(gan, before, jax.ShapeDtypeStruct((9, size, size, 3), np.uint8))
    after, report = traced.out_info
    assert [(x.shape, x.dtype) for x in jax.tree.leaves(after)] == [(x.shape, x.dtype) for x in jax.tree.leaves(before)]
    assert report.values.dtype == np.float32
    convolutions = [line for line in traced.lower().as_text().splitlines() if "stablehlo.convolution" in line]
    assert convolutions
    assert all(line.endswith("xbf16>") for line in convolutions)
