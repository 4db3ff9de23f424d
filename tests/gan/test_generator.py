import jax
import numpy as np
import pytest

from sp_batik_jax import symmetry
from sp_batik_jax.gan import spectral
from sp_batik_jax.gan.attention import EfficientAttention
from sp_batik_jax.gan.exact import ExactGenerator
from sp_batik_jax.gan.generator import Generator
from sp_batik_jax.gan.randomness import Random


def toy(group):
    return ExactGenerator(16, 8, 1 / 128, group=group) if group else Generator(16, 8, 1 / 128)


def random_inputs(generator):
    z, noise = generator.inputs(Random(0, 0), 4)
    variables = jax.device_get(jax.jit(generator.init)(Random(0, 0).key("g"), z, noise))
    return (
        spectral.normalise(variables["params"], spectral.iterate(variables["params"], variables["spectral"])),
        z,
        noise,
    )


def test_init_and_apply_work_as_for_any_flax_module():
    generator = Generator(16, 32, 1 / 8, {8: EfficientAttention(64, 64, 8, std=0.1)})
    inputs = generator.inputs(Random(0, 0), 4)
    first, again, other = (jax.device_get(jax.jit(generator.init)(jax.random.key(n), *inputs)) for n in (0, 0, 1))
    params = first["params"]
    for found, mean, std in [
        (params["seed"]["kernel"], 0, 0.02),
        (params["up_8"]["conv"]["kernel"], 0, 0.02),
        (params["seed"]["norm"]["scale"], 1, 0.02),
        (params["attention_8"]["keys"]["kernel"], 0, 0.1),
        (params["attention_8"]["keys"]["bias"], 0, 0),
        (params["up_8"]["noise_weight"], 0, 0),
    ]:
        assert (found.mean(), found.std()) == (pytest.approx(mean, abs=std / 5), pytest.approx(std, rel=0.15))
    assert (params["seed"]["kernel"] == again["params"]["seed"]["kernel"]).all()
    assert (params["seed"]["kernel"] != other["params"]["seed"]["kernel"]).mean() > 0.99
    as_in_training = {"params": spectral.normalise(params, spectral.iterate(params, first["spectral"]))}
    draw = jax.jit(generator.apply)
    np.testing.assert_allclose(draw(first, *inputs)[0], draw(as_in_training, *inputs)[0], atol=1e-4)


@pytest.mark.parametrize("group", symmetry.GROUPS)
def test_mirror_groups_draw_only_their_window(group):
    generator = toy(group)
    (big, _), _ = jax.eval_shape(
        lambda: generator.init_with_output(jax.random.key(0), *generator.inputs(Random(0, 0), 2))
    )
    halves = symmetry.mirrored_axes(group)
    assert big.shape[1:3] == generator.map_shape(16)
    assert big.shape[1] << halves[0] == big.shape[2] << halves[1]


@pytest.mark.parametrize("group", ["pmg", "p4g", "p4m", "p6m"])
def test_outputs_are_exactly_symmetric(group):
    generator = toy(group)
    weights, z, noise = random_inputs(generator)
    for windows in jax.jit(generator.apply)({"params": weights}, z, noise):
        tiles = symmetry.unfold(np.asarray(windows), group)
        assert tiles.std() > 0.01
        for operation in symmetry.group(group):
            np.testing.assert_array_equal(operation(tiles), tiles)


@pytest.mark.parametrize(("group", "seamless"), [("p1", True), ("", False)])
def test_a_tiles_edge_is_drawn_like_its_inside(group, seamless):
    """Rolling the first feature map rolls the image, so the join is no special place."""
    generator = toy(group)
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
