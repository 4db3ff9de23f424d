import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sp_batik_jax import config, symmetry
from sp_batik_jax.training import draws, losses, objective, recipe, state, step

IMAGE = jnp.array([[1.0, 2.0], [3.0, 5.0]])[None, :, :, None].repeat(3, -1)


def plan_for(name="baseline", **overrides):
    return recipe.from_config(config.load(name, {key.replace("__", "."): value for key, value in overrides.items()}))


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
        ("hv", {"spe__weight": 0}, 0, 0),
    ],
)
def test_spe_by_hand(flips, fields, turn, expected):
    plan = plan_for(spe__flips=flips, **fields)
    assert objective.symmetry_loss(plan, {}, IMAGE, 2 * IMAGE, jnp.int32(turn)) == pytest.approx(expected)


def test_perceptual_spe_is_zero_only_for_symmetric_tiles():
    plan = plan_for(spe__flips="h", spe__similarity="lpips")
    loss = functools.partial(jax.jit(functools.partial(objective.symmetry_loss, plan)), recipe.load_frozen(plan))
    noise = np.random.default_rng(0).uniform(-1, 1, (2, 16, 16, 3)).astype(np.float32)
    mirrored = symmetry.copy_exact(noise, "pm")
    assert loss(mirrored, mirrored, 0) < 1e-8 < 0.01 < loss(noise, noise, 0)


def test_hinge_by_hand():
    assert losses.hinge(jnp.array([[2.0, 0.5, -1.0]]), 0.9) == pytest.approx((0 + 0.4 + 1.9) / 3)


def test_draws_depend_on_seed_and_step_and_alternate_spe():
    plan = plan_for("spe_hv_np", model__size=32)
    draw = jax.jit(jax.vmap(functools.partial(draws.for_step, plan)))
    drawn = jax.device_get(draw(jnp.uint32([0] * 39 + [1]), jnp.int32([*range(39), 0])))
    assert len(set(drawn.z[:, 0, 0].tolist())) == 40
    assert drawn.spe_set[:4].tolist() == [0, 1, 0, 1]
    assert set(drawn.quarter.tolist()) == {0, 1, 2, 3}
    assert set(drawn.operation.ravel().tolist()) == {0, 1}
    assert 0.8 <= drawn.real_margin.min() < 0.81 < 0.99 < drawn.fake_margin.max() <= 1


def test_data_is_augmented_only_in_ways_that_keep_its_group():
    assert plan_for(symmetry__exact="cm_diagonal").data_operations == [symmetry.IDENTITY]
    assert symmetry.OPERATIONS["xy"] in plan_for(symmetry__exact="p4m", data__augment="group").data_operations
    assert symmetry.OPERATIONS["x"] not in plan_for(symmetry__exact="p4m", data__augment="group").data_operations


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("exact", {"model.size": 1024}),
        ("exact", {"symmetry.exact": "pmg", "discriminator.kind": "both", "discriminator.reconstruction": "lpips"}),
        ("san16", {"model.size": 512, "attention.san_kind": "pairwise", "attention.spectral_norm": True}),
    ],
)
def test_bfloat16_steps_keep_the_state_in_float32(name, overrides):
    narrow = {"model.g_width": 1 / 8, "model.d_width": 1 / 16, "train.precision": "bfloat16"}
    plan = recipe.from_config(config.load(name, narrow | overrides))
    frozen, size = recipe.load_frozen(plan), plan.config.model.size
    before = state.template(plan, frozen)
    traced = step.jitted(plan).trace(before, frozen, jax.ShapeDtypeStruct((9, size, size, 3), np.uint8))
    after, report = traced.out_info
    assert [(x.shape, x.dtype) for x in jax.tree.leaves(after)] == [(x.shape, x.dtype) for x in jax.tree.leaves(before)]
    assert report.values.dtype == np.float32
    convolutions = [line for line in traced.lower().as_text().splitlines() if "stablehlo.convolution" in line]
    assert convolutions
    assert all(line.endswith("xbf16>") for line in convolutions)
