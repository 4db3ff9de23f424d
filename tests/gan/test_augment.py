"""DiffAug against the authors' own, as shipped in vision-aided-loss."""

import importlib.metadata
import runpy
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from sp_batik_jax import symmetry
from sp_batik_jax.gan import augment
from sp_batik_jax.gan.randomness import Random


@pytest.fixture(scope="module")
def oracle():
    # Importing the package would pull in every vision model that it wraps.
    file = next(each for each in importlib.metadata.files("vision-aided-loss") if each.name == "DiffAugment_pytorch.py")
    return runpy.run_path(str(file.locate()))["DiffAugment"]


@pytest.mark.parametrize("policy", ["color", "translation", "cutout", "color,translation,cutout"])
def test_diffaug_and_its_gradient(oracle, policy):
    random = np.random.default_rng(0)
    x, pull = random.standard_normal((2, 16, 32, 32, 3), np.float32)
    uniform, draws = np.array(Random(0, 0).uniform("diffaug x", (16, 7))), augment.draw(Random(0, 0), "x", x.shape)
    floats = [torch.tensor(column).view(-1, 1, 1, 1) for column in uniform.T[:3]]
    whole = {"translation": draws.shift, "cutout": draws.cutout}
    integers = [torch.tensor(np.array(c)).view(-1, 1, 1) for name in whole if name in policy for c in whole[name].T]
    leaf = torch.tensor(x, requires_grad=True)
    with mock.patch("torch.rand", side_effect=floats), mock.patch("torch.randint", side_effect=integers):
        expected = oracle(leaf, policy, channels_first=False)
    expected.backward(torch.tensor(pull))
    found, back = jax.vjp(jax.jit(lambda x: augment.diffaug(x, policy.split(","), Random(0, 0), "x")), jnp.asarray(x))
    np.testing.assert_allclose(found, expected.detach(), atol=1e-5)
    np.testing.assert_allclose(back(jnp.asarray(pull))[0], leaf.grad, atol=1e-5)


def test_draws_cover_diffaugs_ranges():
    draws = augment.draw(Random(0, 0), "x", (4000, 32, 16, 3))
    assert [set(column.tolist()) for column in draws.shift.T] == [set(range(-4, 5)), set(range(-2, 3))]
    assert [set(column.tolist()) for column in draws.cutout.T] == [set(range(33)), set(range(17))]


def test_each_tile_gets_its_own_operation():
    operations = [symmetry.IDENTITY, *symmetry.OPERATIONS.values()]
    tiles = np.random.default_rng(0).integers(0, 256, (len(operations), 8, 8, 3), np.uint8)
    found = augment.transform_each(jnp.asarray(tiles), operations, jnp.arange(len(tiles)))
    np.testing.assert_array_equal(found, [op(tile) for op, tile in zip(operations, tiles, strict=True)])
