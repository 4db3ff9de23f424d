"""Ink models through the commands that users call. The starter stands for a trained one."""

import jax
import numpy as np
import pytest

import sp_batik_jax
from sp_batik_jax import config, images, symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import projection, tiles
from sp_batik_jax.runs import checkpoints
from sp_batik_jax.symmetry.cell import HEXAGONAL
from sp_batik_jax.training import fine_tuning, loop, parts

TOY = {"data.source": "synthetic", "data.synthetic_count": 4, "model.size": 32, "train.batch_size": 2}


@pytest.fixture(scope="module")
def starter():
    return sp_batik_jax.load("starter")


def test_the_starter_draws_varied_flat_symmetric_tiles(starter):
    drawn = starter.generate(range(20))
    assert drawn.shape == (20, 256, 256, 3)
    np.testing.assert_array_equal(symmetry.copy_exact(drawn, "p4m"), drawn)
    np.testing.assert_array_equal(starter.generate([17]), drawn[17:18])
    assert all(2 <= len(np.unique(tile[::4].reshape(-1, 3), axis=0)) <= 6 for tile in drawn)
    assert symmetry.difference(drawn[1:], drawn[:-1]).min() > 20
    assert (config.PRESETS.parent / "sp_batik_jax/runs/starter.safetensors").stat().st_size <= 8e6


def test_generate_starter_at_any_size_and_remake_it_anywhere(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("generate", "starter", "--seeds=3", "--pixels=1000", "--out=out")
    tile = tiles.read("out/seed0003.png")
    assert tile.pixels.shape == (1000, 1000, 3) and tile.fields
    cli("remake", "out/seed0003.png", "--out=again.png")
    np.testing.assert_array_equal(images.decode(tmp_path / "again.png"), tile.pixels)


def test_projection_moves_an_ink_tile_nearer(starter):
    found = projection.project(starter, starter.generate([99])[0], steps=15, candidates=4, distance="pixel")
    assert found.tile.fields and found.distance < 0.9 * found.seed_distance


@pytest.mark.slow
def test_the_starter_fine_tunes_in_another_group_and_size(starter, tmp_path, capsys):
    sixfold = {"data.source": "synthetic:sixfold", "symmetry.exact": "p6", "data.augment": "group"}
    settings = config.load("inks", TOY | sixfold | {"train.init_from": "starter", "train.steps": 2})
    run = loop.train(settings, tmp_path / "run")
    assert "New and untrained: the generator's seed, to_fields; the light discriminator." in capsys.readouterr().err
    kernel = starter.snapshot.params["inks_up_16"]["conv"]["kernel"]
    assert 0 < np.abs(checkpoints.read(run, 2)["g.params.inks_up_16.conv.kernel"] - kernel).max() < 0.01
    model = sp_batik_jax.load(run.path)
    drawn = model.generate(range(4))
    assert model.cell == HEXAGONAL
    np.testing.assert_array_equal(symmetry.copy_exact(drawn, "p6"), drawn)


def test_the_starter_fits_the_inks_config_whole_and_a_pixel_model_not_at_all(starter, tiny_config):
    gan = parts.from_config(config.load("inks"))
    wanted = jax.eval_shape(gan.generator.init, jax.random.key(0), jax.numpy.ones((2, 24)), {})["params"]
    assert jax.tree.map(np.shape, wanted) == jax.tree.map(np.shape, starter.snapshot.params)
    pixels = config.override(tiny_config, {"train.init_from": "starter"})
    with pytest.raises(UserError, match=r"no part of starter's generator fits.*config\.model\.inks=6"):
        fine_tuning.inherit(pixels, parts.from_config(pixels), None)


@pytest.mark.parametrize("fields", [{"symmetry.exact": ""}, {"attention.kind": "efficient"}, {"model.inks": 1}])
def test_impossible_ink_models_are_refused(fields):
    with pytest.raises(UserError, match=r"config\.model\.inks"):
        config.load("inks", fields)
