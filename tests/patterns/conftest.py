import numpy as np
import pytest
from scipy import ndimage

from sp_batik_jax import images, symmetry
from sp_batik_jax.data import synthetic
from sp_batik_jax.inks import palettes
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.patterns import recipes, tiles


@pytest.fixture(scope="session")
def tile():
    """A shaded p4m tile whose edges cut through its motifs."""
    return tiles.from_pixels(synthetic.tile(1, 64))


@pytest.fixture
def tile_file(tile, tmp_path):
    """The tile as a user's own file, with no recipe."""
    path = tmp_path / "mötif [1] <b>&.png"
    path.write_bytes(images.encode_png(tile.pixels))
    return path


@pytest.fixture(scope="session")
def ink_tile():
    """Makes a tile of a group from random fields in five inks."""

    def make(group):
        noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(24, 24, 5)), (1.5, 1.5, 0), mode="wrap")
        flat = Flat(symmetry.copy_exact(symmetry.average(noise, symmetry.group(group)), group), palettes.parse("lasem"))
        return tiles.from_flat(flat, (48, 48), recipes.Recipe(()).then("read", path="", pixels=""))

    return make
