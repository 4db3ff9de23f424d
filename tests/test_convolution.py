"""The fast forms of convolution against PyTorch's plain ones."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.test_util import check_grads
from torch.nn import functional

from sp_batik_jax import convolution


@pytest.fixture(autouse=True, params=["cpu", "gpu"])
def backend(request, monkeypatch):
    """Each platform's form is plain JAX, so both can run here."""
    token = convolution.compiling_for.set(request.param)
    for name in ("conv", "up_conv"):  # without their caches, which hold the other form
        monkeypatch.setattr(convolution, name, getattr(convolution, name).__wrapped__)
    yield
    convolution.compiling_for.reset(token)


def assert_same_with_gradients(ours, theirs, x_shape, kernel_shape):
    random = np.random.default_rng(0)
    x, kernel = (random.standard_normal(shape, np.float32) for shape in (x_shape, kernel_shape))
    leaves = torch.tensor(x, requires_grad=True), torch.tensor(kernel, requires_grad=True)
    expected = theirs(leaves[0].permute(0, 3, 1, 2), leaves[1].permute(3, 2, 0, 1)).permute(0, 2, 3, 1)
    pull = random.standard_normal(expected.shape, np.float32)
    expected.backward(torch.tensor(pull))

    @jax.jit
    def with_gradients(x, kernel):
        y, back = jax.vjp(ours, x, kernel)
        return y, *back(jnp.asarray(pull))

    for found, wanted in zip(with_gradients(x, kernel), (expected.detach(), *(t.grad for t in leaves)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5 * float(wanted.abs().max()))


@pytest.mark.parametrize(
    ("shape", "size", "stride", "padding"),
    [
        ((8, 6), (3, 3), 1, 1),
        ((8, 4), (4, 4), 2, 1),
        ((9, 8), (3, 3), 2, 1),
        ((10, 9), (7, 7), 2, 3),
        ((8, 7), (1, 1), 2, 0),
        ((8, 4), (4, 4), 1, 0),
        ((4, 2), (4, 2), 1, 0),
        ((5, 3), (1, 1), 1, 0),
        ((2, 2), (3, 3), 1, 1),
        ((4, 3), (3, 3), 2, 1),
    ],
)
@pytest.mark.parametrize("cout", [2, 43], ids=["narrow", "wide"])
def test_conv(shape, size, stride, padding, cout):
    assert_same_with_gradients(
        lambda x, k: convolution.conv(x, k, stride, padding),
        lambda x, k: functional.conv2d(x, k, None, stride, padding),
        (2, *shape, 3),
        (*size, 3, cout),
    )


@pytest.mark.parametrize(("shape", "padding"), [((2, 16, 16), 1), ((3, 14, 13), 0)])
def test_wide_convolutions_with_trained_and_frozen_kernels(shape, padding):
    """On a CPU these take Winograd's form."""
    theirs = functools.partial(functional.conv2d, padding=padding)
    assert_same_with_gradients(lambda x, k: convolution.conv(x, k, 1, padding), theirs, (*shape, 64), (3, 3, 64, 65))
    torch.manual_seed(0)
    x, kernel = torch.rand(shape[0], 64, *shape[1:]), torch.randn(65, 64, 3, 3)
    frozen = jnp.asarray(kernel.permute(2, 3, 1, 0))
    found = convolution.conv(jnp.asarray(x.permute(0, 2, 3, 1)), frozen, 1, padding, convolution.prepare(frozen))
    np.testing.assert_allclose(found, theirs(x, kernel).permute(0, 2, 3, 1), atol=5e-4)


@pytest.mark.parametrize("channels", [3, 40], ids=["folded", "direct"])
@pytest.mark.parametrize(("ours", "theirs"), [("constant",) * 2, ("symmetric", "replicate"), ("wrap", "circular")])
def test_up_conv(ours, theirs, channels):
    assert_same_with_gradients(
        lambda x, k: convolution.up_conv(x, k, (ours, ours)),
        lambda x, k: functional.conv2d(functional.pad(functional.interpolate(x, scale_factor=2), (1,) * 4, theirs), k),
        (2, 4, 3, channels),
        (3, 3, channels, 5),
    )


def test_derivatives_of_every_order_in_both_modes():
    def chain(x, kernel):
        x = convolution.translate(convolution.up_conv(x, kernel), jnp.array([[1, -1]]))
        return convolution.conv(jnp.tanh(x), kernel, 2, 1)

    random = np.random.default_rng(0)
    with jax.enable_x64():
        check_grads(jax.jit(chain), (random.normal(size=(1, 3, 3, 2)), 0.3 * random.normal(size=(3, 3, 2, 2))), order=2)
