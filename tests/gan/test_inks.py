import jax
import numpy as np
import pytest
from scipy import ndimage

from sp_batik_jax import symmetry
from sp_batik_jax.gan import augment, inks, projected
from sp_batik_jax.gan.exact import ExactGenerator
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.runs.sampling import quantise


@pytest.mark.parametrize("group", ["p4m", "pm", "pmg_turned", "p2", "p3"])
def test_training_sees_what_is_drawn_however_weak_the_fields(group):
    random = np.random.default_rng(0)
    whole = ndimage.gaussian_filter(random.standard_normal((1, 64, 64, 4), np.float32), (0, 3, 3, 0), mode="wrap")
    fields = symmetry.symmetrise(symmetry.window(whole, group), group)
    palettes = random.uniform(-1, 1, (1, 4, 3)).astype(np.float32)
    drawn = Flat(symmetry.unfold(fields, group)[0], quantise(palettes[0])).pixels(64)
    paint = jax.jit(inks.paint, static_argnums=2)
    for strength in (1, 0.05):
        seen = symmetry.unfold(quantise(np.asarray(paint(strength * fields, palettes, group))), group)[0]
        assert symmetry.difference(seen, drawn) < 5


@pytest.mark.parametrize("group", ["p1", "pm_turned", "p4g"])
def test_every_group_has_the_same_layers_but_for_the_seed(group):
    def shapes(name):
        generator = inks.InkGenerator(128 >> all(symmetry.mirrored_axes(name)), 8, 1 / 32, group=name)
        (big, _), variables = jax.eval_shape(generator.init_with_output, jax.random.key(0), jax.numpy.ones((2, 8)), {})
        assert big.shape == symmetry.window(np.empty((2, 128, 128, 3)), name).shape
        return {block: jax.tree.map(np.shape, each) for block, each in variables["params"].items() if block != "seed"}

    assert shapes(group) == shapes("p4m")


@pytest.mark.parametrize("group", ["p4m", "pm", "p1"])
def test_a_shift_shows_another_part_of_the_same_cloth(group):
    windows = symmetry.window(np.random.default_rng(0).random((4, 32, 32, 3), np.float32), group)
    shifted = augment.diffaug(
        jax.numpy.asarray(windows), ["shift"], Random(0, 0), "x", ExactGenerator(group=group).edges()
    )
    offsets = np.asarray(augment.draw(Random(0, 0), "x", windows.shape).shift) // 2
    rolled = [
        np.roll(tile, -offset, (0, 1)) for tile, offset in zip(symmetry.unfold(windows, group), offsets, strict=True)
    ]
    assert offsets.any()
    np.testing.assert_array_equal(shifted, symmetry.window(np.stack(rolled), group))


def test_whitening_takes_the_root_of_each_variance_and_survives_one_image():
    random = np.random.default_rng(0)
    summaries = 5 + random.standard_normal((600, 8)) @ random.standard_normal((8, 8))
    centre, matrix = projected.whitening(summaries)
    before, after = (np.linalg.eigvalsh(np.cov(each.T)) for each in (summaries / summaries.std(0), summaries @ matrix))
    assert after[-1] / after[2] == pytest.approx(np.sqrt(before[-1] / before[2]), rel=0.1)
    np.testing.assert_allclose(centre, summaries.mean(0))
    assert np.isfinite(projected.whitening(np.ones((16, 8)))[1]).all()
