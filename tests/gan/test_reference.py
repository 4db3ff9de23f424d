"""The networks, losses and gradients against outputs of FastGAN's release."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sp_batik_jax import config
from sp_batik_jax.gan import losses, spectral, state, step
from sp_batik_jax.gan.attention import EfficientAttention
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.interop import names
from sp_batik_jax.training import parts
from tests import reference

pytestmark = pytest.mark.slow

PARAMETERS = {256: (29_127_846, 11_526_160), 512: (29_174_392, 11_526_496), 1024: (29_176_512, 11_528_192)}


def channels_last(x):
    return jnp.asarray(x.transpose(0, 2, 3, 1))


def thinned(x):
    return reference.thin(np.asarray(x).transpose(0, 3, 1, 2))


@pytest.fixture(scope="module")
def outputs(shared):
    return np.load(shared / "reference" / "fastgan.npz")


class Fixed(Random):
    """The draws that the reference outputs were made with: margins of 0.9, the top-right quarter, and these inputs."""

    def uniform(self, name, shape):
        return jnp.full(shape, {"margin": 0.5, "quarter": 0.25}.get(name, 0.0))

    def normal(self, name, shape):
        size = self.seed
        if name == "z":
            return jnp.asarray(reference.latents(size))
        layers = gan_and_template(size)[0].generator.noise_shapes().items()
        maps = (reference.noise(size, f"feat_{side}.{2 if 'up' in name else 6}", side) for name, (side, _, _) in layers)
        return jnp.asarray(np.hstack([each.reshape(len(each), -1) for each in maps]))


@functools.cache
def gan_and_template(size):
    overrides = {"model.size": size, "train.diffaug": "", "train.precision": "float32"}
    gan = parts.from_config(config.load("baseline", overrides))
    return gan, state.template(gan)


def reference_weights(shared, size):
    """G's parameters and singulars, and D's."""
    _, shapes = gan_and_template(size)
    for network, like in (("g", shapes.g[:2]), ("d", [each["pixel"] for each in shapes.d[:2]])):
        yield names.from_state_dict(reference.state_dict(shared, network, size), *like)


@pytest.mark.parametrize("size", PARAMETERS)
def test_parameter_counts(size):
    _, shapes = gan_and_template(size)
    assert tuple(sum(x.size for x in jax.tree.leaves(p.params)) for p in (shapes.g, shapes.d)) == PARAMETERS[size]


@pytest.mark.parametrize("size", PARAMETERS)
def test_forward_passes(shared, outputs, size):
    gan, _ = gan_and_template(size)

    @jax.jit
    def forward(g, d, inputs, real):
        fakes = gan.generator.apply({"params": spectral.normalise(*g)}, *inputs)
        small = losses.resize_nearest(real, 128)
        return fakes, gan.critics["pixel"].network.apply({"params": spectral.normalise(*d)}, real, small, jnp.int32(1))

    inputs, real = gan.generator.inputs(Fixed(size, 0), reference.batch_size(size)), channels_last(reference.real(size))
    (big, small), (logits, decoded) = forward(*reference_weights(shared, size), inputs, real)
    found = {"g/big": thinned(big), "g/small": thinned(small)}
    found |= {"d/logits_big": logits[:, :25].reshape(-1, 5, 5), "d/logits_small": logits[:, 25:].reshape(-1, 5, 5)}
    found |= {f"d/rec_{name}": thinned(image) for name, image in decoded._asdict().items()}
    assert {f"{size}/{key}" for key in found} == {key for key in outputs if key.startswith(f"{size}/")}
    for key, value in found.items():
        assert reference.relative_error(value, outputs[f"{size}/{key}"]) < 1e-4, key


def test_losses_and_gradients(shared, outputs):
    gan, random = gan_and_template(256)[0], Fixed(256, 0)

    @jax.jit
    def differentiate(gan, g, d, big):
        images = losses.Images(big, losses.resize_nearest(big, 128))
        real = step.Batch(images, images, {"pixel": images})

        def g_loss(params):
            fake = step.fakes(gan, spectral.normalise(params, g[1]), len(big), random)
            return step.g_loss(gan, {"pixel": spectral.normalise(*d)}, real, fake, random)[0], fake

        def d_loss(params):
            return step.d_loss(gan, {"pixel": spectral.normalise(params, d[1])}, real, fake, random)

        (adversarial, fake), g_gradients = jax.value_and_grad(g_loss, has_aux=True)(g[0])
        d_gradients, (terms, verdicts) = jax.grad(d_loss, has_aux=True)(d[0])
        return adversarial, terms, verdicts["pixel"].pictures, g_gradients, d_gradients

    g, d = reference_weights(shared, 256)
    adversarial, terms, pictures, g_gradients, d_gradients = differentiate(
        gan, g, d, channels_last(reference.real(256))
    )
    assert adversarial == pytest.approx(outputs["loss/g"], rel=1e-4)
    for name in ("hinge_real", "hinge_fake"):
        assert terms[name] == pytest.approx(outputs[f"loss/{name}"], rel=1e-4)
    perceptual = jax.jit(lambda distance, a, b: distance(a, b))
    for name, decoded, target, expected in zip(
        ("big", "small", "part"), (1, 2, 4), (0, 0, 3), outputs["loss/lpips"], strict=True
    ):
        found = perceptual(gan.critics["pixel"].distance, pictures[decoded], pictures[target])
        np.testing.assert_allclose(found, expected, rtol=1e-4)
        assert terms[f"reconstruction_{name}"] == pytest.approx(expected.sum(), rel=1e-4)
    reference.assert_gradients_match(names.to_state_dict(g_gradients, g[1]), outputs, "g")
    reference.assert_gradients_match(names.to_state_dict(d_gradients, d[1]), outputs, "d")


def test_efficient_attention(shared, outputs):
    block = EfficientAttention(key_channels=8, value_channels=12, heads=2)
    x = channels_last((4 * reference.draw("eattn/x", (2, 16, 6, 6))).astype(np.float32))
    like = jax.eval_shape(block.init, jax.random.key(0), x)["params"]
    params, _ = names.from_state_dict(reference.state_dict(shared, "eattn"), like, {})
    found = jax.jit(block.apply)({"params": params}, x)
    assert reference.relative_error(found.transpose(0, 3, 1, 2), outputs["eattn/out"]) < 1e-5
