import jax
import numpy as np
import pytest

from sp_batik_jax import config
from sp_batik_jax.data import sources
from sp_batik_jax.gan import floor, state
from sp_batik_jax.gan.losses import PixelDistance
from sp_batik_jax.training import parts, stepper


def checks(*contrasts):
    """Checkerboards, each about a colour of its own."""
    board = np.indices((4, 4)).sum(0) % 2 * 2 - 1
    colours = np.random.default_rng(0).uniform(-0.3, 0.3, (len(contrasts), 1, 1, 3))
    return jax.device_put(np.array(contrasts)[:, None, None, None] * board[..., None] + colours)


@pytest.mark.parametrize(
    ("similarity", "expected"),
    [(PixelDistance(), 0.2**2), (PixelDistance(1), 0.2), (PixelDistance(2, "norm"), 0.2 * 48**0.5)],
)
def test_the_shortfall_by_hand(similarity, expected):
    """The floors are 0.3 and 0.4. Only the second tile is under its own, and the first does not make up for it."""
    assert floor.shortfall(checks(0.9, 0.1), checks(0.6, 0.8), 0.5, similarity) == pytest.approx(8 * expected / 2)


@pytest.mark.parametrize("similarity", [PixelDistance(), PixelDistance(1), PixelDistance(2, "norm")])
def test_a_batch_like_the_data_feels_nothing_however_pale_some_designs_are(similarity):
    tiles, reals = checks(0.02, 0.5, 0.0, 0.4), checks(0.6, 0.0, 0.5, 0.03)
    value, gradient = jax.value_and_grad(floor.shortfall)(tiles, reals, 0.6, similarity)
    assert value < 1e-8 and not gradient.any()


def test_spe_fades_a_narrow_generator_unless_it_has_its_floor():
    toy = {"model.g_width": 1 / 32, "model.d_width": 1 / 64, "discriminator.reconstruction": "none"}
    tiles = sources.load("synthetic", 32, 32).images

    def kept(**fields):
        settings = config.load("spe_hv:small", toy | {"train.batch_size": 4} | fields)
        gan = parts.from_config(settings)
        training = stepper.Stepper(settings, gan, state.initial(gan, 0), tiles)
        for _ in range(2):
            for _ in range(50):
                training.advance()
            means, _ = training.means()
        return means["contrast/samples"] / means["contrast/data"]

    assert kept(**{"spe.floor": 0}) < 1 / 3 < 0.45 < kept()
