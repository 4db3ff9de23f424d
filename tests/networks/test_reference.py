"""The networks, losses and gradients against outputs of FastGAN's release."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sp_batik_jax import config
from sp_batik_jax.interop import names
from sp_batik_jax.networks import spectral
from sp_batik_jax.networks.attention import EfficientAttention
from sp_batik_jax.training import draws, losses, objective, recipe, state
from tests import reference

PARAMETERS = {256: (29_127_846, 11_526_160), 512: (29_174_392, 11_526_496), 1024: (29_176_512, 11_528_192)}


def channels_last(x):
    return jnp.asarray(x.transpose(0, 2, 3, 1))


def thinned(x):
    return reference.thin(np.asarray(x).transpose(0, 3, 1, 2))


@pytest.fixture(scope="module")
def outputs(shared):
    return np.load(shared / "reference" / "fastgan.npz")


@functools.cache
def plan_and_template(size):
    overrides = {"model.size": size, "train.batch_size": reference.batch_size(size), "train.diffaug": ""}
    plan = recipe.from_config(config.load("baseline", overrides | {"train.precision": "float32"}))
    return plan, state.template(plan, {})


def reference_inputs(shared, size):
    """(G's parameters and singulars, D's, the draws), as the reference outputs were made with."""
    plan, shapes = plan_and_template(size)
    trees = []
    for network, like in (("g", shapes.g[:2]), ("d", [each["pixel"] for each in shapes.d[:2]])):
        params, vectors = jax.device_put(names.from_state_dict(reference.state_dict(shared, network, size), *like))
        trees.append((params, jax.jit(spectral.iterate)(params, vectors)))
    noise = {}
    for name, (level, _, _) in plan.generator.noise_shapes().items():
        noise[name] = channels_last(reference.noise(size, f"feat_{level}.{2 if 'up' in name else 6}", level))
    margin = jnp.full((reference.batch_size(size), 50), 0.9)
    z = jnp.asarray(reference.latents(size))
    unused = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: draws.for_step(plan, jnp.uint32(0), 0)))
    return *trees, unused._replace(z=z, noise=noise, real_margin=margin, fake_margin=margin, quarter=jnp.int32(1))


@pytest.mark.parametrize("size", PARAMETERS)
def test_parameter_counts(size):
    _, shapes = plan_and_template(size)
    assert tuple(sum(x.size for x in jax.tree.leaves(p.params)) for p in (shapes.g, shapes.d)) == PARAMETERS[size]


@pytest.mark.parametrize("size", PARAMETERS)
def test_forward_passes(shared, outputs, size):
    plan, _ = plan_and_template(size)

    @jax.jit
    def forward(g, d, drawn, real):
        fakes = plan.generator.apply({"params": spectral.normalise(*g)}, drawn.z, drawn.noise)
        small = losses.resize_nearest(real, 128)
        return fakes, plan.discriminator.apply({"params": spectral.normalise(*d)}, real, small, drawn.quarter)

    (big, small), (logits, decoded) = forward(*reference_inputs(shared, size), channels_last(reference.real(size)))
    found = {"g/big": thinned(big), "g/small": thinned(small)}
    found |= {"d/logits_big": logits[:, :25].reshape(-1, 5, 5), "d/logits_small": logits[:, 25:].reshape(-1, 5, 5)}
    found |= {f"d/rec_{name}": thinned(image) for name, image in decoded._asdict().items()}
    assert {f"{size}/{key}" for key in found} == {key for key in outputs if key.startswith(f"{size}/")}
    for key, value in found.items():
        assert reference.relative_error(value, outputs[f"{size}/{key}"]) < 1e-4, key


def test_losses_and_gradients(shared, outputs):
    plan, _ = plan_and_template(256)

    @jax.jit
    def differentiate(frozen, g, d, drawn, real):
        real = objective.view(plan, frozen, real, losses.resize_nearest(real, 128))

        def g_loss(params):
            fake, _ = objective.fake_view(plan, frozen, spectral.normalise(params, g[1]), drawn)
            return objective.adversarial_loss(plan, {"pixel": spectral.normalise(*d)}, fake), fake

        def d_loss(params):
            weights = {"pixel": spectral.normalise(params, d[1])}
            return objective.discriminator_loss(plan, frozen, weights, real, fake, drawn)

        (adversarial, fake), g_gradients = jax.value_and_grad(g_loss, has_aux=True)(g[0])
        d_gradients, verdict = jax.grad(d_loss, has_aux=True)(d[0])
        return adversarial, verdict, g_gradients, d_gradients

    g, d, drawn = reference_inputs(shared, 256)
    frozen = recipe.load_frozen(plan)
    adversarial, verdict, g_gradients, d_gradients = differentiate(
        frozen, g, d, drawn, channels_last(reference.real(256))
    )
    assert adversarial == pytest.approx(outputs["loss/g"], rel=1e-4)
    for key in ("loss/hinge_real", "loss/hinge_fake"):
        assert verdict.scalars[key] == pytest.approx(outputs[key], rel=1e-4)
    perceptual = jax.jit(losses.perceptual)
    for name, decoded, target, expected in zip(
        verdict.decoded._fields, verdict.decoded, verdict.targets, outputs["loss/lpips"], strict=True
    ):
        np.testing.assert_allclose(perceptual(frozen["lpips"], decoded, target), expected, rtol=1e-4)
        assert verdict.scalars[f"loss/reconstruction_{name}"] == pytest.approx(expected.sum(), rel=1e-4)
    reference.assert_gradients_match(names.to_state_dict(g_gradients, g[1]), outputs, "g")
    reference.assert_gradients_match(names.to_state_dict(d_gradients, d[1]), outputs, "d")


def test_efficient_attention(shared, outputs):
    block = EfficientAttention(key_channels=8, value_channels=12, heads=2)
    x = channels_last((4 * reference.draw("eattn/x", (2, 16, 6, 6))).astype(np.float32))
    like = jax.eval_shape(block.init, jax.random.key(0), x)["params"]
    params, _ = names.from_state_dict(reference.state_dict(shared, "eattn"), like, {})
    found = jax.jit(block.apply)({"params": params}, x)
    assert reference.relative_error(found.transpose(0, 3, 1, 2), outputs["eattn/out"]) < 1e-5
