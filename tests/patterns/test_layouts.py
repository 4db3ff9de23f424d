import numpy as np
import pytest

from sp_batik_jax import images
from sp_batik_jax.patterns import colour, layouts, tiles
from sp_batik_jax.symmetry import seams, units


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("block", [[1, 2], [3, 4]]),
        ("half-drop", [[1, 2, 3, 4], [3, 4, 1, 2]]),
        ("brick", [[1, 2], [3, 4], [2, 1], [4, 3]]),
        ("mirror", [[1, 2, 2, 1], [3, 4, 4, 3], [3, 4, 4, 3], [1, 2, 2, 1]]),
    ],
)
def test_units(layout, expected):
    assert units.unit(np.array([[[1], [2]], [[3], [4]]]), units.cells(layout))[..., 0].tolist() == expected


def seamed(pixels):
    return [layout for layout in units.LAYOUTS if layouts.seam_warning(pixels, layout)]


def test_mirrored_edges_meet_only_when_level(tile):
    assert seamed(tile.pixels) == ["half-drop", "brick"]
    warning = layouts.seam_warning(tile.pixels, "brick")
    assert "top and bottom edges of this p4m tile" in warning
    assert warning.endswith("Use block or mirror.")


def test_a_half_shift_in_the_tile_allows_a_drop(tile):
    assert seamed(np.tile(tile.pixels, (2, 1, 1))) == ["brick"]


def test_a_motif_on_a_plain_ground_suits_any_layout(tile):
    assert seamed(np.pad(tile.pixels[5:, 9:], ((3, 4), (2, 2), (0, 0)), constant_values=200)) == []


def test_a_tile_cut_off_its_period_can_only_be_mirrored(tile):
    assert seamed(tile.pixels[:45, :43]) == ["block", "half-drop", "brick"]


def test_the_edge_of_a_check_is_no_seam():
    check = np.kron(np.eye(2), np.full((16, 16), 255)).astype(np.uint8)
    assert seamed(np.dstack([check] * 3)) == []


def test_real_repeats_pass_and_miscut_ones_are_caught(shared):
    repeats = [images.read(path) for path in sorted((shared / "data/repeats").glob("*.png"))[::4]]
    assert np.mean([bool(seams.along(each)) for each in repeats]) <= 0.1
    assert np.mean([bool(seams.along(each[:401, :367])) for each in repeats]) >= 0.9


@pytest.mark.parametrize("edge", [np.s_[:, -1], np.s_[0], np.s_[:, [0, -1]], np.s_[-2:]])
@pytest.mark.parametrize("line", [(255, 255, 255, 255), (128, 128, 192, 255), (0, 0, 128, 128)])
def test_a_hairline_along_an_edge_is_a_seam_in_every_layout(edge, line):
    disc = np.hypot(*(np.mgrid[:96, :96] - 47.5)) < 30
    pixels = np.where(disc[..., None], (255, 215, 0, 255), (0, 0, 128, 255)).astype(np.uint8)
    assert tiles.from_pixels(pixels).seam_warning("block") == ""
    pixels[edge] = line
    assert all("hairline" in tiles.from_pixels(pixels).seam_warning(layout) for layout in units.LAYOUTS)
    pixels[::24], pixels[:, ::24] = line, line  # a grid is a design
    assert "hairline" not in tiles.from_pixels(pixels).seam_warning("block")


def test_a_hairline_is_still_seen_once_the_tile_is_in_flat_colours(shared):
    tile = tiles.read(shared / "data/formats/inks/hairline.png")
    assert "left or right" in colour.apply(tile, palette="indigo").seam_warning("block")
    repeats = sorted((shared / "data/repeats").glob("*.png"))
    assert [path.stem for path in repeats if seams.hairlines(images.read(path))] == []
