import numpy as np
import pytest
from PIL import Image

from sp_batik_jax import symmetry
from sp_batik_jax.images import resampling
from sp_batik_jax.symmetry import detection, units


@pytest.mark.parametrize("layout", units.LAYOUTS)
@pytest.mark.parametrize("size", [(90, 70), (10, 8)])
def test_a_resized_tile_is_a_piece_of_the_resized_cloth(layout, size):
    pixels = np.random.default_rng(0).integers(70, 186, (24, 20, 3), np.uint8)
    cells = units.cells(layout)
    unit = units.unit(pixels, cells)
    down, across = unit.shape[0] // 24, unit.shape[1] // 20
    cloth = Image.fromarray(np.tile(unit, (3, 3, 1)))
    expected = np.array(cloth.resize((3 * across * size[1], 3 * down * size[0]), Image.Resampling.LANCZOS))
    middle = expected[down * size[0] : 2 * down * size[0], across * size[1] : 2 * across * size[1]]
    assert np.abs(units.unit(resampling.smooth(pixels, size, cells), cells) - middle.astype(int)).max() <= 1


@pytest.mark.parametrize("group", symmetry.GROUPS)
def test_resizing_keeps_every_symmetry_to_the_bit(group):
    random = np.random.default_rng(1)
    pixels = symmetry.copy_exact(random.integers(0, 256, (16, 16, 3), np.uint8), group)
    for side in (2 * int(random.integers(9, 60)), 6):
        smooth = resampling.smooth(pixels, (side, side), hexagonal=symmetry.is_hexagonal(symmetry.group(group)))
        assert detection.exact(smooth) >= symmetry.group(group)


def test_an_enlarged_edge_leaves_no_ghost_on_the_cloth():
    band = np.zeros((16, 16, 4), np.uint8)
    band[:, 4:12, 3] = 255
    opacity = resampling.smooth(band, (160, 160))[..., 3]
    assert opacity[:, :35].max() == opacity[:, 125:].max() == 0 and opacity[:, 45:115].min() == 255
    assert 50 < opacity[0, 40] < 200


def test_strips_leave_no_mark(tile, monkeypatch):
    whole = resampling.smooth(tile.pixels, (150, 150), units.cells("brick"))
    monkeypatch.setattr(resampling, "_STRIP_PIXELS", 1000)
    assert np.array_equal(resampling.smooth(tile.pixels, (150, 150), units.cells("brick")), whole)
