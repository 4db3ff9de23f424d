import numpy as np
import pytest

from sp_batik_jax import images, symmetry
from sp_batik_jax.data import sources, synthetic
from sp_batik_jax.errors import UserError
from sp_batik_jax.prepare import advice, duplicates
from sp_batik_jax.symmetry import detection


@pytest.mark.parametrize("size", [32, 50, 256])
def test_tiles_are_exactly_p4m(size):
    tiles = sources.load("synthetic", size, 22).images
    for operation in symmetry.GROUPS["p4m"]:
        np.testing.assert_array_equal(operation(tiles), tiles)


@pytest.mark.parametrize("collection", ["parang", "sixfold"])
def test_the_other_sets_have_their_group_and_cell_at_every_size_and_as_files(collection):
    group, cell, _ = synthetic.COLLECTIONS[collection]
    small, large = (sources.load(f"synthetic:{collection}", size, 10) for size in (64, 256))
    assert small.cell == cell
    for tile, larger in zip(small.images, large.images, strict=True):
        assert detection.name(detection.exact(tile)) == group and tile.std() > 25
        assert symmetry.difference(images.resize(larger, 64, wrap=True, hexagonal=cell.is_hexagonal), tile) < 16
    with sources.entries(f"synthetic:{collection}", 10) as found:
        np.testing.assert_array_equal(images.read(found[3].fetch()), large.images[3])
        np.testing.assert_allclose(images.cell_of(found[3].fetch()).matrix, cell.matrix, atol=1e-8)


def test_an_unknown_set_is_refused():
    with pytest.raises(UserError, match="choose one of synthetic, synthetic:sixfold, synthetic:parang"):
        sources.load("synthetic:kawung", 32)


def test_a_design_is_the_same_at_every_size_and_changes_with_the_seed():
    for design in range(33):
        small = synthetic.tile(design, 64).astype(float)
        assert np.abs(images.resize(synthetic.tile(design, 256), 64) - small).mean() < 16
        assert np.abs(synthetic.tile(design, 64, seed=1) - small).mean() > 20


def test_the_set_is_varied_and_bold():
    data = sources.load("synthetic", 64, 101)
    seen = duplicates.Seen(101, any_phase=False)
    assert not any(seen.original_of("earlier", duplicates.signature(advice.thumbnail(tile))) for tile in data.images)
    assert data.images.std(axis=(1, 2)).mean(axis=1).min() > 25
    families = {name.split("-")[1].removesuffix(".png") for name in data.names}
    assert families == {"ceplok", "jlamprang", "kawung", "lung", "nitik", "truntum"}
    np.testing.assert_array_equal(sources.load("synthetic", 64, 10).images, data.images[:10])


def test_tiles_are_a_few_flat_inks_from_bold_to_busy_and_from_dark_to_light():
    tiles = np.array([synthetic.tile(design, 512)[:256, :256] for design in range(44)], int)
    for tile in tiles:
        shares = np.sort(np.unique(tile @ (1, 256, 256**2), return_counts=True)[1])[::-1] / 256**2
        assert shares[2] > 0.005
        assert shares[:6].sum() > 0.8  # the rest is antialiasing
    edges = np.abs(np.diff(tiles, axis=1)).any(axis=-1).mean(axis=(1, 2))
    assert edges.max() > 2 * edges.min()
    assert np.ptp(tiles.mean(axis=(1, 2, 3))) > 100
