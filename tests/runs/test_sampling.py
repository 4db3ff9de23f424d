import jax
import numpy as np
import pytest

import sp_batik_jax
from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.gan import spectral
from sp_batik_jax.runs.folder import Run


@pytest.fixture(scope="module")
def model(tiny_run):
    return sp_batik_jax.load(tiny_run)


def test_a_seed_gives_the_same_exact_tile_in_any_batch(model):
    tiles = model.generate(range(40))
    assert len({tile.tobytes() for tile in tiles}) == 40
    np.testing.assert_array_equal(model.generate([37]), tiles[37:38])
    np.testing.assert_array_equal(model.generate(range(39, -1, -1)), tiles[::-1])
    np.testing.assert_array_equal(symmetry.copy_exact(tiles, "p4m"), tiles)


def test_stored_statistics_are_the_ema_weights_own(model):
    generator, random = model.generator, np.random.default_rng(0)
    z = random.standard_normal((256, generator.latent), np.float32)
    noise = {name: random.standard_normal((256, *s), np.float32) for name, s in generator.noise_shapes().items()}
    draw = jax.jit(generator.apply)
    stored, by_batch = (draw(each, z, noise)[0] for each in (model.variables, {"params": model.variables["params"]}))
    assert np.linalg.norm(stored - by_batch) < 0.2 * np.linalg.norm(by_batch)
    kernel = spectral.normalise(model.snapshot.params, model.snapshot.singulars)["to_big"]["kernel"]
    assert np.linalg.norm(kernel.reshape(3, -1), 2) == pytest.approx(1, abs=0.02)


def test_bad_models_and_steps_are_refused(tiny_run, model, tmp_path):
    (cut := tmp_path / "cut.safetensors").write_bytes(Run(tiny_run).generator_path().read_bytes()[:-100])
    for path, step, message in [
        (cut, None, "damaged"),
        (tmp_path, None, "not a run folder"),
        (tmp_path / "missing", None, "There is no"),
        (tiny_run, 4, r"one of \[3, 6\]"),
        (tiny_run, "best", "--step=latest"),
    ]:
        with pytest.raises(UserError, match=message):
            sp_batik_jax.load(path, step)
    with pytest.raises(UserError, match="Seeds"):
        model.generate([-1])
