import pytest

from sp_batik_jax import images
from sp_batik_jax.data import synthetic
from sp_batik_jax.patterns import tiles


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
