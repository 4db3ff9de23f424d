import numpy as np
import pytest
from scipy import ndimage

from sp_batik_jax import symmetry
from sp_batik_jax.inks import spline
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.symmetry import detection, units

PALETTE = np.arange(12, dtype=np.uint8).reshape(4, 3)
NOISE = np.random.default_rng(0).normal(0, 10, (12, 12, 4))


@pytest.mark.parametrize("side", [8, 150])
def test_the_renderer_and_the_matrix_are_scipys_b_spline(side):
    centres = (np.mgrid[:side, :side] + 0.5) * 12 / side - 0.5
    expected = np.dstack(
        [ndimage.map_coordinates(NOISE[..., ink], centres, mode="grid-wrap", prefilter=False) for ink in range(4)]
    )
    matrix = spline.matrix(12, side)
    assert np.einsum("ay,yxk,bx->abk", matrix, NOISE, matrix, optimize=True) == pytest.approx(expected, abs=0.01)
    assert (Flat(NOISE, PALETTE).pixels(side) != PALETTE[expected.argmax(axis=2)]).mean() < 0.001


@pytest.mark.parametrize("group", symmetry.GROUPS)
def test_every_symmetry_is_exact_even_where_fields_tie(group):
    tile = Flat(symmetry.copy_exact(np.sign(NOISE), group), PALETTE)
    for side in (6, 36, 134):
        assert detection.exact(tile.pixels(side)) >= symmetry.group(group)


@pytest.mark.parametrize("layout", units.LAYOUTS)
def test_a_tile_is_a_piece_of_its_layouts_cloth(layout):
    fields, cells = NOISE[:, :8], units.cells(layout)
    cloth = Flat(units.unit(fields, units.cells(layout)), PALETTE).pixels((140 * len(cells), 50 * len(cells[0])))
    assert np.array_equal(units.unit(Flat(fields, PALETTE).pixels((140, 50), cells), units.cells(layout)), cloth)
