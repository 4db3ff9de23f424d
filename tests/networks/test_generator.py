import jax
import numpy as np
import pytest

from sp_batik_jax import symmetry
from sp_batik_jax.networks import initial, spectral
from sp_batik_jax.networks.generator import Generator, window_shape


def random_inputs(generator):
    random = np.random.default_rng(0)
    z = random.standard_normal((4, generator.latent), np.float32)
    noise = {name: np.zeros((4, *shape), np.float32) for name, shape in generator.noise_shapes().items()}
    shapes = jax.eval_shape(generator.init, jax.random.key(0), z, noise)
    params = initial.parameters(shapes["params"], random)
    return spectral.normalise(params, spectral.iterate(params, initial.vectors(shapes["spectral"], random))), z, noise


@pytest.mark.parametrize("group", symmetry.GROUPS)
def test_mirror_groups_draw_only_their_window(group):
    generator = Generator(size=16, latent=8, width=1 / 128, group=group)
    weights, z, noise = random_inputs(generator)
    big, _ = jax.eval_shape(generator.apply, {"params": weights}, z, noise)
    halves = symmetry.mirrored_axes(group)
    assert big.shape[1:3] == window_shape(16, group)
    assert big.shape[1] << halves[0] == big.shape[2] << halves[1]


@pytest.mark.parametrize("group", ["pmg", "p4g", "p4m"])
def test_outputs_are_exactly_symmetric(group):
    generator = Generator(size=16, latent=8, width=1 / 128, group=group)
    weights, z, noise = random_inputs(generator)
    for windows in jax.jit(generator.apply)({"params": weights}, z, noise):
        tiles = symmetry.unfold(np.asarray(windows), group)
        assert tiles.std() > 0.01
        for operation in symmetry.group(group):
            np.testing.assert_array_equal(operation(tiles), tiles)


@pytest.mark.parametrize(("group", "seamless"), [("p1", True), ("", False)])
def test_a_tiles_edge_is_drawn_like_its_inside(group, seamless):
    """Rolling the first feature map rolls the image, so the join is no special place."""
    generator = Generator(size=16, latent=8, width=1 / 128, group=group)
    weights, z, noise = random_inputs(generator)
    rolled = weights | {"seed": weights["seed"] | {"kernel": np.roll(weights["seed"]["kernel"], (1, 2), (1, 2))}}
    draw = jax.jit(generator.apply)
    moved, still = (draw({"params": each}, z, noise)[0] for each in (rolled, weights))
    assert np.allclose(moved, np.roll(still, (4, 8), (1, 2)), atol=1e-4) == seamless


def test_spectral_norm_settles_on_the_largest_singular_value():
    random = np.random.default_rng(0)
    params = {"kernel": random.standard_normal((6, 3, 3, 4), np.float32)}
    vectors = {"kernel": random.standard_normal(6, np.float32)}
    for _ in range(200):
        vectors = spectral.iterate(params, vectors)
    normalised = spectral.normalise(params, vectors)["kernel"]
    assert np.linalg.norm(normalised.reshape(6, -1), 2) == pytest.approx(1, abs=1e-4)
