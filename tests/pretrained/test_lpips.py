from pathlib import Path

import jax
import jax.numpy as jnp
import lpips as their_lpips
import numpy as np
import pytest
import torch
import torchvision

from sp_batik_jax.pretrained import layers, lpips

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def weights():
    return lpips.load()


def total(weights, a, b):
    distances = lpips.distance(weights, lpips.features(weights, a), lpips.features(weights, b))
    return distances.sum(), distances


value_and_grad = jax.jit(jax.grad(total, argnums=1, has_aux=True))


def test_lpips_and_its_gradient_equal_the_packages(weights, their_vgg, pictures, error, monkeypatch):
    monkeypatch.setattr(torchvision.models, "vgg16", lambda **_: their_vgg)
    oracle = their_lpips.LPIPS(net="vgg", pretrained=False, verbose=False)
    published = Path(their_lpips.__file__).parent / "weights/v0.1/vgg.pth"
    oracle.load_state_dict(torch.load(published, map_location="cpu", weights_only=False), strict=False)
    (a, their_a), (b, their_b) = pictures(2, 32, 36), pictures(2, 32, 36, seed=1)
    expected = oracle(their_a.requires_grad_(), their_b).flatten()
    expected.sum().backward()
    gradient, distances = value_and_grad(weights, a, b)
    assert error(distances, expected) < 1e-5
    assert error(gradient, their_a.grad) < 1e-3


def test_lpips_loads_no_dense_layer(weights):
    published = [layer if name == "coefficients" else layer[:2] for name, layer in weights.items()]
    assert sum(leaf.size for leaf in jax.tree.leaves(published)) == 14_714_688 + 1472


def test_lpips_has_a_finite_gradient_where_every_feature_is_zero(weights, pictures):
    dead = weights | {"features.28": jax.tree.map(jnp.zeros_like, weights["features.28"])}
    gradient, _ = value_and_grad(dead, pictures(2, 32, 36)[0], pictures(2, 32, 36, seed=1)[0])
    assert np.isfinite(gradient).all() and gradient.any()


def test_lpips_in_bfloat16_is_close_and_returns_float32(weights, pictures):
    a, b = pictures(2, 32, 36)[0], pictures(2, 32, 36, seed=1)[0]
    narrow = [image.astype(jnp.bfloat16) for image in (a, b)]
    assert {x.dtype for x in jax.eval_shape(lpips.features, weights, narrow[0])} == {jnp.dtype(jnp.bfloat16)}
    np.testing.assert_allclose(jax.jit(total)(weights, *narrow)[1], value_and_grad(weights, a, b)[1], rtol=0.02)


def test_a_float32_trace_leaves_no_rounding_in_a_float64_one():
    black, narrow = -np.ones((1, 1, 1, 3)), jax.jit(layers.standardise)
    narrow(black)
    with jax.enable_x64():
        wide = np.asarray(jax.jit(lambda images: layers.standardise(images))(black))
    np.testing.assert_allclose(wide.ravel(), [-0.485 / 0.229, -0.456 / 0.224, -0.406 / 0.225], rtol=1e-14)
